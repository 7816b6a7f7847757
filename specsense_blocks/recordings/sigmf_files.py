"""SigMF recordings and archives. Checksums are not verified: that would read every file twice."""

import itertools
import json
import os
import re
import tarfile
import zipfile
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Annotated, Any, cast

import msgspec
from msgspec import Meta

from specsense_blocks.errors import InputError
from specsense_blocks.frontend.flags import Flag
from specsense_blocks.recordings.formats import sample_format
from specsense_blocks.recordings.layout import Layout
from specsense_blocks.stream import Break

META, DATA = ".sigmf-meta", ".sigmf-data"
ARCHIVES = (".sigmf", ".sigmf.gz", ".sigmf.xz", ".sigmf.zip")
MAX_META_BYTES = 100_000_000
MAX_CAPTURES = 1_000_000
MAX_DEPTH = 64
_TIME_SLACK_NS = 2_000_000  # writers round their clocks

Count = Annotated[int, Meta(ge=0, le=1 << 62)]


class _Core(msgspec.Struct, rename=lambda name: f"core:{name}", gc=False):
    pass


class Global(_Core):
    datatype: str
    sample_rate: Annotated[float, Meta(ge=0, le=1e10)] | None = None
    num_channels: Annotated[int, Meta(ge=1, le=1 << 16)] = 1
    dataset: str | None = None
    offset: Count = 0
    trailing_bytes: Count = 0


class Capture(_Core):
    sample_start: Count = 0
    frequency: Annotated[float, Meta(ge=-1e12, le=1e12)] | None = None
    datetime: str | None = None
    global_index: Count | None = None
    header_bytes: Count = 0


class _Annotation(_Core):
    sample_start: Count = 0
    sample_count: Count | None = None
    freq_lower_edge: float | None = None
    freq_upper_edge: float | None = None


class _Document(msgspec.Struct, rename={"core": "global"}):
    core: Global
    captures: Annotated[list[Capture], Meta(max_length=MAX_CAPTURES)] | None = None
    annotations: list[_Annotation] | None = None


