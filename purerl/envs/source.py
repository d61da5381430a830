"""Opening as many environments as a job needs, batched where the task is built in."""

import logging
import pkgutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias, TypeVar, cast

import gymnasium
from gymnasium.envs.registration import EnvSpec

from purerl.core.agent import Behaviour, Config
from purerl.core.errors import InputError
from purerl.core.games import require_same_game, return_names, with_fixed
from purerl.core.readings import Readings, sum_of
from purerl.core.replay import ReplayConfig
from purerl.core.simulator import Simulator
from purerl.core.spaces import Spaces
from purerl.envs.adapters.batches import Batches, Batching, Rows, SelfResettingBatches, instance_starts
from purerl.envs.adapters.checked import Checked
from purerl.envs.adapters.fitted import Fitted
from purerl.envs.adapters.generators import borrowed_generators
from purerl.envs.adapters.singles import Singles
from purerl.envs.attributes import Bookmarks, is_from_a_library, layers
from purerl.envs.games.seated import Seated, WithOpenings
from purerl.envs.goals import Relabelling
from purerl.envs.ids import canonical, say_if_swapped
from purerl.envs.making import Env, EnvFactory, opened
from purerl.envs.names import imported_modules
from purerl.envs.probing import ONE_COPY, Habits, find_habits
from purerl.envs.spaces import Fit, describe, in_double, same_form, space_text
from purerl.envs.tasks import ANT, TIME_LIMITS
from purerl.envs.tasks.ant import Ants
from purerl.envs.tasks.connect_four import Boards
from purerl.envs.tasks.control import Copies
from purerl.envs.tasks.registered import TASKS
from purerl.experiments.sections import EnvConfig

T = TypeVar("T", bound=Simulator)
Opened: TypeAlias = Checked | Copies | Ants | Boards
"""A `Simulator` that also has `envs`, the live objects behind it. A built-in task has none."""


