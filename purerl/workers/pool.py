"""Child processes that call functions for their parent, and can keep things open between the calls."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

from purerl.envs.adapters.generators import borrowed_generators
from purerl.system.machine import one_thread
from purerl.workers.process import Child, Failure, Inbox, receive, stop

P = ParamSpec("P")
T = TypeVar("T")


class Desk(ExitStack):
    """What a process keeps between calls. It is closed when the pool is."""

    def __init__(self) -> None:
        super().__init__()
        self.kept: dict[str, Any] = {}


class Caller(Protocol):
    """Has one process begin `function(desk, ...)`. What comes back waits for the result."""

    def __call__(
        self, function: Callable[Concatenate[Desk, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> Callable[[], T]: ...


class Pool:
    """Numbered children. Each works through its calls in order."""

    def __init__(self, children: list[Child], inbox: Inbox, desk: Desk) -> None:
        self._children, self._inbox, self.desk = children, inbox, desk
        self._replies: defaultdict[Child, deque[Any]] = defaultdict(deque)
        self._started: set[Child] = set()

    @property
    def children(self) -> list[Caller]:
        return [partial(self.call, index) for index in range(len(self._children))]

    @property
    def everyone(self) -> list[Caller]:
        """This process and then its children. It does its part when asked for the result, so ask it first."""
        return [self._call_here, *self.children]

    def _call_here(
        self, function: Callable[Concatenate[Desk, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> Callable[[], T]:
        return partial(function, self.desk, *args, **kwargs)

    def call(
        self, index: int, function: Callable[Concatenate[Desk, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> Callable[[], T]:
        self._children[index].send((function, args, kwargs))
        return partial(self._result, self._children[index])

    def has_started(self, index: int) -> bool:
        """Whether a child has finished importing, which takes about as long as a small run."""
        while not self._inbox.empty():
            self._receive()
        return self._children[index] in self._started

    def _result(self, child: Child) -> Any:
        while not self._replies[child]:
            self._receive()
        return self._replies[child].popleft()

    def _receive(self) -> None:
        child, reply = receive(self._inbox)
        if isinstance(reply, Failure):
            raise reply.error
        if child in self._started:
            self._replies[child].append(reply)
        self._started.add(child)


@contextmanager
def open_pool(count: int) -> Iterator[Pool]:
    inbox = Inbox()
    children: list[Child] = []
    try:
        children.extend(Child(_serve, inbox) for _ in range(count))
        with Desk() as desk:
            yield Pool(children, inbox, desk)
    finally:
        stop(children)


def _serve(requests: Iterator[Any]) -> Iterator[Any]:
    with one_thread(), borrowed_generators, Desk() as desk:
        yield "started"
        for function, args, kwargs in requests:
            yield function(desk, *args, **kwargs)
