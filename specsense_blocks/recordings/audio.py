"""Samples in any container that libsndfile reads: FLAC, Wave64, AIFF, CAF, 24-bit WAV and more."""

from pathlib import Path

import numpy as np
import soundfile

from specsense_blocks.arrays import Samples
from specsense_blocks.errors import InputError
from specsense_blocks.recordings.layout import choose_input, inputs_in
from specsense_blocks.stream import SourceInfo, Stream


class AudioStream(Stream):
    def __init__(self, path: Path, input: int | None) -> None:
        try:
            self._file = soundfile.SoundFile(bytes(path))
        except soundfile.SoundFileError as error:
            raise InputError(f"{path} is damaged, or is not what its name says ({error}): copy it again") from None
        inputs, self.real = inputs_in(self._file.channels)
        first = choose_input(input, inputs, path) * (2 - self.real)
        self._columns, count = slice(first, first + 2 - self.real), self._file.frames // (1 + self.real)
        super().__init__(SourceInfo(str(path), float(self._file.samplerate), sample_count=count, paths=[path]))
        self.about.full_scale = 1.0 if self._file.subtype.startswith("PCM") else None
        self.about.notes.append(f"{self._file.format} {self._file.subtype} from its header")

    def _fill(self, out: Samples) -> int | None:
        try:
            values = self._file.read(len(out) * (1 + self.real), "float32", always_2d=True)[:, self._columns].ravel()
        except soundfile.SoundFileError as error:
            raise InputError(f"{self.about.name} is damaged after sample {self.position} ({error})") from None
        out[: len(values) // 2] = values[: len(values) // 2 * 2].view(np.complex64)
        return len(values) // 2 or None

    def _skip(self, count: int) -> None:
        self._file.seek(count * (1 + self.real), soundfile.SEEK_CUR)

    def close(self) -> None:
        self._file.close()
