"""SDRangel's .sdriq."""

import struct
import zlib
from pathlib import Path

from specsense_blocks.errors import InputError
from specsense_blocks.recordings.formats import sample_format
from specsense_blocks.recordings.layout import Layout

_HEADER = struct.Struct("<IQQIII")


def sdriq_layout(path: Path) -> Layout:
    with path.open("rb") as file:
        header = file.read(_HEADER.size)
    rate, freq, started, bits, _, checksum = _HEADER.unpack(header.ljust(_HEADER.size, b"\xff"))
    if checksum != zlib.crc32(header[:-4]) or bits not in (16, 24):
        raise InputError(f"{path} has a damaged SDRangel header: repair it with SDRangel's rescuesdriq")
    format = sample_format("ci16") if bits == 16 else sample_format("ci32")._replace(scale=2.0**-23)
    # Older versions count seconds, not milliseconds.
    time_ns = started * (10**9 if started < 10**11 else 10**6)
    pieces = [(_HEADER.size, path.stat().st_size - _HEADER.size)]
    return Layout(path, pieces, format, float(rate) or None, float(freq), time_ns if 0 < time_ns < 2**63 else None)
