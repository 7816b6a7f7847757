"""A folder of extracts, as SigMF or as raw files that rtl_433 reads by their names. It may have a quota."""

import filecmp
import itertools
from collections import deque
from pathlib import Path

import numpy as np

from specsense_blocks.arrays import Samples
from specsense_blocks.errors import InputError
from specsense_blocks.outputs.destinations import EXTRACTS, Draft
from specsense_blocks.outputs.extraction import BASE_RATE_HZ, Extract
from specsense_blocks.outputs.fanout import Problems
from specsense_blocks.outputs.sigmf import event_annotation, new_metadata, write_metadata
from specsense_blocks.recordings.formats import sample_format
from specsense_blocks.recordings.sigmf_files import DATA, META
from specsense_blocks.records import Event

_DATED = "event-????????T??????.??????Z-*"  # only files named like this are ever deleted
_OVERHEAD = 4096  # bytes that a recording takes besides its samples
_PEAK = 0.7  # of full scale, in a raw file; the gain falls if a long signal grows
_SHARES = 4  # one extract takes at most this part of a quota, so that a long signal cannot push out all others


class ExtractFolder:
    def __init__(self, folder: Path, format: str, quota_bytes: int | None, problems: Problems) -> None:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot make the folder {folder}: {error.strerror}; choose another") from None
        self.path, self.suffix, self.quota, self.problems = folder, EXTRACTS[format], quota_bytes, problems
        self.format, self.raw = sample_format("cf32" if format == "sigmf" else format), format != "sigmf"
        self.least_rate_hz = BASE_RATE_HZ if self.raw else 1.0
        for unfinished in folder.glob(f".partial-*-{_DATED}") if quota_bytes else ():  # of a daemon that was killed
            unfinished.unlink()
        earlier = sorted(path for path in folder.glob(_DATED) if path.suffix in EXTRACTS.values())
        self._saved = deque((path, path.stat().st_size + _OVERHEAD) for path in earlier)
        self._used, self.count = sum(size for _, size in self._saved), 0

    def open(self, extract: Extract) -> "_File":
        return _File(self, extract)

    def reserve(self, size: int) -> None:
        self._used += size
        while self.quota and self._used > self.quota and self._saved:
            oldest, freed = self._saved.popleft()
            oldest.unlink(missing_ok=True)
            if oldest.suffix == DATA:
                oldest.with_suffix(META).unlink(missing_ok=True)
            self._used -= freed

    def add(self, path: Path, size: int) -> None:
        self._saved.append((path, size))


class _File:
    def __init__(self, folder: ExtractFolder, extract: Extract) -> None:
        self._folder, self._extract, self._gain, self._size = folder, extract, 1e30, _OVERHEAD
        self._draft, self._failed = Draft(self._path("")), False
        folder.reserve(_OVERHEAD)

    def write(self, samples: Samples) -> None:
        folder = self._folder
        if folder.quota and len(samples) > (
            room := (folder.quota // _SHARES - self._size) // folder.format.sample_bytes
        ):
            folder.problems.report("a signal's IQ has been cut short at a quarter of the quota")
            samples = samples[: max(room, 0)]
        if self._failed or not len(samples):
            return
        # A raw file cannot state its level, and a decoder wants its few bits used.
        self._gain = min(self._gain, _PEAK / (float(np.abs(samples).max()) + 1e-30)) if folder.raw else 1
        data = folder.format.encode(samples * np.float32(self._gain))
        self._size += len(data)
        folder.reserve(len(data))
        try:
            with self._draft.path.open("ab") as file:
                file.write(data)
        except OSError:
            self._failed = True
            self._discard()
            raise

    def close(self, event: Event) -> None:
        if self._failed:
            return
        try:
            if self._size > _OVERHEAD and event.listed:
                self._keep(event)
        finally:
            self._discard()

    def _keep(self, event: Event) -> None:
        """No file is replaced: another recording may have had a signal at the same sample."""
        self._folder.count += 1
        for path in map(self._path, itertools.chain([""], (f"-{number}" for number in itertools.count(2)))):
            if not path.exists():
                break
            if filecmp.cmp(path, self._draft.path, shallow=False):
                return  # the same recording is being replayed again, and its metadata may have been edited
        if not self._folder.raw:
            self._describe(path.with_suffix(META), event)
        self._draft.path.rename(path)
        self._folder.add(path, self._size)
        self._size = 0

    def _discard(self) -> None:
        self._draft.discard()
        self._folder.reserve(-self._size)

    def _path(self, copy: str) -> Path:
        """rtl_433 also reads words such as `am` and `ook` in a name as its format, so the kind is left out."""
        event, _, freq_hz, rate_hz = self._extract
        when = event.time.replace("-", "").replace(":", "") if event.time else f"{event.sample_start:012d}"
        tuning = f"_{freq_hz / 1e6:.12g}M" if self._extract.place.freq_hz is not None and freq_hz >= 100 else ""
        facts = f"{tuning}_{rate_hz / 1e3:.12g}k" * self._folder.raw
        return self._folder.path / f"event-{when}-{event.id}{copy}{facts}{self._folder.suffix}"

    def _describe(self, path: Path, event: Event) -> None:
        _, (clock, _), freq_hz, rate_hz = self._extract
        total, scale = (self._size - _OVERHEAD) // self._folder.format.sample_bytes, rate_hz / clock.rate_hz
        edges = (event.sample_start, event.sample_start + event.sample_count)
        start, stop = (min(max(round((edge - clock.sample) * scale), 0), total) for edge in edges)
        metadata = new_metadata("cf32_le", rate_hz, freq_hz, clock.utc_ns)
        box = {"core:sample_start": start, "core:sample_count": stop - start}
        write_metadata(path, metadata, [event_annotation(event) | box])
