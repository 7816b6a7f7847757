"""A stream with its frequencies corrected for a crystal's error or a converter."""

import dataclasses

import numpy as np

from specsense_blocks.arrays import Samples
from specsense_blocks.recordings.options import Correction
from specsense_blocks.stream import SourceInfo, Stream
from specsense_blocks.units import format_hz


def describe(correction: Correction) -> list[str]:
    notes = [f"corrected by {correction.ppm:g} ppm"] if correction.ppm else []
    notes += [f"shifted by {format_hz(correction.offset_hz)}"] if correction.offset_hz else []
    return notes + ["mirrored"] * correction.invert


def corrected_info(about: SourceInfo, correction: Correction) -> SourceInfo:
    return dataclasses.replace(
        about,
        rate_hz=about.rate_hz and about.rate_hz * correction.scale,
        freq_hz=correction.on_air(about.freq_hz),
        inverted=correction.invert,
        notes=about.notes + describe(correction),
    )


def corrected(stream: Stream, correction: Correction) -> Stream:
    return _Corrected(stream, correction) if any(correction) else stream


class _Corrected(Stream):
    def __init__(self, inner: Stream, correction: Correction) -> None:
        super().__init__(corrected_info(inner.about, correction))
        self._inner, self._correction, self.layout = inner, correction, inner.layout
        self._take_breaks()

    def tune(self, freq_hz: float) -> None:
        self._inner.tune(self._correction.tuned(freq_hz))

    def close(self) -> None:
        self._inner.close()

    def _fill(self, out: Samples) -> int | None:
        count = self._inner.read_into(out)[1]
        self._take_breaks()
        if count and self._correction.invert:
            np.conjugate(out[:count], out[:count])
        return count

    def _skip(self, count: int) -> None:
        self._inner.skip_to(self._inner.position + count)

    def _take_breaks(self) -> None:
        while self._inner.breaks:
            at = self._inner.breaks.popleft()
            self.breaks.append(at if at.freq_hz is ... else at._replace(freq_hz=self._correction.on_air(at.freq_hz)))
