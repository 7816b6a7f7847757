"""Spreads the sensor's stages over threads. Records do not depend on how they are scheduled."""

import contextlib
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Any, NamedTuple

from specsense_blocks.events.pages import Page
from specsense_blocks.events.scan import scan
from specsense_blocks.frontend.conditioning import Clean
from specsense_blocks.records import Decision, Event
from specsense_blocks.sensor import InOrder, Stages, Summarised

WORKERS = min(os.cpu_count() or 1, 16)
# Samples by which the event search may trail, which bounds its memory. A live decision should never wait for it,
# and a replay should not stall while one event is searched for OFDM.
_LIVE_EVENT_LAG, _EVENT_LAG, _EVENT_LAG_S = 1 << 23, 1 << 22, 0.5


class _Inline(Executor):
    """Does each job as it is submitted."""

    def submit(self, job: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Future[Any]:
        done = Future[Any]()
        done.set_result(job(*arguments, **keywords))
        return done


class Workers(NamedTuple):
    pool: Executor
    reporter: Executor  # one thread, because pages are reported in order

    @classmethod
    def start(cls, threads: bool) -> "Workers":
        if not threads:
            return cls(_Inline(), _Inline())
        return cls(ThreadPoolExecutor(WORKERS, "specsense"), ThreadPoolExecutor(1, "specsense-events"))


class _Turns:
    """Lets jobs that run side by side pass through each step that keeps state in the order of their submission."""

    def __init__(self, steps: int) -> None:
        self._steps = steps
        self._passed: list[threading.Event] = []  # by the latest job

    def next(self, job: Callable[[InOrder], Summarised]) -> Callable[[], Summarised]:
        before, mine = self._passed, [threading.Event() for _ in range(self._steps)]

        @contextlib.contextmanager
        def in_order(step: int) -> Iterator[None]:
            if before:
                before[step].wait()
            yield
            mine[step].set()

        def run() -> Summarised:
            try:
                return job(in_order)
            finally:  # a job that fails must not leave the next one waiting
                for passed in mine:
                    passed.set()

        self._passed = mine
        return run


class Scheduler:
    """Blocks and pages of the event search go to the workers. The caller's thread files their results in order."""

    def __init__(self, stages: Stages, workers: Workers) -> None:
        self._stages, self._workers, self._live, self._turns = stages, workers, stages.plan.config.live, _Turns(2)
        self._blocks: deque[Future[Summarised]] = deque()
        self._pages: deque[Future[list[Event]]] = deque()

    def push(self, block: Clean, count: int, more: bool) -> list[Decision | Event]:
        """Sense a block, of which `count` samples are the source's and the rest padding.

        A live block is decided at once, on this thread, unless `more` are waiting: then the workers help to catch up.
        """
        stages = self._stages
        taken = stages.take(block, count)
        if stages.light or (self._live and not more and not self._blocks):
            records = self._file(stages.summarise(taken, lambda _: contextlib.nullcontext()))
        else:
            job = self._turns.next(lambda in_order: stages.summarise(taken, in_order))
            self._blocks.append(self._workers.pool.submit(job))
            records = self._collect(WORKERS + 1 if more or not self._live else 0)
        lag = _LIVE_EVENT_LAG if self._live else min(_EVENT_LAG, round(_EVENT_LAG_S * stages.plan.rate_hz))
        return records + self._found(WORKERS + lag // stages.page_samples)

    def finish(self) -> list[Decision | Event]:
        last = self._stages.take_end()
        records = self._collect(0) + self._file(self._stages.summarise(last, lambda _: contextlib.nullcontext()))
        return records + self._found(0)

    def _collect(self, depth: int) -> list[Decision | Event]:
        """Wait until at most `depth` blocks are left."""
        records: list[Decision | Event] = []
        while len(self._blocks) > depth:
            records += self._file(self._blocks.popleft().result())
        return records

    def _file(self, summarised: Summarised) -> list[Decision | Event]:
        decisions, pages = self._stages.decide(summarised)
        for page in pages:
            self._search(page)
        return [*decisions]

    def _search(self, page: Page) -> None:
        pieces = self._workers.pool.submit(scan, page)
        self._pages.append(self._workers.reporter.submit(lambda: self._stages.report(page, pieces.result())))

    def _found(self, depth: int) -> list[Decision | Event]:
        """Wait until at most `depth` pages are left. Live, also take those that are done."""
        events: list[Decision | Event] = []
        while len(self._pages) > depth or (self._live and self._pages and self._pages[0].done()):
            events += self._pages.popleft().result()
        return events
