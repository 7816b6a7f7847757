"""Looks for OFDM in each track's own samples, within a budget of work."""

import numpy as np

from specsense_blocks.dsp.blind import MIN_CARRIERS, THRESHOLD, Found, find_ofdm
from specsense_blocks.events.pages import Page
from specsense_blocks.events.tracks import LIKE, Track
from specsense_blocks.records import Ofdm

_MAX_SAMPLES, _MAX_HELD = 1 << 16, 1 << 19  # of one track: after decimation to its bandwidth, and before
_CREDIT, _CREDIT_HZ = 1 << 20, 100_000  # samples; a search costs about a hundred times what sensing them does
_OVERHEAD = 2000  # samples that cost as much as starting a search
_CONVINCING = 1 << 14  # samples at its own rate in which no common OFDM would go unnoticed
_MARGIN = 8  # times the samples that a numerology last needed, because a later burst may be weaker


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
        self.shortest = 0.0  # samples
        self._enough = 0  # samples in which to find the last numerology again

    def expect(self, found: Found | None) -> None:
        """OFDM is always on. Bursts too short to show its symbols are its parts, and are not searched."""
        self._last, self._enough, self.shortest = found, _MAX_SAMPLES, 4 * found.period if found else 0

    def earn(self, samples: int) -> None:
        self._credit = min(self._credit + samples * _CREDIT_HZ / self._rate_hz, _CREDIT)

    def update(self, track: Track, page: Page, ended: bool) -> None:
        """Collect the track's samples from a page, and search them once there are enough or it has ended."""
        bins, hop = track.upper - track.lower, self._size // 2
        power = max([piece.power for piece, _, _ in track.recent], default=0.0)
        if power > LIKE * track.sampled_power and not track.ofdm:  # it has become far stronger, so it starts afresh
            track.samples, track.sampled_power = [], power
        if track.samples is None or bins < MIN_CARRIERS // 2:
            return
        if ended and self._credit <= -_CREDIT * bool(self._last):
            track.samples = None
            return
        begin = round((max(track.start, page.first) if track.samples else track.start) * hop)
        end = round((track.stop if ended else min(track.stop, page.stop)) * hop)
        track.samples += page.samples(begin, end)
        wanted = min(_MAX_SAMPLES * self._size // bins, _MAX_HELD)
        if not (count := sum(map(len, track.samples))) or not (ended or count >= wanted):
            return
        samples, track.samples = np.concatenate(track.samples)[-wanted:], None
        band, found = (track.lower / self._size - 0.5, track.upper / self._size - 0.5), None
        cost = len(samples) * bins / self._size + _OVERHEAD
        if self._last and self._credit > -_CREDIT:  # the same transmitter again is likely, and cheap to check
            self._credit -= cost / 4 * min(1, self._enough / len(samples))
            found = find_ofdm(samples[: self._enough], self._rate_hz, band, only=self._last.fft_len)
        if not found and self._credit > 0 and len(samples) > self.shortest:
            self._credit -= cost
            found = find_ofdm(samples, self._rate_hz, band)
            track.no_prefix = cost > _CONVINCING and not self._last
            # A few symbols with sparse carriers repeat at a fraction of their length, so a second length needs more.
            if found and self._last and found.fft_len != self._last.fft_len and found.score < 2 * THRESHOLD:
                found = None
            if found:  # its score grows in step with the samples
                self._enough = round(max(len(samples) * _MARGIN * THRESHOLD / found.score, 32 * found.period))
        if found:
            self._last, track.ofdm = found, describe(found, self._rate_hz)
