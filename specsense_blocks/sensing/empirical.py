"""The last line of defence for the false-alarm rate: each detector's own recent scores on quiet intervals.

Whitening makes noise white, not Gaussian. Where a detector's z-scores are plainly wider or higher than
theory says, they are standardised by what was seen. On ideal noise nothing changes.
"""

import numpy as np
from scipy import special

from specsense_blocks.arrays import Floats, Mask
from specsense_blocks.dsp.kernel import kernel
from specsense_blocks.dsp.quiet import find_quiet
from specsense_blocks.dsp.tails import z_score

HISTORY = 512  # intervals
MAX_SHIFT = 1.5  # scores that sit higher than this are a signal; on rough noise, twice this
MAX_SCALE = 3.0
_FEWEST = 32


class EmpiricalNull:
    """Arrays have the shape (detectors, intervals, channels)."""

    def __init__(self, detectors: int, channels: int) -> None:
        self._history = np.empty((0, detectors, channels), np.float32)
        self._shift, self._scale = np.zeros((detectors, 1, channels)), np.ones((detectors, 1, channels))
        self._pending: list[Floats] = []

    def correct(self, log_p: Floats, usable: Mask, rough: bool) -> Floats:
        """`usable` marks the (intervals, channels) that may teach. `rough` noise has wide scores."""
        self._pending.append(np.where(usable, log_p, np.nan)[:, -HISTORY:].transpose(1, 0, 2))
        if sum(map(len, self._pending)) >= max(_FEWEST, len(self._history) // 2):
            fresh = np.clip(z_score(np.concatenate(self._pending)[-HISTORY:]), -2.5, 100)
            self._history, self._pending = np.concatenate([self._history, fresh], dtype=np.float32)[-HISTORY:], []
            _fit(self._history, self._shift, self._scale, 1.5 * rough)
        changed = np.broadcast_to((self._shift > 0) | (self._scale > 1), log_p.shape)
        if changed.any():
            corrected = special.log_ndtr((self._shift - z_score(log_p)) / self._scale)
            return np.where(changed, np.maximum(corrected, log_p), log_p)
        return log_p


@kernel
def _fit(history: Floats, shifts: Floats, scales: Floats, least: float) -> None:
    unit = 1 / 6  # find_quiet takes log powers, in which this is a typical spread
    for detector in range(history.shape[1]):
        for channel in range(history.shape[2]):
            z = history[:, detector, channel].astype(np.float64)
            z = z[find_quiet(z * unit, unit, least * unit, MAX_SCALE * unit)[0]]
            middle = np.median(z) if len(z) >= _FEWEST else np.inf
            if middle > MAX_SHIFT + least:
                continue
            # Only the upper half matters, and real noise is lopsided.
            scale = np.sqrt(np.mean((z[z >= middle] - middle) ** 2))
            scale = max(scale, (np.sort(z)[int(0.97 * len(z)) - 1] - middle) / 1.88)
            # What the 1% point would be, against what chance explains in so few scores. Noise that is known to
            # be rough gets no benefit of that doubt.
            chance = 1.5 / np.sqrt(len(z))
            wrong = least > 0 or middle + 2.33 * scale > 2.33 * (1 + chance)
            scale *= 1 + chance * (least > 0)
            shifts[detector, 0, channel] = max(middle, 0) if wrong else 0
            scales[detector, 0, channel] = min(max(scale, 1), MAX_SCALE) if wrong else 1
