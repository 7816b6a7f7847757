"""The one way to write a file: it replaces only what specsense wrote, and only once the new file is good."""

import contextlib
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from specsense_blocks.errors import InputError

_ENDS = 1 << 16  # bytes at each end of a file, in which its mark is sought


class Kind(NamedTuple):
    """A kind of output, and what marks a file as one."""

    what: str
    mark: bytes  # a regular expression

    def holds(self, path: Path) -> bool:
        with path.open("rb") as file:
            head = file.read(_ENDS)
            file.seek(max(len(head), path.stat().st_size - _ENDS))
            return not head or bool(re.search(self.mark, head + file.read()))


DECISIONS = Kind("specsense's decisions", rb'\A\{"schema":\d+,"sample_start":')
EVENTS = Kind("specsense's events", rb'\A\{"schema":\d+,"id":')
EMITTERS = Kind("specsense's emitters", rb'\A\{"schema":\d+,"name":')
ALERTS = Kind("specsense's alerts", rb'\A\{"schema":\d+,"kind":')
SPECTRUM = Kind("a sweep's spectrum", rb"\A\d{4}-\d\d-\d\d, \d\d:\d\d:\d\d, \d+, \d+, ")
PICTURE = Kind("a picture by specsense", rb"specsense plot")
REPORT = Kind("a report by specsense", rb'\A<!doctype html>\r?\n<html lang="en">.*\n<title>Occupancy: ')
OCCUPANCY = Kind("a report's table", rb"\Ahour,channel,freq_lower_hz,")
TABLE = Kind("a report's table", rb'\A"sensor","(channel|start|id)",')
PARQUET = Kind("a report's table", rb"specsense table")
EXCHANGE = Kind("an SM.1809 file by specsense", rb"\nNote Written by specsense")
MODEL = Kind("a model by specsense", rb"(?s)\A\x08.\x12\x09specsense")  # ONNX's producer_name
CARD = Kind("a model's card", rb"Largest difference from Keras")
# The suffix of each format for extracts. Raw ones are spelt as rtl_433 does.
EXTRACTS = {"sigmf": ".sigmf-data", "cu8": ".cu8", "cf32": ".cf32", "cs8": ".cs8", "cs16": ".cs16"}
EXTRACTS |= {"ci8": ".cs8", "ci16": ".cs16"}


def check_destinations(
    outputs: Iterable[tuple[str | Path | None, Kind | None]], inputs: Iterable[Path] = (), force: bool = False
) -> None:
    """Refuse, before anything is written, a file that is an input, is named twice, cannot be made or is not ours.

    An output with no kind checks the file's contents itself.
    """
    taken = {_identity(path): "an input" for path in inputs}
    for name, kind in outputs:
        if name is None or is_stream(name):
            continue
        path = Path(name).expanduser().resolve()
        if (identity := _identity(path)) in taken:
            raise InputError(f"{name} is also {taken[identity]}: choose another name for this output")
        taken[identity] = "another output"
        writable = os.access(path.parent, os.W_OK) and (os.access(path, os.W_OK) or not path.exists())
        if path.is_dir() or not path.parent.is_dir() or not writable:
            raise InputError(f"cannot write {name}: name a file in a folder that exists and may be written to")
        if kind and path.exists() and not force and not kind.holds(path):
            raise InputError(f"{name} exists and is not {kind.what}: choose another name, or give --force")


def is_stream(name: str | Path) -> bool:
    """Whether it is standard output, a pipe or a device. /dev/stdout is a stream even when it leads to a file."""
    path = Path(name).expanduser()
    special = path.exists() and not path.is_file() and not path.is_dir()
    return special or str(name) in ("-", "/dev/stdout", "/dev/stderr") or path.parent == Path("/dev/fd")


def _identity(path: Path) -> object:
    """The same for every link to a file."""
    return (path.stat().st_dev, path.stat().st_ino) if path.exists() else path.resolve()


class Draft:
    """A hidden file beside its destination, which it replaces in one step."""

    def __init__(self, destination: str | Path) -> None:
        self._destination = Path(destination).expanduser().resolve()  # so that a link goes on pointing at it
        self.path = self._destination.with_name(f".partial-{os.getpid()}-{self._destination.name[-100:]}")

    def keep(self) -> None:
        if self._destination.exists():
            shutil.copymode(self._destination, self.path)
            with self.path.open("ab") as file:
                os.fsync(file.fileno())  # or a power cut could leave neither the old file nor the new
        self.path.replace(self._destination)

    def discard(self) -> None:
        self.path.unlink(missing_ok=True)


@contextlib.contextmanager
def writing(destination: str | Path) -> Iterator[Path]:
    """Gives the path to write to. If anything fails, the destination stays as it was."""
    if is_stream(destination):
        yield Path(destination)
        return
    draft = Draft(destination)
    try:
        yield draft.path
        draft.keep()
    finally:
        draft.discard()
