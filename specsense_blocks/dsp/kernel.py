"""How per-sample loops are compiled."""

import ctypes
import functools
import itertools
import secrets
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import llvmlite.binding
import numba
import numpy as np
from numba.core import bytecode, event

from specsense_blocks.arrays import Floats

Function = TypeVar("Function", bound=Callable[..., object])

# Sums may be reordered so that they vectorise, but NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}
# Numba tells compiled functions apart by a count that each process starts afresh. Kernels that were cached by different
# runs could then share a symbol, so that one's np.argsort calls the other's np.sort, and crashes.
bytecode.FunctionIdentity._unique_ids = itertools.count(secrets.randbits(48))


@functools.cache
def _version(folder: Path) -> int:
    return zlib.crc32(b"".join(path.read_bytes() for path in sorted(folder.glob("*.py"))))


def _compile(function: Function, nogil: bool = True, **options: bool) -> Function:
    # Numba renews a cached kernel when its own file changes, but not when one that it calls does. Those lie in
    # its own folder or in this one, so the name of its cache depends on both.
    folders = {Path(__file__).parent, Path(function.__code__.co_filename).parent}
    function.__qualname__ += f"_{sum(map(_version, folders)):x}"
    jit = numba.njit(cache=True, nogil=nogil, fastmath=_FAST_MATH, error_model="numpy", **options)
    return cast(Function, jit(function))


def kernel(function: Function) -> Function:
    """Compile on first use, cache on disk, and run without the GIL."""
    return _compile(function)


def inner(function: Function) -> Function:
    """A kernel that makes no arrays, and so need not count references to them. That matters in short loops.

    It must use the built-in `max` and `min`: an array's own compile here only if another kernel has used them first.
    """
    return _compile(function, _nrt=False)


def brief(function: Function) -> Function:
    """An `inner` kernel of a few microseconds. It keeps the GIL, which can take milliseconds to get back."""
    return _compile(function, nogil=False, _nrt=False)


def c_function(name: str, address: Any, signature: Any) -> Any:
    """A C function for kernels to call. They know it by name, because its address would spoil their cache."""
    llvmlite.binding.add_symbol(f"specsense_{name}", ctypes.cast(address, ctypes.c_void_p).value)
    return numba.types.ExternalFunction(f"specsense_{name}", signature)


def on_first_compile(notify: Callable[[], None]) -> None:
    """Call `notify` if a kernel is not in the cache, because the wait would otherwise look like a hang."""
    notify = functools.cache(notify)

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: object) -> None:
            notify()

        def on_end(self, _: object) -> None:
            pass

    event.register("numba:compile", Listener())


@inner
def copy(source: Floats, target: Floats) -> None:
    """Fill `target` from the start of `source`. Numba's slice assignment is several times slower."""
    for n in range(len(target)):
        target[n] = source[n]


@inner
def largest(powers: Floats) -> float:
    """The maximum of non-negative float32 values. They sort as their bits do, and integer maxima vectorise."""
    bits = powers.view(np.int32)
    top = np.int32(0)
    for n in range(len(bits)):
        top = max(top, bits[n])
    return float(np.int32(top).view(np.float32))
