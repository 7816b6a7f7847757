"""Opens a recording of any kind. Options override its metadata, which overrides its name."""

import contextlib
import io
import os
import stat
import sys
from collections import deque
from pathlib import Path
from typing import Any

from specsense_blocks.arrays import Samples
from specsense_blocks.errors import InputError
from specsense_blocks.recordings import plausibility, sigmf_files
from specsense_blocks.recordings.corrected import corrected
from specsense_blocks.recordings.file_meta import file_meta_layout, has_headers
from specsense_blocks.recordings.formats import SampleFormat, is_format, sample_format
from specsense_blocks.recordings.layout import FileStream, Layout, PipeStream, SeveralInputs, choose_input
from specsense_blocks.recordings.names import Named, read_name
from specsense_blocks.recordings.options import ReadOptions
from specsense_blocks.recordings.real import RealStream
from specsense_blocks.recordings.sdriq import sdriq_layout
from specsense_blocks.recordings.wav import wav_layout
from specsense_blocks.settings import load
from specsense_blocks.stream import Break, SourceInfo, Stream
from specsense_blocks.units import format_hz

MAX_REFERENCE_SAMPLES = 1 << 22
_AUDIO = {
    ".flac",
    ".w64",
    ".aif",
    ".aiff",
    ".aifc",
    ".caf",
    ".au",
    ".snd",
    ".ogg",
    ".oga",
    ".mp3",
    ".voc",
    ".sf",
    ".wav",
}
_PACKED = {".gz", ".xz", ".zst", ".bz2", ".zip", ".7z", ".tar"}
_RAW = {
    "",
    ".bin",
    ".raw",
    ".dat",
    ".data",
    ".iq",
    ".sdriq",
    ".npy",
    ".rf64",
    sigmf_files.META,
    sigmf_files.DATA,
    ".sigmf",
}
_WAV_MAGIC = (b"RIFF", b"RF64", b"BW64")


def open_recording(
    path: str | os.PathLike[str],
    format: str | None = None,
    rate_hz: float | None = None,
    freq_hz: float | None = None,
    **options: Any,
) -> Stream:
    """A stream of a file's samples; `-` is standard input. Other options are the fields of `ReadOptions`."""
    return open_with(path, Named(rate_hz, freq_hz, None, format), load(ReadOptions, options))


def open_with(
    path: str | os.PathLike[str], given: Named, options: ReadOptions, fallback: Named | None = None
) -> Stream:
    """`fallback` is for what nothing else says."""
    path, given = Path(path).expanduser(), given._replace(time_ns=options.start_ns)
    try:
        if is_pipe(path):
            stream, real = _open_pipe(path, given, options)
        else:
            stream, real = _open_file(path, given, options, fallback or Named())
    except OSError as error:
        raise InputError(f"cannot read {error.filename or path}: {error.strerror or error}; check the path") from None
    return corrected(RealStream(stream) if real else stream, options.correction)


def is_pipe(path: Path) -> bool:
    return str(path) == "-" or (path.exists() and not path.is_file() and not path.is_dir())


def may_be_recording(path: Path) -> bool:
    """Going by its name."""
    return (suffix := path.suffix.lower()) in _RAW | _AUDIO | _PACKED or is_format(suffix[1:])


def read_reference(path: str, rate_hz: float | None, format: str | None, like: ReadOptions | None = None) -> Samples:
    """The start of a noise-only recording. Where it does not say, it is like the source."""
    real = bool(format and sample_format(format).real)
    like, fallback = like or ReadOptions(), Named(rate_hz and rate_hz * (1 + real), format=format)
    try:
        stream = open_with(path, Named(), ReadOptions(invert=like.invert), fallback)
    except SeveralInputs:
        stream = open_with(path, Named(), ReadOptions(invert=like.invert, input=like.input), fallback)
    with stream:
        if rate_hz and abs((stream.about.rate_hz or rate_hz) / rate_hz - 1) > 2e-3:
            raise InputError(
                f"the noise reference {path} is at {format_hz(stream.about.rate_hz or 0, 'S/s')} and the source at"
                f" {format_hz(rate_hz, 'S/s')}: record it with the source's settings"
            )
        return stream.read(MAX_REFERENCE_SAMPLES)