class Source(NamedTuple):
    """Where environments come from, and what they look like."""

    config: EnvConfig
    factory: EnvFactory | None
    spaces: Spaces
    registered: tuple[EnvSpec, ...] = ()
    """Entries that this program added to Gymnasium's registry, which a worker's would lack."""
    from_a_library: bool = False
    """Whether it is known to carry nothing from one episode to the next."""
    habits: Habits = Habits()
    batching: Batching | None = None
    """For a `VectorEnv`, or a user's `Simulator`."""
    relabelling: Relabelling | None = None
    """For a goal task, if its goals are to be relabelled and can be."""
    fit: Fit | None = None
    """Where `spaces` are not the environment's own, but were inferred from a table."""
    seated: Mapping[int, Behaviour] = {}
    """In a game, those who play some of the seats as a part of it."""
    opponents: Mapping[int, Behaviour] = {}
    """Those who play further seats in an evaluation."""
    openings: int = 0
    """How many random moves a game may begin with."""

    def fitted(self, config: Config) -> Config:
        """An agent's settings as they apply here. Where no goal can be judged, none is relabelled."""
        if isinstance(config, ReplayConfig) and not self.relabelling:
            return replace(config, relabel=0)
        return config

    @property
    def _is_built_in(self) -> bool:
        plain = self.factory is None and not self.config.wrappers and "render_mode" not in self.config.kwargs
        return plain and not self.config.vary and canonical(self.config.id) in TIME_LIMITS

    @property
    def is_pure(self) -> bool:
        """Whether a step costs so little that other processes could not help."""
        return self._is_built_in and canonical(self.config.id) in TASKS

    @property
    def info(self) -> tuple[str, ...]:
        """The `info` values to log. A limit adds its cost, the Ant its distance, and a game its returns."""
        ant = self.factory is None and canonical(self.config.id) == ANT
        own = return_names(self.spaces.game) if self.spaces.game else ("distance",) * ant
        return tuple(dict.fromkeys([*map(sum_of, self.config.limits), *self.config.info, *own]))

    @property
    def readings(self) -> Readings:
        return Readings(self.info, list(self.config.limits))

    def as_seen_by(self, trained: Spaces) -> "Source":
        """The environment as a trained policy reads it. A policy for other spaces is refused."""
        if not self.has_env:
            return self._replace(spaces=trained)
        if trained.game or self.spaces.game:
            require_same_game(self.spaces, trained, self.config.id)
            return self
        seen = trained if self.config.masks else replace(trained, masks="none")
        if trained.columns is None or not trained.columns.inferred:
            self._require_spaces(trained, self.spaces.action == trained.action)
            return self._replace(spaces=seen)
        fit = Fit(self._own_spaces, trained)
        self._require_spaces(trained, fit.actions_fit, fit.observations_fit)
        return self._replace(spaces=seen, fit=fit)

    @property
    def has_env(self) -> bool:
        """A run from a log alone has only that log's spaces."""
        return bool(self.config.id or self.factory)

    @property
    def _own_spaces(self) -> Spaces:
        return self.fit.real if self.fit else self.spaces

    def _as_seen(self, simulator: T) -> T:
        seen: Any = Fitted(simulator, self.fit) if self.fit else simulator
        seen = Seated(seen, self.spaces, self.seated) if self.seated else seen
        return cast(T, WithOpenings(seen, self.spaces, self.openings) if self.openings else seen)

    def as_learned_on_by(self, trained: Spaces) -> "Source":
        """The environment as a trained policy goes on learning in it. The bounds of its Boxes may differ."""
        if not self.has_env:
            return self
        own, columns, masks = self.spaces, trained.columns, trained.masks if self.config.masks else "none"
        actions_fit = same_form(own.action, trained.action)
        if columns and columns.inferred:
            actions_fit, masks = Fit(own, trained).actions_fit, own.masks
            if masks != "none" and own.mask_size != trained.mask_size:
                raise InputError(
                    f"The policy's table did not show every action of {self.config.id}, so it cannot follow "
                    "that one's masks. Train it with --env too."
                )
        self._require_spaces(trained, actions_fit)
        columns = own.columns or (columns and replace(columns, inferred=False))
        return self._replace(
            spaces=replace(own, masks=masks, widest_action=trained.widest_action, columns=columns)
        )

    def _require_spaces(self, trained: Spaces, actions_fit: bool, observations_fit: bool = False) -> None:
        columns, again = trained.columns, ""
        if columns and columns.inferred and columns.texts:
            name, texts = columns.texts[-1]
            again = (
                f" Train it with --env {self.config.id}, and with each column's values in their numbers' "
                f"order, as in --set data.choices.{name}={','.join(texts)}"
            )
        if columns and columns.alphabetical:
            raise InputError(
                f"The policy knows texts, but not which numbers {self.config.id} has for them.{again}"
            )
        observations_fit |= same_form(self.spaces.observation, trained.observation)
        for name, fits in (("observation", observations_fit), ("action", actions_fit)):
            if not fits:
                now, then = (space_text(getattr(each, name)) for each in (self.spaces, trained))
                raise InputError(
                    f"The environment {self.config.id} does not have the spaces that the policy learned: its "
                    f"{name}s are {now}, and were {then}.{again}"
                )

    def guarded(self) -> "Source":
        """With generators of its own for each copy, from the first step."""
        return self._replace(habits=replace(self.habits, draws=True))

    def trials(self) -> Iterator[Habits]:
        """Try the environment out. This yields what `find_habits` does, of which the last counts."""
        if self._is_built_in:
            seconds, is_game = 2e-4 if canonical(self.config.id) == ANT else 1e-6, bool(self.spaces.game)
            yield Habits(copies="independent", step_seconds=seconds, masks=is_game, competes=is_game)
            return
        wide = self._replace(spaces=self._wide_spaces)
        with borrowed_generators:
            yield from find_habits(
                lambda: wide.checked(1),
                self.spaces.observation,
                copies=self.config.copies,
                watch_files=not self.from_a_library,
            )

    @property
    def _wide_spaces(self) -> Spaces:
        return replace(self.spaces, observation=in_double(self.spaces.observation))

    def with_habits(self, habits: Habits) -> "Source":
        """The source as its trials showed it, with its spaces as they really are."""
        spaces = self._wide_spaces if habits.double else self.spaces
        if habits.masks and spaces.masks == "none":
            spaces = replace(spaces, masks="given")
        if spaces.game and spaces.game.is_open is None:
            spaces = replace(spaces, game=replace(spaces.game, is_open=habits.is_open))
        return self._replace(spaces=spaces, habits=habits)

    @contextmanager
    def open(self, count: int, *, together: int = 1) -> Iterator[Opened]:
        """A simulator with `count` slots. Each run of `together` slots has batched instances of its own."""
        if not self._is_built_in:
            with self.checked(count, together=together) as checked:
                yield checked
            return
        kwargs = dict(self.config.kwargs)
        limit = int(kwargs.pop("max_episode_steps", None) or TIME_LIMITS[canonical(self.config.id)])
        if self.is_pure:
            yield self._as_seen(Copies(TASKS[canonical(self.config.id)], count, limit))
        elif self.spaces.game:
            yield self._as_seen(Boards(count, limit))
        else:
            with closing(Ants(count, limit, **kwargs)) as ants:
                yield self._as_seen(ants)

    @contextmanager
    def checked(self, count: int, *, together: int = 1, render: bool = False) -> Iterator[Checked]:
        """As `open`, but even a built-in task is made of live environments."""
        batching, spaces, masks = self.batching, self._own_spaces, self.config.masks
        draws = render or self.habits.draws or not self.habits.repeats
        starts = instance_starts(count, together=together, rows=batching.rows if batching else 1)
        for spec in self.registered:
            gymnasium.registry.setdefault(spec.id, spec)
        with ExitStack() as stack:
            instances = _require_distinct(
                [stack.enter_context(opened(self.config, self.factory, render=render)) for _ in starts]
            )
            if batching and not batching.separate:
                kind = Batches if batching.seeded else SelfResettingBatches
                checked: Checked = kind(instances, starts, spaces, masks=masks, draws=draws)
            else:
                envs = _separate_rows(instances, [*starts, count]) if batching else instances
                checked = Singles(_require_distinct(envs), spaces, masks=masks, draws=draws)
            checked.bookmarks = Bookmarks(checked.envs[0], self.habits.rewound)
            stack.callback(checked.turns.close)
            yield self._as_seen(checked)


