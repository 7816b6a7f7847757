"""Batched single-precision FFTs, unscaled."""

import functools
import threading
from typing import Any

import numpy as np
import pyfftw

from specsense_blocks.arrays import Samples


def empty(rows: int, size: int) -> Samples:
    """An array that `transform` accepts."""
    aligned: Samples = pyfftw.empty_aligned((rows, size), np.complex64, n=64)
    return aligned


def is_fast(size: int) -> bool:
    """Whether `size` has no prime factor above 7."""
    return 210**20 % size == 0


def fast_size_below(size: int) -> int:
    return next(n for n in range(size, 0, -1) if is_fast(n))


@functools.lru_cache(maxsize=64)
def _plan(rows: int, size: int, inverse: bool, thread: int) -> Any:
    # A plan holds its arrays, so each thread has its own. A measured plan would round differently each run.
    arrays = empty(rows, size), empty(rows, size)
    return pyfftw.FFTW(
        *arrays, direction="FFTW_BACKWARD" if inverse else "FFTW_FORWARD", flags=["FFTW_ESTIMATE"]
    ), arrays


def transform(frames: Samples, inverse: bool = False) -> Samples:
    """The DFT of each row of an array from `empty`. In place would be half as fast."""
    result = empty(*frames.shape)
    if len(frames):
        plan, idle = _plan(*frames.shape, inverse, threading.get_ident())
        plan.update_arrays(frames, result)
        plan.execute()
        plan.update_arrays(*idle)  # never touched, so they take no memory
    return result
