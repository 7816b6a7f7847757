"""WAV and RF64. We walk the chunks ourselves: common readers stop at KiwiSDR's first, and skip `auxi`."""

import re
import struct
from pathlib import Path

from specsense_blocks.errors import InputError
from specsense_blocks.recordings.formats import sample_format
from specsense_blocks.recordings.layout import Layout, require_iq

_FORMATS = {(1, 8): "cu8", (1, 16): "ci16", (1, 32): "ci32", (3, 32): "cf32", (3, 64): "cf64"}
_EXTENSIBLE = 0xFFFE
_CHUNK_NAME = re.compile(rb"[A-Za-z_][\w ]{3}")
_MAX_CHUNKS = 4_000_000


def wav_layout(path: Path) -> Layout:
    """Its `format` is None for an encoding that libsndfile must decode."""
    layout, headers, total = Layout(path, []), {}, path.stat().st_size
    with path.open("rb") as file:

        def chunk_at(offset: int) -> tuple[bytes, int] | None:
            file.seek(min(offset, total))
            head = file.read(8)
            return (
                (head[:4], int.from_bytes(head[4:], "little")) if len(head) == 8 and _CHUNK_NAME.match(head) else None
            )

        at = 12
        for _ in range(_MAX_CHUNKS):
            if not (chunk := chunk_at(at)):
                break
            (name, size), at = chunk, at + 8
            if name != b"data":
                headers[name] = file.read(min(size, 64))
            else:
                if size == 0xFFFFFFFF and len(headers.get(b"ds64", b"")) >= 16:
                    size = int.from_bytes(headers[b"ds64"][8:16], "little")
                end = at + size + size % 2
                following = chunk_at(end)
                # A recorder that was killed, or that passed 4 GB, leaves a wrong length.
                if at + size > total or (
                    end + 8 <= total and not (following and (end + following[1] <= total or following[0] == b"data"))
                ):
                    size = total - at
                    layout.notes.append("the header's length is wrong, so the samples are read to the end of the file")
                layout.pieces.append((at, size))
            at += size + size % 2
        else:
            raise InputError(f"{path} has over {_MAX_CHUNKS} chunks: split it")
    if len(headers.get(b"fmt ", b"")) < 16:
        raise InputError(f"{path} is a WAV file with a damaged header: give --format and --skip-bytes to read it raw")
    code, channels, rate, _, _, bits = struct.unpack_from("<HHIIHH", headers[b"fmt "])
    require_iq(channels, path)
    if code == _EXTENSIBLE:
        code = int.from_bytes(headers[b"fmt "][24:26], "little")
    layout.rate_hz = float(rate) or None
    layout.format = sample_format(_FORMATS[code, bits]) if (code, bits) in _FORMATS else None
    # SDR Console writes XML under the same name; the binary form opens with a year.
    if len(auxi := headers.get(b"auxi", b"")) >= 36 and int.from_bytes(auxi[:2], "little") < 3000:
        layout.freq_hz = float(int.from_bytes(auxi[32:36], "little")) or None
    return layout
