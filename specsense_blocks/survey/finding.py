"""From files, folders and patterns to a list of recordings."""

import glob
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from specsense_blocks.errors import InputError
from specsense_blocks.recordings.opening import may_be_recording
from specsense_blocks.recordings.sigmf_files import DATA, META

MAX_FILES = 2_000_000


class Found(NamedTuple):
    recordings: list[Path]
    others: list[Path]  # that lay among them
    unreadable: list[OSError]  # folders


def find_recordings(names: Iterable[str]) -> Found:
    """A file that is named is always tried. In folders and patterns, only those that may be recordings are."""
    found, recordings = Found([], [], []), set[Path]()
    for name in names:
        if (path := Path(name).expanduser()).is_file():
            recordings.add(_main_file(path))
            continue
        if name == "-" or (path.exists() and not path.is_dir()):
            raise InputError(f"{name} is a stream, which cannot be read twice: save it as a file")
        matches = [str(path)] if path.is_dir() else glob.glob(str(path), recursive=True)  # noqa: PTH207 - it may be absolute
        if not matches:
            raise InputError(f"nothing matches {name}: check the path")
        for file in (file for match in matches for file in _files_in(match, found.unreadable)):
            recordings.add(_main_file(file)) if may_be_recording(file) else found.others.append(file)
            if len(recordings) + len(found.others) > MAX_FILES:
                raise InputError(f"{name} holds over {MAX_FILES} files: survey it in parts, into the same history")
    return found._replace(recordings=sorted(recordings), others=sorted(set(found.others)))


def _files_in(name: str, unreadable: list[OSError]) -> Iterator[Path]:
    """Hidden files and folders are left out. Links are followed, but no folder is entered twice."""
    if Path(name).is_file():
        yield Path(name)
        return
    seen = set[Path]()
    for folder, folders, files in os.walk(name, onerror=unreadable.append, followlinks=True):
        seen.add(Path(folder).resolve())
        folders[:] = [each for each in folders if each[0] != "." and Path(folder, each).resolve() not in seen]
        paths = (Path(folder, file) for file in files if file[0] != ".")
        yield from (path for path in paths if path.is_file() or not path.exists())  # a broken link will be named


def _main_file(path: Path) -> Path:
    """Of a SigMF pair, the metadata. Links keep their own names, which may state the rate and the frequency."""
    paired = path.suffix == DATA and path.with_suffix(META).is_file()
    return path.parent.resolve() / (path.with_suffix(META) if paired else path).name


def stamp_of(path: Path) -> str:
    """It changes when a recording or its metadata does."""
    files = {path, path.with_suffix(DATA), path.with_suffix(META)}
    return " ".join(f"{s.st_size}@{s.st_mtime_ns}" for s in (file.stat() for file in sorted(files) if file.is_file()))


def text_of(name: Path | str) -> str:
    """SQLite takes only Unicode, and a file's name need not be that."""
    return os.fsencode(name).decode(errors="backslashreplace")
