"""Levels and lengths are stored as histograms, which add. A blob holds only the classes that are not empty."""

import math
import struct
from collections import Counter
from collections.abc import Mapping

import numpy as np

LEVEL_STEP_DB = 0.5
LENGTH_STEPS = 16  # to an octave
ENTRY = np.dtype([("class", "<i2"), ("weight", "<f4")])
_ENTRY = struct.Struct("<hf")


def length_class(seconds: float) -> int:
    return round(LENGTH_STEPS * math.log2(max(seconds, 1e-7)))


def packed(weights: Mapping[int, float]) -> bytes:
    return b"".join([_ENTRY.pack(*entry) for entry in sorted(weights.items())])


def added(a: bytes, b: bytes) -> bytes:
    if not (a and b):
        return a or b
    weights = Counter(dict(_ENTRY.iter_unpack(a)))
    weights.update(dict(_ENTRY.iter_unpack(b)))
    return packed(weights)
