"""Collection spread over processes, each acting for its own environments through a whole rollout."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from typing import Any

from purerl.core.agent import AgentConfig, Behaviour
from purerl.core.keys import Key
from purerl.core.records import Array
from purerl.core.simulator import Simulator, VoidStep
from purerl.core.stacks import map_arrays
from purerl.envs.attributes import fingerprint
from purerl.envs.generators import borrowed_generators
from purerl.envs.shim import Shim
from purerl.envs.source import Source
from purerl.system.blas import one_thread
from purerl.training.collect import Collected, Collector, Collects, join
from purerl.training.position import Position, join_positions
from purerl.workers.process import Child, Failure, Inbox, receive, stop


@contextmanager
def open_collector(
    source: Source, config: AgentConfig, seeds: Sequence[int], workers: int
) -> Iterator[Collects]:
    """With one worker, collection happens in this process."""
    workers = min(workers, config.envs)
    if workers == 1:
        with source.open(len(seeds) * config.envs) as simulator:
            yield _collector(simulator, source, config, seeds, range(config.envs))
        return
    shares = [range(*ends) for ends in pairwise(config.envs * i // workers for i in range(workers + 1))]
    inbox = Inbox()
    children: list[Child] = []
    try:
        children.extend(Child(partial(_serve, source, config, seeds, share), inbox) for share in shares)
        yield _Pool(children, shares, inbox)
    finally:
        stop(children)


def _serve(
    source: Source, config: AgentConfig, seeds: Sequence[int], envs: range, requests: Iterator[Any]
) -> Iterator[Any]:
    with one_thread(), borrowed_generators, source.open(len(seeds) * len(envs)) as simulator:
        collector = _collector(simulator, source, config, seeds, envs)
        for method, *arguments in requests:
            try:
                yield getattr(collector, method)(*arguments)
            except VoidStep as void:
                yield void


def _collector(
    simulator: Simulator, source: Source, config: AgentConfig, seeds: Sequence[int], envs: range
) -> Collector:
    def checksums(slot: int, at_a_reset: bool) -> dict[str, int]:
        held = fingerprint(simulator.envs[slot]) if isinstance(simulator, Shim) else {}
        return {name: held[name] for name in held if not (at_a_reset and name in source.habits.leftovers)}

    return Collector(simulator, config, seeds, envs, source.info, checksums)


class _Pool:
    def __init__(self, children: list[Child], shares: list[range], inbox: Inbox) -> None:
        self._children, self._inbox = children, inbox
        self._shares = [slice(share.start, share.stop) for share in shares]

    def start(
        self, policy: Behaviour, seeds: Array, position: Position | None, trail: Array | None, catch_up: bool
    ) -> tuple[Position, int]:
        replies = self._ask(
            (
                "start",
                policy,
                seeds,
                position and _part(position, s),
                None if trail is None else trail[:, :, s],
                catch_up,
            )
            for s in self._shares
        )
        return join_positions([part for part, _ in replies]), sum(lost for _, lost in replies)

    def collect(
        self, policy: Behaviour, position: Position, seeds: Array, steps: Array, key: Key
    ) -> Collected:
        return join(
            self._ask(("collect", policy, _part(position, s), seeds, steps, key) for s in self._shares)
        )

    def attributes(self, seeds: Array, position: Position) -> list[Counter[str]]:
        sums = [Counter[str]() for _ in seeds]
        for reply in self._ask(("attributes", seeds, _part(position, share)) for share in self._shares):
            for total, part in zip(sums, reply, strict=True):
                total.update(part)
        return sums

    def _ask(self, requests: Iterator[tuple[Any, ...]]) -> list[Any]:
        for child, request in zip(self._children, requests, strict=True):
            child.send(request)
        replies: dict[Child, Any] = {}
        while len(replies) < len(self._children):
            child, reply = receive(self._inbox)
            if isinstance(reply, Failure):
                raise reply.error
            replies[child] = reply
        if any(isinstance(reply, VoidStep) for reply in replies.values()):
            raise VoidStep
        return [replies[child] for child in self._children]


def _part(position: Position, share: slice) -> Position:
    return map_arrays(lambda array: array[:, share], position)
