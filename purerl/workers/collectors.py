"""Collection spread over processes, each acting for its own environments through a whole rollout."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

from purerl.core.agent import AgentConfig, Behaviour
from purerl.core.keys import Key
from purerl.core.records import Array
from purerl.core.replay import ReplayConfig
from purerl.core.simulator import VoidStep
from purerl.core.stacks import map_arrays
from purerl.envs.adapters.singles import Singles
from purerl.envs.attributes import fingerprint
from purerl.envs.source import Source
from purerl.training.collect import Collected, Collector, join
from purerl.training.episodes import Position, join_positions
from purerl.workers.pool import Caller, Desk


@contextmanager
def open_collector(
    source: Source, config: AgentConfig, seeds: Sequence[int], envs: range
) -> Iterator[Collector]:
    """A collector in this process."""
    with source.open(len(seeds) * len(envs), together=_together(source, config, envs)) as simulator:

        def checksums(slot: int, at_a_reset: bool) -> dict[str, int]:
            held = fingerprint(simulator.envs[slot]) if isinstance(simulator, Singles) else {}
            return {name: held[name] for name in held if not (at_a_reset and name in source.habits.leftovers)}

        how = source.relabelling
        yield Collector(
            simulator,
            config,
            seeds,
            envs,
            source.readings,
            checksums,
            how.numbers_of if how and how.reads else None,
        )


def _together(source: Source, config: AgentConfig, envs: range) -> int:
    """A row that resets itself cannot wait for the others, and a replay buffer has no place for an idle step.

    Where that matters, each environment is the first row of an instance of its own.
    """
    if not source.batching or source.batching.seeded:
        return len(envs)
    alone = config.whole_episodes or (source.batching.idles and isinstance(config, ReplayConfig))
    return 1 if alone else len(envs)


def batching_note(source: Source, config: AgentConfig) -> str | None:
    """What to tell someone whose batched environment would step rows in vain."""
    if not source.batching or (rows := source.batching.rows) == 1:
        return None
    if _together(source, config, range(config.envs)) < config.envs:
        return (
            f"{config.name} can use only one of the {rows} rows of a vector environment that resets itself. "
            "It would be faster with num_envs=1."
        )
    if config.envs % rows and source.config.copies != 1:
        return (
            f"The environment has {rows} rows, but agent.envs is {config.envs}, so some rows go unused. "
            f"To use them all, set agent.envs={config.envs + -config.envs % rows}."
        )
    return None


class SharedCollector:
    """A collector in each of these processes, for an equal share of the environments."""

    def __init__(
        self, callers: Sequence[Caller], source: Source, config: AgentConfig, seeds: Sequence[int]
    ) -> None:
        rows = source.batching.rows if source.batching else 1  # an instance is never divided
        instances, count = -(-config.envs // rows), len(callers)
        borders = {min(instances * i // count * rows, config.envs) for i in range(count + 1)}
        ends = list(pairwise(sorted(borders)))
        self._callers, self._shares = callers[: len(ends)], [slice(*each) for each in ends]
        shared = zip(self._callers, ends, strict=True)
        for opened in [call(_open, source, config, seeds, range(*each)) for call, each in shared]:
            opened()

    def start(
        self, policy: Behaviour, seeds: Array, position: Position | None, trail: Array | None, catch_up: bool
    ) -> tuple[Position, int]:
        parts = [
            (position and _part(position, s), None if trail is None else trail[:, :, s]) for s in self._shares
        ]
        replies = self._ask("start", ((policy, seeds, *part, catch_up) for part in parts))()
        return join_positions([part for part, _ in replies]), sum(lost for _, lost in replies)

    def begin(
        self,
        policy: Behaviour,
        position: Position,
        seeds: Array,
        steps: Array,
        key: Key,
        rehearsing: Array | None = None,
    ) -> Callable[[], Collected]:
        replies = self._ask(
            "collect", ((policy, _part(position, s), seeds, steps, key, rehearsing) for s in self._shares)
        )
        return lambda: join(replies())

    def attributes(self, seeds: Array, position: Position) -> list[Counter[str]]:
        sums = [Counter[str]() for _ in seeds]
        for reply in self._ask("attributes", ((seeds, _part(position, share)) for share in self._shares))():
            for total, part in zip(sums, reply, strict=True):
                total.update(part)
        return sums

    def _ask(self, method: str, each: Iterable[tuple[Any, ...]]) -> Callable[[], list[Any]]:
        pending = [call(_answer, method, given) for call, given in zip(self._callers, each, strict=True)]

        def replies() -> list[Any]:
            results = [result() for result in pending]
            if any(isinstance(result, VoidStep) for result in results):
                raise VoidStep
            return results

        return replies


def _open(desk: Desk, source: Source, config: AgentConfig, seeds: Sequence[int], envs: range) -> None:
    desk.kept["collector"] = desk.enter_context(open_collector(source, config, seeds, envs))


def _answer(desk: Desk, method: str, arguments: tuple[Any, ...]) -> Any:
    try:
        return getattr(desk.kept["collector"], method)(*arguments)
    except VoidStep as void:
        return void


def _part(position: Position, share: slice) -> Position:
    return map_arrays(lambda array: array[:, share], position)
