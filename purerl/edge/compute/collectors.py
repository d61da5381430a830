"""One job spread over processes. Each acts for its own environments through a whole rollout."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from purerl.core.agent import AgentConfig, Behaviour, Halves, Metrics, Progress
from purerl.core.keys import Key
from purerl.core.records import Array
from purerl.core.rollout import Rollout
from purerl.core.stacks import map_arrays
from purerl.edge.compute.blas import one_thread
from purerl.edge.compute.process import Child, Failure, Inbox, receive, stop
from purerl.edge.envs.source import Source
from purerl.training.collect import Collected, Collector, Collects, join
from purerl.training.position import Position, join_positions


@contextmanager
def open_collector(
    source: Source, config: AgentConfig, seeds: Sequence[int], workers: int
) -> Iterator[Collects]:
    """With one worker, collection happens in this process."""
    workers = min(workers, config.envs)
    if workers == 1:
        with source.open(len(seeds) * config.envs) as simulator:
            yield Collector(simulator, config, seeds, range(config.envs), source.info)
        return
    shares = [range(*ends) for ends in pairwise(config.envs * i // workers for i in range(workers + 1))]
    inbox = Inbox()
    children: list[Child] = []
    try:
        children.extend(Child(partial(_serve, source, config, seeds, share), inbox) for share in shares)
        yield Pool(children, shares, inbox)
    finally:
        stop(children)


def _serve(
    source: Source, config: AgentConfig, seeds: Sequence[int], envs: range, requests: Iterator[Any]
) -> Iterator[Any]:
    with one_thread(), source.open(len(seeds) * len(envs)) as simulator:
        collector = Collector(simulator, config, seeds, envs, source.info)
        methods: dict[str, Callable[..., Any]] = {
            "start": collector.start,
            "collect": collector.collect,
            "update": _quietly,
        }
        for method, *arguments in requests:
            yield methods[method](*arguments)


def _quietly(update: Callable[[], Any]) -> Any:
    with np.errstate(all="ignore"):  # the training loop reports an overflow
        return update()


class Pool:
    def __init__(self, children: list[Child], shares: list[range], inbox: Inbox) -> None:
        self._children, self._inbox = children, inbox
        self._shares = [slice(share.start, share.stop) for share in shares]

    def start(
        self, policy: Behaviour, position: Position | None, trail: Array | None
    ) -> tuple[Position, int]:
        replies = self._ask(
            (
                "start",
                policy,
                position and _part(position, share),
                None if trail is None else trail[:, :, share],
            )
            for share in self._shares
        )
        return join_positions([part for part, _ in replies]), sum(lost for _, lost in replies)

    def collect(
        self, policy: Behaviour, position: Position, seeds: Array, steps: Array, key: Key
    ) -> Collected:
        return join(
            self._ask(("collect", policy, _part(position, s), seeds, steps, key) for s in self._shares)
        )

    def update(
        self, halves: Halves, _: AgentConfig, state: Any, rollout: Rollout, *, key: Key, progress: Progress
    ) -> tuple[Any, Metrics]:
        """An agent's `update`, with its second half in a worker, which has nothing to collect meanwhile."""
        self._children[0].send(("update", partial(halves.second, state, rollout, key=key, progress=progress)))
        first, metrics = halves.first(state, rollout, key=key, progress=progress)
        return halves.join(first, self._reply()[1]), metrics

    def _ask(self, requests: Iterator[tuple[Any, ...]]) -> list[Any]:
        for child, request in zip(self._children, requests, strict=True):
            child.send(request)
        replies = dict(self._reply() for _ in self._children)
        return [replies[child] for child in self._children]

    def _reply(self) -> tuple[Child, Any]:
        child, reply = receive(self._inbox)
        if isinstance(reply, Failure):
            raise reply.error
        return child, reply


def _part(position: Position, share: slice) -> Position:
    return map_arrays(lambda array: array[:, share], position)
