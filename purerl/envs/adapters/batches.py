"""Instances of a batched environment as one `Simulator`."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from purerl.core.agent import Behaviour
from purerl.core.errors import InputError
from purerl.core.keys import derive, draw
from purerl.core.nesting import nested_actions
from purerl.core.records import Array
from purerl.core.simulator import Outcome, SlotError
from purerl.core.spaces import Spaces
from purerl.envs.adapters.checked import Checked, Given, raised
from purerl.envs.adapters.generators import Turns
from purerl.envs.adapters.values import as_flags, flags_of
from purerl.policies.random_policy import RandomPolicy


class Batching(NamedTuple):
    """What one instance of a batched environment is like."""

    rows: int
    seeded: bool = True
    """Whether one row can be reset from a seed."""
    idles: bool = False
    """Whether a row may spend a step on its reset."""
    separate: bool = False
    """Whether it is only a list of single environments, `envs`, which can be stepped one by one."""


class Rows:
    """One instance of a user's `Simulator`. Its masks are one array, or a list with an entry for each row."""

    steps_all = False
    """Whether `step` needs an action for every row, even for those that it is not asked about."""

    def __init__(
        self, env: Any, spaces: tuple[Any, Any], batching: Batching, options: Mapping[str, Any]
    ) -> None:
        self.env, self.batching, self._options = env, batching, options
        self.observation_space, self.action_space = spaces

    def reset(self, rows: Array, seeds: Array) -> Any:
        return self.env.reset(rows, seeds, **self._with_options())

    def _with_options(self) -> dict[str, Any]:
        return {"options": dict(self._options)} if self._options else {}

    def step(self, rows: Array, actions: Any) -> Outcome:
        return Outcome(*self.env.step(rows, actions))

    def ready(self, others: Array) -> tuple[Any, Any]:
        """Make such rows ready for a step. Returns their observations and masks."""
        raise NotImplementedError

    def info(self, row: int) -> Mapping[str, Any]:
        return (self.env.info(row) if hasattr(self.env, "info") else None) or {}

    def close(self) -> None:
        if hasattr(self.env, "close"):
            self.env.close()


def simulator_rows(simulator: Any, options: Mapping[str, Any]) -> Rows:
    for name in ("observation_space", "action_space", "num_envs"):
        if not hasattr(simulator, name):
            raise InputError(f"The Simulator {type(simulator).__name__} needs the attribute {name}.")
    batching = Batching(int(simulator.num_envs))
    return Rows(simulator, (simulator.observation_space, simulator.action_space), batching, options)


def instance_starts(count: int, *, together: int, rows: int) -> list[int]:
    """The first slot of each instance. Each run of `together` slots has instances of its own."""
    return [first + row for first in range(0, count, together) for row in range(0, together, rows)]


class Batches(Checked):
    """Instance i serves the slots from `starts[i]`."""

    def __init__(
        self, instances: Sequence[Any], starts: Sequence[int], spaces: Spaces, *, masks: bool, draws: bool
    ) -> None:
        turns = Turns(instances, active=draws, have_rows=True)
        super().__init__([each.env for each in instances], spaces, turns, masks=masks)
        self._instances, self._starts = instances, np.array(starts)
        self._filler = RandomPolicy(spaces=spaces)

    def _reset(self, slots: Array, seeds: Array, given: Given) -> Array:
        observations = []
        for number, own, rows in self._shares(slots):
            with self._turn(number, slots[own][0], int(seeds[own][0])):
                self.latest, masks = self._instances[number].reset(rows, seeds[own].copy())
            with _blaming(slots[own][0], resetting=True):
                observations.append(self._flatten(self.latest, rows.shape).copy())
                given += self._flags(masks, own)
        return _joined(observations)

    def _step(self, slots: Array, actions: Array, given: Given) -> tuple[Array, Array, Array, Array]:
        observations, rewards = [], np.empty(len(slots))
        ended, cut = np.empty(len(slots), bool), np.empty(len(slots), bool)
        for number, own, rows in self._shares(slots):
            taken = nested_actions(self.spaces.action, self._with_the_others(number, rows, actions[own]))
            with self._turn(number, slots[own][0], None):
                self.latest, reward, terminated, truncated, masks = self._instances[number].step(rows, taken)
            with _blaming(slots[own][0], resetting=False):
                observations.append(self._flatten(self.latest, rows.shape).copy())
                rewards[own] = _column("rewards", reward, rows)
                ended[own] = _column("terminated", terminated, rows)
                cut[own] = _column("truncated", truncated, rows)
                given += self._flags(masks, own)
        return _joined(observations), rewards, ended, cut

    def info(self, slot: int) -> Mapping[str, Any]:
        [(number, _, rows)] = self._shares(np.array([slot]))
        return self._instances[number].info(int(rows[0])) or {}

    def render(self) -> Any:
        pictures = super().render()
        return pictures[0] if self._instances[0].steps_all and pictures is not None else pictures

    def _shares(self, slots: Array) -> Iterator[tuple[int, slice, Array]]:
        """Each instance that has some of `slots`: its number, which of them, and its own rows for them."""
        for number, (start, end) in enumerate(pairwise([*slots.searchsorted(self._starts), len(slots)])):
            if start < end:
                yield number, slice(start, end), slots[start:end] - self._starts[number]

    @contextmanager
    def _turn(self, number: int, slot: int, seed: int | None) -> Iterator[None]:
        if self.turns.active:
            self.turns.give(number, seed)
        try:
            yield
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            raise SlotError(slot, raised(error), resetting=seed is not None) from error

    def _flags(self, masks: Any, own: slice) -> Given:
        if masks is None or not self._reads_masks:
            return []
        shape = int(own.stop - own.start), self.spaces.mask_size
        if isinstance(masks, list) and len(masks) == shape[0]:
            each = enumerate(masks, own.start)
            return [(row, flags_of(self.spaces, mask)) for row, mask in each if mask is not None]
        if np.shape(masks) != shape:
            raise ValueError(f"the action masks have shape {np.shape(masks)}, but should have {shape}")
        return [(own, as_flags(masks).reshape(shape))]

    def _with_the_others(self, number: int, rows: Array, actions: Array) -> Array:
        instance = self._instances[number]
        if not instance.steps_all or len(rows) == instance.batching.rows:
            return actions
        others = np.delete(np.arange(instance.batching.rows), rows)
        every = np.empty((instance.batching.rows, *actions.shape[1:]), actions.dtype)
        every[rows], every[others] = actions, self._actions_of(number, others)
        return every

    def _actions_of(self, number: int, others: Array) -> Array:
        """Any allowed action will do, for rows that bear on no other."""
        lots = np.zeros((len(others), self.spaces.mask_size + self.spaces.action_numbers))
        masks = self._shown(number, others)[1]
        return self._filler.for_env(self._filler.choose(lots, noise=lots, mask=masks))

    def _shown(self, number: int, rows: Array) -> tuple[Array, Array | None]:
        """The flat observations and the masks of rows that are not being asked about."""
        seen, masks = self._instances[number].ready(rows)
        blamed = np.full(len(rows), self._starts[number])
        with _blaming(blamed[0], resetting=False):
            observations, given = self._flatten(seen, rows.shape), self._flags(masks, slice(0, len(rows)))
        return observations, self._masks(blamed, observations, given, np.ones(len(rows), bool))


