"""The threads that a sensor spreads its work over. Records do not depend on how they are scheduled."""

import ctypes
import os
import platform
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Generic, NamedTuple, Protocol, TypeVar

MAX_WORKERS = 4  # as many as there are blocks in flight
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # from malloc.h


T_co = TypeVar("T_co", covariant=True)
T = TypeVar("T")


class Pending(Protocol[T_co]):
    def result(self) -> T_co: ...


class Done(Generic[T]):
    """A job run in the caller's thread."""

    def __init__(self, job: Callable[[], T]) -> None:
        self._result = job()

    def result(self) -> T:
        return self._result


class Threads(NamedTuple):
    """Whitening and the event search keep state, so each has one thread. Pools have none."""

    whitening: Executor
    pools: Executor
    events: Executor

    @classmethod
    def start(cls) -> "Threads":
        _share_memory()
        counts = 1, min(os.cpu_count() or 1, MAX_WORKERS), 1
        return cls(*(ThreadPoolExecutor(n, f"specsense-{name}") for n, name in zip(counts, cls._fields, strict=True)))


def _share_memory() -> None:
    """Have glibc reuse freed blocks on any thread. It would keep a heap for each, and map fresh pages for arrays."""
    if platform.libc_ver()[0] == "glibc":
        for option, value in ((_M_ARENA_MAX, 1), (_M_MMAP_THRESHOLD, 8 << 20), (_M_TRIM_THRESHOLD, 64 << 20)):
            ctypes.CDLL(None).mallopt(option, value)
