"""The threads that a sensor spreads its work over. Records do not depend on how they are scheduled."""

import os
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

MAX_WORKERS = 4  # as many as there are blocks in flight


T_co = TypeVar("T_co", covariant=True)
T = TypeVar("T")


class Pending(Protocol[T_co]):
    def result(self) -> T_co: ...


Start = Callable[[Callable[[], Any]], Pending[Any]]


class Done(Generic[T]):
    """A job run in the caller's thread."""

    def __init__(self, job: Callable[[], T]) -> None:
        self._result = job()

    def result(self) -> T:
        return self._result


class Threads(NamedTuple):
    """Whitening and the event search keep state, so each has one thread. Pools have none."""

    whitening: Start
    pools: Start
    events: Executor

    @classmethod
    def start(cls, prompt: bool) -> "Threads":
        """A `prompt` sensor waits for each block's decisions, so handing the block on would only delay them."""
        events = ThreadPoolExecutor(1, "specsense-events")
        if prompt:
            return cls(Done, Done, events)
        pools = ThreadPoolExecutor(min(os.cpu_count() or 1, MAX_WORKERS), "specsense-pools")
        return cls(ThreadPoolExecutor(1, "specsense-whitening").submit, pools.submit, events)
