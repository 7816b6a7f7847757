"""Scores batches on a GPU from page-locked memory, several at a time, so that copies overlap with computing."""

import ctypes
import functools
import math
import os
import weakref
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from specsense_blocks.arrays import Floats
from specsense_blocks.detectors import cuda

#: Writes the features of the rows from a given number on into an array.
Fill = Callable[[int, Floats], object]

_BATCH_BYTES = 1 << 23  # PCIe 5 moves this in 0.16 ms, which is long beside a call's own cost
THREADS = min(os.cpu_count() or 1, 8)  # one core cannot write as fast as the bus carries
_PORTABLE = 1  # CU_MEMHOSTALLOC_PORTABLE


def copying(features: Floats) -> Fill:
    return lambda first, out: np.copyto(out, features[first : first + len(out)])


def empty(shape: tuple[int, ...]) -> Floats:
    """A float32 array that the GPU reads directly. ONNX Runtime's Python API has no allocator for these."""
    driver, context, address, count = cuda.driver(), ctypes.c_void_p(), ctypes.c_void_p(), math.prod(shape)
    assert driver
    if status := (
        driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
        or driver.cuCtxSetCurrent(context)
        or driver.cuMemHostAlloc(ctypes.byref(address), ctypes.c_size_t(4 * count), _PORTABLE)
    ):
        raise MemoryError(f"CUDA could not lock memory (error {status})")
    memory = (ctypes.c_float * count).from_address(address.value or 0)
    weakref.finalize(memory, driver.cuMemFreeHost, address).atexit = False
    return np.frombuffer(memoryview(memory), np.float32).reshape(shape)


@functools.cache
def _threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(THREADS, "specsense-gpu")


class PinnedBatches:
    """Any thread may call it. ONNX Runtime gives each call of `run` that is under way a CUDA stream of its own."""

    def __init__(self, run: Callable[[Floats], Floats], width: int) -> None:
        self._run, self._shape = run, (max(_BATCH_BYTES // (4 * width), 1), width)
        self._free: deque[Floats] = deque()

    def __call__(self, rows: int, fill: Fill) -> list[Floats]:
        """The scores of each batch."""
        firsts = range(0, rows, self._shape[0])
        each = _threads().map if len(firsts) > 1 else map
        return list(each(lambda first: self._score(first, rows - first, fill), firsts))

    def _score(self, first: int, left: int, fill: Fill) -> Floats:
        try:
            buffer = self._free.pop()
        except IndexError:
            buffer = empty(self._shape)
        try:
            fill(first, buffer[:left])
            return self._run(buffer[:left])
        finally:
            self._free.append(buffer)