def _layout(path: Path, given: Named, skip_bytes: int) -> Layout | None:
    """None for a container that libsndfile must read."""
    name, suffix = path.name.lower(), path.suffix.lower()
    if suffix == sigmf_files.META:
        return sigmf_files.sigmf_layout(path, given.rate_hz, given.format)
    meta_path = path.with_suffix(sigmf_files.META) if suffix == sigmf_files.DATA else Path(f"{path}{sigmf_files.META}")
    if meta_path.is_file() and (suffix == sigmf_files.DATA or not path.is_file()):
        return sigmf_files.sigmf_layout(meta_path, given.rate_hz, given.format)
    with path.open("rb") as file:
        magic = file.read(12)
    if not magic:
        raise InputError(f"{path} is empty: record it again")
    if suffix == sigmf_files.DATA and not given.format:
        raise InputError(
            f"{path} is data without its metadata: put {meta_path.name} beside it, or give --format and --rate"
        )
    if not skip_bytes:
        if name.endswith(sigmf_files.ARCHIVES):
            return sigmf_files.archive_layout(path, given.rate_hz, given.format)
        if magic[:4] in _WAV_MAGIC and magic[8:] == b"WAVE":
            return wav_layout(path)
        if suffix == ".sdriq":
            return sdriq_layout(path)
        if suffix in _AUDIO or magic[:4] == b"fLaC":
            return None
        if has_headers(path):
            return file_meta_layout(path, given.rate_hz, given.format)
        if sidecar := _sidecar(path):
            return sigmf_files.sigmf_layout(sidecar, given.rate_hz, given.format)
    if suffix in _PACKED:
        raise InputError(f"{path} is compressed or packed: unpack it, or pipe the samples to `specsense sense -`")
    if magic.startswith(b"\x93NUMPY") and not skip_bytes:
        raise InputError(f"{path} is a NumPy array: pass numpy.load's result to specsense_blocks.sense")
    return Layout(path, [(skip_bytes, max(0, path.stat().st_size - skip_bytes))], origin="")


def _sidecar(path: Path) -> Path | None:
    """SigMF metadata beside a raw recording that names it as its dataset."""
    for meta_path in (path.with_suffix(sigmf_files.META), Path(f"{path}{sigmf_files.META}")):
        with contextlib.suppress(InputError, OSError, ValueError):
            if sigmf_files.data_path_of(meta_path, sigmf_files.read_metadata(meta_path)).samefile(path):
                return meta_path
    return None


def _open_file(path: Path, given: Named, options: ReadOptions, fallback: Named) -> tuple[Stream, bool]:
    """The stream, and whether it is real-valued."""
    layout, named = _layout(path, given, options.skip_bytes), read_name(path.stem)
    stream: Stream
    if layout is None or (layout.origin and layout.format is None):
        from specsense_blocks.recordings.audio import AudioStream

        stream = audio = AudioStream(path, options.input)
        stated, origin, real = Named(audio.about.rate_hz, layout.freq_hz if layout else None), "its header", audio.real
    else:
        stream = _open_layout(path, layout, given.format, named.format, fallback.format, options)
        stated, origin, real = Named(layout.rate_hz, layout.freq_hz, layout.time_ns), layout.origin, layout.real
    if not (about := stream.about).sample_count:
        raise InputError(f"{path} holds no samples: record it again")
    rate_hz = given.rate_hz or stated.rate_hz or named.rate_hz or 0
    if named.guessed and named.freq_hz and named.freq_hz <= 1.1 * rate_hz and not (given.freq_hz or stated.freq_hz):
        about.notes.append(f"{format_hz(named.freq_hz)} in its name may be a bandwidth, so give --freq if it is not")
        named = named._replace(freq_hz=None)
    _settle(about, {"the option": given, origin: stated, "its name": named, "the source": fallback})
    if layout:
        shift_hz = given.freq_hz - stated.freq_hz if given.freq_hz is not None and stated.freq_hz is not None else 0.0
        layout.moved = shift_hz, given.time_ns - stated.time_ns if given.time_ns and stated.time_ns else 0
        layout.rate_hz, layout.freq_hz, layout.time_ns = about.rate_hz, about.freq_hz, about.time_ns
    stream.breaks = deque(_moved(at, given, stated) for at in stream.breaks)
    return stream, real