def read_metadata(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        return _parse(file, path)[0]


def data_path_of(meta_path: Path, metadata: dict[str, Any]) -> Path:
    dataset = metadata["global"].get("core:dataset")
    return meta_path.parent / dataset if dataset else meta_path.with_suffix(DATA)


def sigmf_layout(meta_path: Path, rate_hz: float | None, format: str | None) -> Layout:
    """`rate_hz` and `format` override the metadata."""
    with meta_path.open("rb") as file:
        metadata, core, captures = _parse(file, meta_path)
    if not os.path.isfile(data_path := data_path_of(meta_path, metadata)):  # noqa: PTH113 - any text may be the name
        raise InputError(f"{meta_path} is metadata without its data: put {data_path.name[:200]} beside it")
    layout = Layout(data_path, [], origin="its metadata", meta_path=meta_path, metadata=metadata)
    return lay_out(layout, core, captures, data_path.stat().st_size, rate_hz, format)


def archive_layout(path: Path, rate_hz: float | None, format: str | None) -> Layout:
    try:
        sizes, opener = _members(path)
        metas = [name for name in sizes if name.endswith(META) and not Path(name).name.startswith("._")]
        if len(metas) != 1:
            raise InputError(f"{path} holds {len(metas)} recordings, not one: unpack it and name the one to sense")
        metadata, core, captures = _parse(opener(metas[0]), path)
    except (tarfile.TarError, zipfile.BadZipFile, EOFError) as error:
        raise InputError(f"{path} is not a whole SigMF archive ({str(error).splitlines()[0]}): copy it again") from None
    data = str(Path(metas[0]).parent / core.dataset) if core.dataset else metas[0].removesuffix(META) + DATA
    if data not in sizes:
        raise InputError(f"{path} holds metadata without its data: pack it again with {Path(data).name}")
    layout = Layout(path, [], origin="its metadata", metadata=metadata, opener=lambda: opener(data))
    layout.packed = path.suffix.lower() != ".sigmf"
    return lay_out(layout, core, captures, sizes[data], rate_hz, format)


def _members(path: Path) -> tuple[dict[str, int], Callable[[str], IO[bytes]]]:
    """Nothing is unpacked: members are read in place."""
    if path.suffix.lower() == ".zip":
        zipped = zipfile.ZipFile(path)
        return {entry.filename: entry.file_size for entry in zipped.infolist()}, zipped.open
    tar = tarfile.open(path)  # noqa: SIM115 - it lives as long as its members are read
    return {m.name: m.size for m in tar if m.isfile()}, lambda name: cast(IO[bytes], tar.extractfile(name))


def _parse(file: IO[bytes], name: Path) -> tuple[dict[str, Any], Global, list[Capture]]:
    text = b"".join(itertools.islice(iter(lambda: file.read(10**6), b""), MAX_META_BYTES // 10**6 + 1))
    if len(text) > MAX_META_BYTES:
        raise InputError(f"{name} has over {MAX_META_BYTES // 10**6} MB of metadata: is it the right file?")
    # Each object takes far more memory than its text, so they are counted before any is made.
    if text.count(b"{") + text.count(b"[") > 2 * MAX_CAPTURES:
        raise InputError(f"{name} has over {2 * MAX_CAPTURES} entries: split the recording")
    try:
        metadata = json.loads(text)
        document = msgspec.convert(metadata, _Document, strict=False)
        _check_depth([metadata])
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise InputError(f"{name} is not valid SigMF metadata: {str(error).replace('`$.', '`')}") from None
    captures = sorted(document.captures or [Capture()], key=lambda capture: capture.sample_start)
    return metadata, document.core, captures


def _check_depth(level: list[Any]) -> None:
    for _ in range(MAX_DEPTH):
        inside = (item for each in level for item in (each.values() if isinstance(each, dict) else each))
        level = [item for item in inside if isinstance(item, dict | list)]
    if level:
        raise ValueError(f"it is nested over {MAX_DEPTH} deep")


def lay_out(
    layout: Layout, core: Global, captures: list[Capture], size: int, rate_hz: float | None, format: str | None
) -> Layout:
    """Fill in where each capture's samples lie in `size` bytes, and the breaks between them."""
    layout.format, layout.inputs = sample_format(format or core.datatype), core.num_channels
    if layout.real != core.datatype.startswith("r") and core.num_channels == 2:
        layout.inputs = 1  # two real channels are being read as I and Q
    layout.rate_hz, width = core.sample_rate or None, layout.frame_bytes
    layout.freq_hz, layout.time_ns = captures[0].frequency, _time_ns(captures[0], layout)
    base = core.offset if captures[0].sample_start >= core.offset else 0
    starts = [0, *(capture.sample_start - base for capture in captures[1:])]
    end, at = size - core.trailing_bytes, 0
    for capture, start, stop in zip(captures, starts, [*starts[1:], None], strict=True):
        at += capture.header_bytes
        if at > end:
            layout.notes.append(f"the data ends before the capture at sample {start}")
            break
        length = end - at if stop is None else min((stop - start) * width, end - at)
        offset, before = layout.pieces.pop() if layout.pieces and not capture.header_bytes else (at, 0)
        layout.pieces.append((offset, before + length))
        at += end if stop is None else (stop - start) * width
    if (rate_hz := rate_hz or layout.rate_hz) and rate_hz >= 1:
        if layout.time_ns is not None:
            layout.time_ns = _valid(layout.time_ns - round((captures[0].sample_start - base) * 1e9 / rate_hz))
        _find_breaks(layout, captures, starts, rate_hz)
    return layout


def _find_breaks(layout: Layout, captures: list[Capture], starts: list[int], rate_hz: float) -> None:
    since, freq_hz, time_ns, dropped = 0, layout.freq_hz, layout.time_ns, 0
    lead = (captures[0].global_index or 0) if captures[0].global_index is not None else captures[0].sample_start
    for capture, start in zip(captures[1:], starts[1:], strict=True):
        missing = 0 if capture.global_index is None else capture.global_index - start - lead
        lead, dropped = lead + missing, dropped + max(missing, 0)
        elapsed_ns = round((start - since + missing) * 1e9 / rate_hz)
        expected = None if time_ns is None else _valid(time_ns + elapsed_ns)
        stated = _time_ns(capture, layout)
        jumped = stated is not None and (expected is None or abs(stated - expected) > _TIME_SLACK_NS)
        if missing or jumped or capture.frequency != freq_hz:
            reason = Flag.SETTLING if capture.frequency != freq_hz else Flag.DROPPED
            since, freq_hz, time_ns = start, capture.frequency, expected if stated is None else stated
            if layout.breaks and layout.breaks[-1].sample == since // (1 + layout.real):
                layout.breaks.pop()  # an empty capture
            layout.breaks.append(Break(since // (1 + layout.real), freq_hz, time_ns, reason=reason))
    if layout.breaks:
        lost = f", with {dropped} samples missing in all" * (dropped > 0)
        layout.notes.append(f"{len(layout.breaks)} retunes or gaps{lost}")


def _valid(time_ns: int) -> int | None:
    return time_ns if abs(time_ns) < 9 * 10**18 else None


def _time_ns(capture: Capture, layout: Layout) -> int | None:
    try:
        return _valid(datetime_ns(capture.datetime)) if capture.datetime else None
    except ValueError:
        raise InputError(
            f"{layout.meta_path or layout.data_path}: cannot read core:datetime {capture.datetime!r}:"
            " write it like 2026-02-21T15:19:16.687Z"
        ) from None


def datetime_ns(text: str) -> int:
    """SigMF's times are UTC, also where the writer left out the Z."""
    moment, fraction = datetime.fromisoformat(text.strip().upper()), re.search(r"[.,](\d+)", text)
    whole = moment.replace(microsecond=0, tzinfo=moment.tzinfo or UTC)
    return int(whole.timestamp()) * 10**9 + int((fraction[1] if fraction else "")[:9].ljust(9, "0"))
