"""Finds the period of bursts from the gaps between their starts, although some are missed and some are strays."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from specsense_blocks.arrays import Floats

LONGEST = 16  # periods in a gap; a longer one is an outage, and says nothing
_TOLERANCES = np.array([0.005, 0.03, 0.15])  # of a period: a crystal, a cheap timer, and a deliberately random delay
_STRAY = 1.5  # nats that a gap costs if it fits no multiple
_NEEDED = 5.5  # nats; three gaps that agree within 3% are just enough
_REPEATS = 6.0  # gaps this many times shorter than all the longer ones lie between the repeats of one message


class Rhythm(NamedTuple):
    period_s: float
    tolerance: float  # a share of the period
    missed: float  # the likely share of transmissions that are not heard
    strays: float  # the share of gaps that do not fit
    anchor_s: float  # the start of the latest transmission that fitted,
    repeats_s: float  # and for how long after its start one may be repeated

    def offset(self, start_s: float) -> tuple[float, float] | None:
        """How long after a transmission was due this is, and how much is allowed. None if it is too long to tell."""
        periods = round((start_s - self.anchor_s - self.repeats_s / 2) / self.period_s)
        slack_s = self.period_s * self.tolerance * max(abs(periods), 1) ** 0.5
        return (start_s - self.anchor_s - periods * self.period_s, slack_s) if abs(periods) <= LONGEST else None


def find_rhythm(starts_s: Sequence[float]) -> Rhythm | None:
    """Many devices repeat each message a few times. The period is then that of the messages, if they have one."""
    if len(starts_s) < 4:
        return None
    starts = np.sort(starts_s)
    gaps = np.diff(starts)
    ordered = np.sort(gaps)
    for jump in np.flatnonzero(ordered[1:-2] > _REPEATS * ordered[:-3])[::-1]:
        firsts = np.flatnonzero(np.append(True, gaps > ordered[jump]))
        repeats_s = float((starts[np.append(firsts[1:], len(starts)) - 1] - starts[firsts]).max())
        rhythm = _fit(starts[firsts], repeats_s)
        if rhythm and 2 * repeats_s < rhythm.period_s:
            return rhythm
    return _fit(starts, 0.0)


def _fit(starts: Floats, repeats_s: float) -> Rhythm | None:
    """The period of the highest likelihood ratio against random gaps. Each missed burst counts against it."""
    gaps = np.diff(starts)
    common = np.sort(gaps)[[0, len(gaps) // 8, len(gaps) // 4, len(gaps) // 2]]
    periods = np.maximum(np.concatenate([common, common / 2, common[:2] / 3]), 1e-9)[:, None, None]
    tolerances = _TOLERANCES[:, None]
    for _ in range(2):  # the second pass starts from the mean of what fitted
        multiples = np.maximum(np.round(gaps / periods), 1)
        allowed, told = tolerances * np.sqrt(multiples), multiples <= LONGEST
        fits = (np.abs(gaps / periods - multiples) <= allowed) & told
        slots = (multiples * fits).sum(axis=2, keepdims=True)
        periods = np.where(slots > 0, (gaps * fits).sum(axis=2, keepdims=True) / np.maximum(slots, 1), periods)
    nats = np.where(fits, np.maximum(-np.log(2 * allowed * multiples), -_STRAY), -_STRAY * told)
    # The period was taken from the gaps, so one of them fits for nothing. Half of all must fit.
    scores = (nats.sum(axis=2) + np.log(2 * _TOLERANCES)) * (fits.sum(axis=2) >= max(3, len(gaps) / 2))
    best = np.unravel_index(scores.argmax(), scores.shape)
    if scores[best] < _NEEDED:
        return None
    heard, expected = int(fits[best].sum()), float(slots[best][0])
    missed = (expected - heard + 1) / (expected + 2)  # Laplace's rule of succession
    anchor_s = float(starts[1 + np.flatnonzero(fits[best])[-1]])
    strays = 1 - heard / float(told[best].sum())
    return Rhythm(float(periods[best][0]), float(_TOLERANCES[best[1]]), missed, strays, anchor_s, repeats_s)
