"""The threads that a sensor spreads its work over. Records do not depend on how they are scheduled."""

import os
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Any, NamedTuple

MAX_WORKERS = 4  # as many as there are blocks in flight


class AtOnce(Executor):
    """Runs each job in the caller's thread."""

    def submit(self, job: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Future[Any]:
        done: Future[Any] = Future()
        done.set_result(job(*arguments, **keywords))
        return done


class Threads(NamedTuple):
    """Whitening and the event search keep state, so each has one thread. Pools have none."""

    whitening: Executor
    pools: Executor
    events: Executor

    @classmethod
    def start(cls, prompt: bool) -> "Threads":
        """A `prompt` sensor waits for each block's decisions, so handing the block on would only delay them."""
        events = ThreadPoolExecutor(1, "specsense-events")
        if prompt:
            return cls(AtOnce(), AtOnce(), events)
        pools = ThreadPoolExecutor(min(os.cpu_count() or 1, MAX_WORKERS), "specsense-pools")
        return cls(ThreadPoolExecutor(1, "specsense-whitening"), pools, events)
