"""What is known to be wrong with a stretch of samples, or special about a record."""

import enum

GROUP = 64  # samples that share one set of statistics and flags

# Kernels cannot read an enumeration's members, so those that they need are plain numbers too.
NOT_FINITE, DEAD, CLIPPING, IMPULSE = 1, 2, 4, 8
UNUSABLE = NOT_FINITE | DEAD


class Flag(enum.IntFlag):
    """The lower-case names are public, and docs/records.md explains them."""

    NOT_FINITE = NOT_FINITE
    DEAD = DEAD
    CLIPPING = CLIPPING
    IMPULSE = IMPULSE
    WARMUP = enum.auto()
    DROPPED = enum.auto()
    SETTLING = enum.auto()
    MASKED = enum.auto()
    FLOOR_REBASED = enum.auto()
    STEADY = enum.auto()
    SPUR = enum.auto()
    GHOST = enum.auto()
    FLOOR_RISE = enum.auto()
    IGNORED = enum.auto()
