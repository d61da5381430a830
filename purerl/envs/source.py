"""Opening as many environments as a job needs, batched where the task is built in."""

import logging
import pkgutil
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from typing import NamedTuple

import gymnasium
from gymnasium.envs.registration import EnvSpec

from purerl.core.errors import InputError
from purerl.core.simulator import Simulator
from purerl.core.spaces import Spaces
from purerl.envs.ant import Ants
from purerl.envs.cartpole import CartPoles
from purerl.envs.ids import canonical, imported_modules
from purerl.envs.making import EnvFactory, opened
from purerl.envs.registered import ANT, TIME_LIMITS
from purerl.envs.shim import Shim
from purerl.envs.spaces import describe, gymnasium_space
from purerl.experiments.experiment import EnvConfig


class Source(NamedTuple):
    """Where environments come from, and what they look like."""

    config: EnvConfig
    factory: EnvFactory | None
    spaces: Spaces
    registered: tuple[EnvSpec, ...] = ()
    """Entries that this program added to Gymnasium's registry, which a worker's would lack."""

    @property
    def _batched(self) -> bool:
        plain = self.factory is None and not self.config.wrappers and "render_mode" not in self.config.kwargs
        return plain and canonical(self.config.id) in TIME_LIMITS

    @property
    def is_pure(self) -> bool:
        """Whether a step costs so little that other processes could not help."""
        return self._batched and canonical(self.config.id) != ANT

    @property
    def info(self) -> tuple[str, ...]:
        """The `info` values to log. The Ant always adds its distance."""
        ant = self.factory is None and canonical(self.config.id) == ANT
        return tuple(dict.fromkeys(self.config.info + (("distance",) if ant else ())))

    def require_spaces(self, trained: Spaces) -> None:
        """Refuse a policy that was trained on other spaces. An observation's bounds do not matter to it."""
        ours, theirs = (gymnasium_space(each.observation, lossless=True) for each in (self.spaces, trained))
        if ours != theirs or self.spaces.action != trained.action:
            raise InputError(
                f"The environment {self.config.id} does not have the spaces that the policy learned."
            )

    @contextmanager
    def open(self, count: int) -> Iterator[Simulator]:
        for spec in self.registered:
            gymnasium.registry.setdefault(spec.id, spec)
        with ExitStack() as stack:
            if not self._batched:
                envs = [stack.enter_context(opened(self.config, self.factory)) for _ in range(count)]
                if len({id(env.unwrapped) for env in envs}) < count:
                    raise InputError(
                        "The function gave the same environment twice. It must make a new one each time."
                    )
                yield Shim(envs, self.spaces, masks=self.config.masks)
                return
            kwargs = dict(self.config.kwargs)
            limit = int(kwargs.pop("max_episode_steps", None) or TIME_LIMITS[canonical(self.config.id)])
            yield (
                CartPoles(count, limit)
                if self.is_pure
                else stack.enter_context(closing(Ants(count, limit, **kwargs)))
            )


def source_of(config: EnvConfig, factory: EnvFactory | None = None) -> Source:
    """Make one environment to learn its spaces, so that whatever is wrong with it shows before any work."""
    if factory is not None and not callable(factory):
        raise InputError("env should be an id, or a function that makes an environment: lambda: MyEnv()")
    for module in imported_modules(config):
        logging.getLogger("purerl").info(f"Importing the module {module} to build the environment.")
    with opened(config, factory) as env:
        return Source(
            config, factory, describe(env.observation_space, env.action_space), _registered(config, factory)
        )


def _registered(config: EnvConfig, factory: EnvFactory | None) -> tuple[EnvSpec, ...]:
    specs = []
    for spec in gymnasium.registry.values():
        where = spec.entry_point if isinstance(spec.entry_point, str) else ""
        if (factory or spec.id == config.id) and not where.startswith(("gymnasium.", "purerl.")):
            in_script = where.startswith("__main__:")  # a worker has no such module to look in
            specs.append(replace(spec, entry_point=pkgutil.resolve_name(where)) if in_script else spec)
    return tuple(specs)
