"""Runs a survey's tasks with Dask: in this process, in processes of its own, or on a cluster."""

import contextlib
import itertools
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any, Protocol

import dask
from dask.callbacks import Callback

from specsense_blocks.errors import InputError, SpecsenseError

Task = Callable[[Any], Any]
Done = Callable[[Any, Any], None]

_BATCH = 48  # tasks for each worker that are under way or waiting, which bounds the memory
_TRIES = 3  # for a task whose worker dies
_KILLED = "it made its worker crash or run out of memory"
_CONNECT_S = 20


class Workers(Protocol):
    def each(self, task: Task, items: Iterable[Any], done: Done) -> None:
        """Call `done` with each item and its result, in order. A task that kills its workers gives a line of text."""


@contextlib.contextmanager
def start_workers(count: int, cluster: str | None) -> Iterator[Workers]:
    """With a `count` of 0, tasks run in this process."""
    with contextlib.closing(_Cluster(cluster) if cluster else _Local(count)) as workers:
        yield workers


def _serve() -> None:
    """The survey handles Ctrl-C. If it is killed, its workers would otherwise wait for ever."""

    def follow_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=follow_parent, daemon=True).start()


class _Local:
    def __init__(self, count: int) -> None:
        self._count, self._others = count, set(multiprocessing.active_children())
        self._pool: ProcessPoolExecutor | None = None

    def each(self, task: Task, items: Iterable[Any], done: Done) -> None:
        items, waiting, deaths = iter(items), deque[Any](), 0
        while True:
            waiting.extend(itertools.islice(items, _BATCH * max(self._count, 1) - len(waiting)))
            if not (before := len(waiting)):
                return
            try:
                # After a death with nothing done, the oldest task runs alone, to show whether it is the cause.
                self._compute(task, waiting, 1 if deaths else before, done)
                deaths = 0
            except BrokenProcessPool:
                self.close()
                if (deaths := (deaths + 1) * (len(waiting) == before)) == _TRIES:
                    done(waiting.popleft(), _KILLED)
                    deaths = 0

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(wait=False, cancel_futures=True)
            for process in set(multiprocessing.active_children()) - self._others:
                process.kill()
            self._pool = None

    def _compute(self, task: Task, waiting: deque[Any], count: int, done: Done) -> None:
        """Take the first `count` items off `waiting`, each as soon as it and all before it are done."""
        # Dask starts independent tasks in the order of their keys, from the last.
        keys, results = deque(f"survey-{count - n:06d}" for n in range(count)), dict[str, Any]()
        delayed = dask.delayed(task, pure=False)
        tasks = [delayed(dask.delayed(i, traverse=False), dask_key_name=k) for k, i in zip(keys, waiting, strict=False)]

        def finished(key: str, result: Any, *_: object) -> None:
            results[key] = result
            while keys and keys[0] in results:
                done(waiting.popleft(), results.pop(keys.popleft()))

        if self._count and not self._pool:
            self._pool = ProcessPoolExecutor(self._count, multiprocessing.get_context("spawn"), _serve)
        where = {"scheduler": "processes", "pool": self._pool} if self._pool else {"scheduler": "synchronous"}
        with Callback(posttask=finished):
            dask.compute(*tasks, **where, chunksize=1, optimize_graph=False)


class _Cluster:
    """Its scheduler gives a lost worker's tasks to another."""

    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError:
            raise InputError("--cluster needs Dask's distributed: install specsense with its `cluster` extra") from None
        self._killed = distributed.KilledWorker
        try:
            self._client = distributed.Client(address, timeout=_CONNECT_S, set_as_default=False)
        except (OSError, ValueError, RuntimeError):
            raise InputError(f"no Dask scheduler answers at {address}: give one like tcp://HOST:8786") from None
        try:
            self._client.wait_for_workers(1, timeout=_CONNECT_S)
        except (TimeoutError, distributed.exceptions.WorkerStartTimeoutError):
            self.close()
            raise InputError(f"the cluster at {address} has no workers: start some with `dask worker`") from None

    def each(self, task: Task, items: Iterable[Any], done: Done) -> None:
        items, futures = iter(items), deque[tuple[Any, Any]]()
        room = _BATCH * max(sum(self._client.nthreads().values()), 1)
        while True:
            for item in itertools.islice(items, room - len(futures)):
                futures.append((item, self._client.submit(task, item, pure=False)))
            if not futures:
                return
            item, future = futures.popleft()
            try:
                result = future.result()
            except self._killed:
                result = _KILLED
            except Exception as error:  # a task raises nothing itself
                remedy = "check that it is still up, and that every worker has this version of specsense"
                raise SpecsenseError(f"the cluster failed ({type(error).__name__}: {error}): {remedy}") from None
            done(item, result)

    def close(self) -> None:
        self._client.close()
