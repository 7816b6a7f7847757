"""Looks for OFDM in each track's own samples, within a budget of work."""

from collections import deque

import numpy as np

from specsense_blocks.arrays import Samples
from specsense_blocks.dsp.blind import MIN_CARRIERS, THRESHOLD, Found, find_ofdm
from specsense_blocks.records import Ofdm
from specsense_blocks.sensing.events.track import Track

MAX_SAMPLES = 1 << 16  # of one track, after decimation to its bandwidth
_MAX_HELD = 1 << 19
# A search costs about a hundred times what sensing the same samples does.
_CREDIT, _CREDIT_HZ = 1 << 20, 100_000
_MARGIN = 8  # a later burst may be weaker


def describe(found: Found, rate_hz: float) -> Ofdm:
    prefix = found.period - found.fft_len
    return Ofdm(
        round(found.fft_len), round(prefix), round(rate_hz / found.fft_len, 2), float(f"{prefix / rate_hz:.3g}")
    )


class Identifier:
    """It outlives gaps, so that a sensor that is losing samples is not given a new budget after each."""

    def __init__(self, size: int, rate_hz: float) -> None:
        self._size, self._rate_hz, self._credit = size, rate_hz, float(_CREDIT)
        self._last: Found | None = None
        self._enough = 0  # samples in which to find the last numerology again
        self.restart(0)

    def restart(self, history: int) -> None:
        """Begin an unbroken stretch, and keep its last `history` samples."""
        self._history, self._position = history, 0
        self._blocks: deque[tuple[int, Samples]] = deque()

    def push(self, samples: Samples) -> None:
        self._blocks.append((self._position, samples))
        self._position += len(samples)
        self._credit = min(self._credit + len(samples) * _CREDIT_HZ / self._rate_hz, _CREDIT)
        while len(self._blocks) > 1 and self._blocks[1][0] < self._position - self._history - len(samples):
            self._blocks.popleft()

    def update(self, track: Track, ended: bool) -> None:
        """Collect the track's samples, and search them once there are enough or it has ended."""
        if track.searched or track.bins < MIN_CARRIERS // 2 or (ended and self._credit <= 0):
            return
        hop = self._size // 2
        begin, end = max(track.first * hop, track.sampled_to), (track.stop - 1) * hop
        track.samples += [
            block[max(0, begin - at) : end - at] for at, block in self._blocks if begin - len(block) < at < end
        ]
        track.sampled_to = end
        wanted = min(MAX_SAMPLES * self._size // track.bins, _MAX_HELD)
        if not (held := sum(map(len, track.samples))) or not (ended or held >= wanted):
            return
        samples, track.samples, track.searched = np.concatenate(track.samples)[:wanted], [], True
        band = track.lower / self._size - 0.5, track.upper / self._size - 0.5
        cost, found = len(samples) * track.bins / self._size + 2000, None
        if self._last and self._credit > -_CREDIT:
            # The same transmitter again is likely, and cheap to check.
            self._credit -= cost / 4 * min(1, self._enough / len(samples))
            found = find_ofdm(samples[: self._enough], self._rate_hz, band, only=self._last.fft_len)
        if not found and self._credit > 0:
            self._credit -= cost
            if found := find_ofdm(samples, self._rate_hz, band):
                # The score grows in step with the samples.
                self._enough = round(max(len(samples) * _MARGIN * THRESHOLD / found.score, 32 * found.period))
        if found:
            self._last, track.ofdm = found, describe(found, self._rate_hz)