def _separate_rows(instances: list[Rows], borders: list[int]) -> list[Env]:
    """Stepped one by one, no row is ever reset or moved on unasked, whatever the autoreset mode."""
    shares = zip(instances, pairwise(borders), strict=True)
    return [row for instance, (start, end) in shares for row in instance.env.envs[: end - start]]


def _require_distinct(envs: list[Any]) -> list[Any]:
    if len({id(_innermost(env)) for env in envs}) < len(envs):
        raise InputError(
            "The function gave the same environment twice. It must make a new one each time, "
            f"unless you set {ONE_COPY}."
        )
    return envs


def _innermost(env: Env | Rows) -> object:
    return layers(env)[-1] if isinstance(env, Rows) else env.unwrapped


def source_of(config: str | EnvConfig | EnvFactory, factory: EnvFactory | None = None) -> Source:
    """Make one environment to learn its spaces, so that whatever is wrong with it shows before any work."""
    if not isinstance(config, EnvConfig):
        config, factory = (EnvConfig(id=config), None) if isinstance(config, str) else (EnvConfig(), config)
    if factory is not None:
        require_factory(factory)
    say_if_swapped(config.id)
    for module in imported_modules(config):
        logging.getLogger("purerl").info(f"Importing the module {module} to build the environment.")
    with opened(config, factory) as env:
        spaces = describe(env.observation_space, env.action_space, masks=config.masks)
        spaces = with_fixed(spaces, tuple(config.fixed))
        batching = env.batching if isinstance(env, Rows) else None
        forgets = is_from_a_library(env.env if isinstance(env, Rows) else env)
        config = replace(config, provenance=None)  # it has passed, so no worker checks it again
        return Source(config, factory, spaces, _registered(config, factory), forgets, batching=batching)


def require_factory(factory: object) -> None:
    if not callable(factory):
        raise InputError("env should be an id, or a function that makes an environment: lambda: MyEnv()")


def _registered(config: EnvConfig, factory: EnvFactory | None) -> tuple[EnvSpec, ...]:
    specs = []
    for spec in gymnasium.registry.values():
        where = spec.entry_point if isinstance(spec.entry_point, str) else ""
        if (factory or spec.id == config.id) and not where.startswith(("gymnasium.", "purerl.")):
            in_script = where.startswith("__main__:")  # a worker has no such module to look in
            specs.append(replace(spec, entry_point=pkgutil.resolve_name(where)) if in_script else spec)
    return tuple(specs)