def _moved(at: Break, given: Named, stated: Named) -> Break:
    """A recording keeps its steps when its first frequency or time is overridden."""
    if given.freq_hz is not None:
        step_hz = at.freq_hz - (stated.freq_hz or 0) if isinstance(at.freq_hz, float) else 0
        at = at._replace(freq_hz=given.freq_hz + step_hz)
    if given.time_ns is not None:
        dated = isinstance(at.time_ns, int) and stated.time_ns is not None
        at = at._replace(time_ns=given.time_ns + at.time_ns - stated.time_ns if dated else ...)  # type: ignore[operator]
    return at


def _open_layout(
    path: Path, layout: Layout, given: str | None, named: str | None, fallback: str | None, options: ReadOptions
) -> FileStream:
    by_suffix = path.suffix[1:] if is_format(path.suffix[1:]) else None
    choices = {
        "the option": given,
        layout.origin: layout.format,
        "its name": by_suffix or named,
        "the source": fallback,
    }
    origin, choice = next(((origin, choice) for origin, choice in choices.items() if choice), ("", None))
    if choice is None:
        raise _no_format(path, layout.probe())
    layout.format = format = choice if isinstance(choice, SampleFormat) else sample_format(choice)
    # A WAV or SDRangel header comes from the program that wrote the samples; a name or metadata may not.
    if not options.trust_format and origin != "its header":
        plausibility.check_format(layout.probe(), format, str(path))
    about = SourceInfo(str(path), full_scale=format.full_scale, notes=[f"{format.name} from {origin}", *layout.notes])
    about.paths = [path, layout.data_path, layout.meta_path or path]
    if spare := sum(size % layout.frame_bytes for _, size in layout.pieces):
        about.notes.append(f"it was cut in the middle of a sample, so the last {spare} bytes are ignored")
    return FileStream(about, layout, choose_input(options.input, layout.inputs, path))


def _no_format(name: object, pieces: list[bytes]) -> InputError:
    likely = plausibility.likely_format(pieces)
    remedy = f"it looks like {likely}, so try --format {likely}" if likely else "give --format cu8, ci8, ci16 or cf32"
    return InputError(f"nothing says what sample format {name} has: {remedy.replace('_le', '')}")


def _settle(about: SourceInfo, sources: dict[str, Named]) -> None:
    for field, label in (("rate_hz", "rate"), ("freq_hz", "frequency"), ("time_ns", "start time")):
        for origin, source in sources.items():
            if (value := getattr(source, field)) is not None:
                setattr(about, field, value)
                about.notes.append(f"{label} from {origin}")
                break


def _open_pipe(path: Path, given: Named, options: ReadOptions) -> tuple[Stream, bool]:
    name, skip_bytes = "standard input" if str(path) == "-" else str(path), options.skip_bytes
    choose_input(options.input, 1, name)
    if given.format is None or given.rate_hz is None:
        raise InputError(
            f"{name} does not say what it carries: give --format and --rate, such as --format cu8 --rate 2.4M"
        )
    format = sample_format(given.format)
    pipe = io.FileIO(sys.stdin.fileno(), closefd=False) if str(path) == "-" else io.FileIO(path)
    if pipe.isatty():
        raise InputError(f"{name} is a terminal: pipe samples in, as in `rtl_sdr - | specsense sense - ...`")
    first, size = b"", plausibility.PIECE_BYTES
    while len(first) < skip_bytes + 8 * size and (more := pipe.read(8 * size)):
        first += more
    if first[:4] in _WAV_MAGIC and not skip_bytes:
        raise InputError(f"{name} carries a WAV file: name the file instead, or send raw samples")
    if len(first := first[skip_bytes:]) < format.sample_bytes:
        raise InputError(f"{name} is empty: check the command that feeds it")
    if not options.trust_format:
        plausibility.check_format([first[at : at + size] for at in range(0, len(first), size)], format, name)
    about = SourceInfo(name, given.rate_hz, given.freq_hz, given.time_ns, full_scale=format.full_scale)
    if stat.S_ISREG((status := os.fstat(pipe.fileno())).st_mode):
        about.paths = [Path("/dev/stdin")]
        about.sample_count = (status.st_size - pipe.tell() + len(first)) // format.sample_bytes
    return PipeStream(about, pipe, format, first), format.real
