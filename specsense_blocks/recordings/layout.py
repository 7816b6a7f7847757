"""Where a recording's samples lie, and the stream that reads them."""

import io
import select
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import numpy as np

from specsense_blocks.arrays import Array, Samples
from specsense_blocks.errors import InputError, SpecsenseError
from specsense_blocks.recordings.formats import SampleFormat
from specsense_blocks.recordings.plausibility import PIECE_BYTES
from specsense_blocks.stream import Break, SourceInfo, Stream

_PROBES = 32
_MAX_READ_BYTES = 1 << 24


@dataclass
class Layout:
    """What a container says about itself. None is what it leaves unsaid."""

    data_path: Path
    pieces: list[tuple[int, int]]  # of samples, as (offset, bytes)
    format: SampleFormat | None = None
    rate_hz: float | None = None
    freq_hz: float | None = None
    time_ns: int | None = None
    origin: str = "its header"
    breaks: list[Break] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    meta_path: Path | None = None
    metadata: dict[str, Any] | None = None  # SigMF's, whole
    opener: Callable[[], IO[bytes]] | None = None  # for data inside an archive
    packed: bool = False  # it is compressed, so reaching a sample means reading all before it
    inputs: int = 1  # channels that are interleaved
    moved: tuple[float, int] = 0.0, 0  # by how many hertz and nanoseconds options have overridden what it states

    @property
    def real(self) -> bool:
        return bool(self.format and self.format.real)

    @property
    def frame_bytes(self) -> int:
        """Of one of the file's own samples, in all of its channels."""
        assert self.format
        return self.format.sample_bytes // (1 + self.real) * self.inputs

    def open(self) -> IO[bytes]:
        return self.opener() if self.opener else self.data_path.open("rb", buffering=0)

    def probe(self) -> list[bytes]:
        """Short pieces from across the samples; from near the start in an archive, where seeking is slow."""
        probes, chosen = [], self.pieces[:: 1 + len(self.pieces) // _PROBES]
        with self.open() as file:
            for offset, size in chosen:
                reach = min(size, 1 << 24) if self.opener else size
                for at in range(0, reach, max(PIECE_BYTES, reach * len(chosen) // _PROBES // 16 * 16)):
                    file.seek(offset + at)
                    probes.append(file.read(min(PIECE_BYTES, size - at)))
        return probes


class FileStream(Stream):
    def __init__(self, about: SourceInfo, layout: Layout, input: int) -> None:
        super().__init__(about)
        assert layout.format
        self.layout, self._format, self._inputs, self._input = layout, layout.format, layout.inputs, input
        self.breaks.extend(layout.breaks)
        self._file: Any = layout.open()
        self._frame_bytes = frame = layout.frame_bytes
        self._pieces, self._in_piece = ((offset, size - size % frame) for offset, size in layout.pieces), 0
        about.sample_count = self._left = sum(size // frame for _, size in layout.pieces) // (1 + layout.real)
        self._bytes = np.empty(0, np.uint8)

    def _fill(self, out: Samples) -> int | None:
        if not self._left:
            return None
        width = self._format.sample_bytes * self._inputs
        out = out[: min(self._left, max(_MAX_READ_BYTES // width, 1))]
        native = self._format.dtype == np.float32 and self._inputs == 1
        if not native and len(self._bytes) < width * len(out):
            self._bytes = np.empty(width * len(out), np.uint8)
        self._read(data := out.view(np.uint8) if native else self._bytes[: width * len(out)])
        if self._inputs > 1:
            data = data.reshape(-1, self._inputs, self._frame_bytes // self._inputs)[:, self._input].ravel()
        if not native:
            self._format.decode(data, out)
        self._left -= len(out)
        return len(out)

    def _skip(self, count: int) -> None:
        size, self._left = count * self._format.sample_bytes * self._inputs, self._left - count
        while size > self._in_piece:
            size -= self._in_piece
            offset, self._in_piece = next(self._pieces)
            self._file.seek(offset)
        self._file.seek(size, io.SEEK_CUR)
        self._in_piece -= size

    def _read(self, data: Array) -> None:
        while len(data):
            while not self._in_piece:
                offset, self._in_piece = next(self._pieces)
                self._file.seek(offset)
            if not (got := self._file.readinto(data[: self._in_piece].data)):
                raise SpecsenseError(f"{self.about.name} became shorter while it was being read")
            data, self._in_piece = data[got:], self._in_piece - got

    def close(self) -> None:
        self._file.close()


class PipeStream(Stream):
    """Samples from standard input, a named pipe or a socket. Reads may end in the middle of a sample."""

    def __init__(self, about: SourceInfo, pipe: io.RawIOBase, format: SampleFormat, first: bytes = b"") -> None:
        super().__init__(about)
        self._pipe, self._format, self._held = pipe, format, memoryview(first)

    def _fill(self, out: Samples) -> int | None:
        width = self._format.sample_bytes
        if len(self._held) < width:
            # A read that blocks could not be interrupted.
            if not select.select([self._pipe], [], [], 0.1)[0]:
                return 0
            if not (data := self._pipe.read(min(width * len(out), 1 << 20))):
                return None
            self._held = memoryview(bytes(self._held) + data)
        return self._decode(out)

    def _decode(self, out: Samples) -> int:
        width = self._format.sample_bytes
        count = min(len(out), len(self._held) // width)
        self._format.decode(np.frombuffer(self._held, np.uint8, width * count).copy(), out[:count])
        self._held = self._held[width * count :]
        return count

    def close(self) -> None:
        self._pipe.close()


def inputs_in(channels: int) -> tuple[int, bool]:
    """How many inputs an audio file's channels hold, and whether they are real-valued. A pair is I and Q."""
    return (channels, True) if channels % 2 else (channels // 2, False)


class SeveralInputs(InputError):
    """A recording's channel was not chosen, or is not there."""


def choose_input(wanted: int | None, inputs: int, name: object) -> int:
    if (wanted is None and inputs > 1) or (wanted or 0) >= inputs:
        remedy = f"choose one with --input 0 to {inputs - 1}" if inputs > 1 else "leave out --input"
        raise SeveralInputs(f"{name} holds {inputs} channel{'s' * (inputs > 1)} of samples: {remedy}")
    return wanted or 0
