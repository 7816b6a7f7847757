"""How per-sample loops are compiled."""

import functools
from collections.abc import Callable
from typing import TypeVar, cast

import numba
import numpy as np
from numba.core import event

from specsense_blocks.arrays import Floats

Function = TypeVar("Function", bound=Callable[..., object])

# Sums may be reordered so that they vectorise, but NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}


def kernel(function: Function) -> Function:
    """Compile on first use, cache on disk, and run without the GIL."""
    compile_ = numba.njit(cache=True, nogil=True, fastmath=_FAST_MATH, error_model="numpy")
    return cast(Function, compile_(function))


def on_first_compile(notify: Callable[[], None]) -> None:
    """Call `notify` if a kernel is not in the cache, because the wait would otherwise look like a hang."""
    notify = functools.cache(notify)

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: object) -> None:
            notify()

        def on_end(self, _: object) -> None:
            pass

    event.register("numba:compile", Listener())


@kernel
def largest(powers: Floats) -> float:
    """The maximum of non-negative float32 values. They sort as their bits do, and integer maxima vectorise."""
    bits = powers.view(np.int32)
    top = np.int32(0)
    for n in range(len(bits)):
        top = max(top, bits[n])
    return float(np.int32(top).view(np.float32))