class SelfResettingBatches(Batches):
    """Of instances that cannot reset one slot from a seed. It is `SelfResetting`."""

    def __init__(self, instances: Sequence[Any], *others: Any, **keywords: Any) -> None:
        super().__init__(instances, *others, **keywords)
        self._memories: dict[int, Array] = {}
        self._chosen: dict[int, Array] = {}

    def idle(self, slots: Array) -> Array:
        return _joined([self._instances[number].idle[rows] for number, _, rows in self._shares(slots)])

    def accompany(self, policy: Behaviour, slots: Array, *, sample: bool) -> None:
        every = np.arange(self._instances[0].batching.rows)
        spare = {
            n: every[len(rows) :] for n, _, rows in self._shares(slots.ravel()) if len(rows) < len(every)
        }
        if not spare:
            return

        def stacked(parts: Sequence[Array]) -> Array:
            joined = _joined(parts)
            return joined.reshape((*slots.shape[:-1], len(joined) // slots[..., 0].size, *joined.shape[1:]))

        observations, masks = zip(*[self._shown(number, rows) for number, rows in spare.items()], strict=True)
        allowed = np.ones((len(observations[0]), self.spaces.mask_size), bool)
        is_masked = any(mask is not None for mask in masks)
        action, memory = policy.step(
            stacked([self._recalled(policy, number, rows) for number, rows in spare.items()]),
            stacked(observations).astype(self.spaces.row_dtype),
            noise=stacked([self._noise(policy, *each) for each in spare.items()]) if sample else None,
            mask=stacked([allowed if mask is None else mask for mask in masks]) if is_masked else None,
        )
        count = sum(map(len, spare.values()))
        actions = policy.for_env(action.reshape(count, -1))
        memories = memory.reshape(count, policy.memory_size)
        self._chosen = dict(zip(spare, np.split(actions, len(spare)), strict=True))
        self._memories |= zip(spare, np.split(memories, len(spare)), strict=True)

    def _recalled(self, policy: Behaviour, number: int, rows: Array) -> Array:
        instance, nothing = self._instances[number], np.zeros((len(rows), policy.memory_size), np.float32)
        if (starting := instance.starting[rows]).all():
            return nothing
        return np.where(
            starting[:, None], nothing, policy.rewarded(self._memories[number], instance.rewards[rows])
        )

    def _noise(self, policy: Behaviour, number: int, rows: Array) -> Array:
        instance = self._instances[number]
        key = derive(instance.seed, "spare rows", instance.steps)
        return draw(key, lambda generator: policy.noise(generator, (1, len(rows)))[0])

    def _actions_of(self, number: int, others: Array) -> Array:
        return self._chosen[number] if number in self._chosen else super()._actions_of(number, others)


@contextmanager
def _blaming(slot: int, *, resetting: bool) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise SlotError(slot, str(error), resetting=resetting) from None


def _joined(parts: Sequence[Array]) -> Array:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _column(name: str, values: Any, rows: Array) -> Array:
    if (array := np.asarray(values)).shape != rows.shape or array.dtype.kind not in "fiub":
        raise ValueError(f"{name} should be numbers of shape {rows.shape}, not {values!r:.80}")
    return array
