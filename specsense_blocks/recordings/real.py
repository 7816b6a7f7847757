"""Real-valued samples, such as audio or an IF, as IQ at half their rate."""

import dataclasses

import numpy as np
from scipy import ndimage

from specsense_blocks.arrays import Floats, Samples
from specsense_blocks.stream import Stream
from specsense_blocks.units import format_hz

_REACH = 64  # taps on each side, which keep images 80 dB down to within 2% of the band's ends
_DC_SAMPLES = 1 << 15


class RealStream(Stream):
    """`pairs` gives two successive values as one sample's I and Q.

    Shifting a real signal down by a quarter of its rate leaves its even samples in I and its odd ones in Q, with
    alternating signs. All that remains of the half-band filter is to delay Q by half a sample.
    """

    def __init__(self, pairs: Stream) -> None:
        about = pairs.about
        rate_hz = about.rate_hz and about.rate_hz / 2
        centre_hz = (rate_hz or 0) / 2
        note = f"real-valued, so read as IQ at {format_hz(rate_hz or 0, 'S/s')}"
        freq_hz = (about.freq_hz or 0) + centre_hz
        super().__init__(dataclasses.replace(about, rate_hz=rate_hz, freq_hz=freq_hz, notes=[*about.notes, note]))
        self._pairs, self.layout = pairs, pairs.layout
        while pairs.breaks:
            at = pairs.breaks.popleft()
            self.breaks.append(at if at.freq_hz is ... else at._replace(freq_hz=(at.freq_hz or 0) + centre_hz))
        offsets = np.arange(2 * _REACH + 1) - _REACH + 0.5
        window = np.append(np.kaiser(2 * _REACH, 8.0), 0)
        self._taps: Floats = (np.sinc(offsets) * window * (-1.0) ** np.arange(len(offsets))).astype(np.float32)
        # DC would land on the band's edge, where the sensor does not look for it.
        first = pairs.read(_DC_SAMPLES)
        self._dc = np.complex64((1 + 1j) * np.nan_to_num(first.view(np.float32).mean(dtype=float)))
        self._held, self._ended = np.concatenate([np.zeros(_REACH, np.complex64), first - self._dc]), False

    def close(self) -> None:
        self._pairs.close()

    def _skip(self, count: int) -> None:
        self._pairs.skip_to(self._pairs.position + max(count - len(self._held), 0))
        self._held = self._held[count:]

    def _fill(self, out: Samples) -> int | None:
        if len(self._held) <= 2 * _REACH and not self._ended:
            count = self._pairs.read_into(out)[1]
            self._ended = count is None
            fresh = np.zeros(_REACH, np.complex64) if count is None else out[:count] - self._dc
            self._held = np.concatenate([self._held, fresh])
        if (count := min(len(out), len(self._held) - 2 * _REACH)) <= 0:
            return None if self._ended else 0
        out[:count].real = self._held.real[_REACH : _REACH + count]
        out[:count].imag = -np.correlate(self._held.imag[: count + 2 * _REACH], self._taps)
        out[1 - self.position % 2 : count : 2] *= -1
        # A muted or stuck input must stand still here too, and not become a tone at the band's edge.
        held = self._held[: count + 2 * _REACH]
        if (same := np.diff(held, prepend=held[0]) == 0).sum() > _REACH:
            out[:count][ndimage.grey_opening(same, _REACH + 1)[_REACH:-_REACH]] = 0
        self._held = self._held[count:]
        return count
