"""Events as SigMF annotations beside a recording. Whatever a person wrote there is kept."""

import copy
import json
import re
import uuid
from bisect import bisect_right
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from specsense_blocks.arrays import Samples
from specsense_blocks.errors import InputError
from specsense_blocks.outputs.sigmf import GENERATOR, Table, event_annotation, new_metadata, write_metadata
from specsense_blocks.recordings.formats import sample_format
from specsense_blocks.recordings.sigmf_files import DATA, META, data_path_of, datetime_ns, read_metadata
from specsense_blocks.records import Event, Record, timestamps
from specsense_blocks.runtime.ends import Output, Place
from specsense_blocks.stream import Stream

_BOX = "core:sample_start", "core:sample_count", "core:freq_lower_edge", "core:freq_upper_edge"
# What a run may state otherwise than the metadata, and how each is read.
_FACTS: dict[str, Callable[[Any], object]] = {
    "core:datatype": lambda name: sample_format(name).name,
    "core:sample_rate": float,
    "core:frequency": float,
    "core:datetime": lambda text: datetime_ns(text) // 1000,
}
_OUR_TEXT = re.compile(r"(signal|OFDM \d+/\d+|(?P<kind>.+))\nevent \d+(?(kind) \((?P=kind)\)), SNR \S+ dB(, [a-z_]+)*")


class Annotator(Output):
    """Annotations are in the metadata's own terms, so that a viewer draws each box on its signal.

    That is so even where corrections have given the records other frequencies.
    """

    def __init__(self, name: str, stream: Stream | None, all_events: bool = False, force: bool = False) -> None:
        self._path, self._all_events = Path(name).expanduser(), all_events
        if self._path.suffix != META:
            raise InputError(f"--annotate writes SigMF metadata, so name the file like found{META}")
        if stream is None or (layout := stream.layout) is None or layout.opener:
            raise InputError(
                "--annotate needs a file of raw samples to point at: use SigMF, WAV or raw, not an archive"
            )
        self._data, described = layout.data_path, _describe(stream)
        earlier = self._earlier(described, force)
        self._metadata = earlier or described
        self._link = None if earlier else self._point_at_data()
        stated = [*(described.get("annotations") or []), *(self._metadata.get("annotations") or [])]
        self._earlier_ones = list({json.dumps(made, sort_keys=True): made for made in stated}.values())
        self._found: list[Table] = []
        self._abandoned, self._end = False, 0

        about, core = stream.about, self._metadata["global"]
        self._step = 2 if layout.real else 1  # of the file's samples in one of the sensor's
        self._offset = int(core.get("core:offset", 0))
        # A distance from the sensor's centre becomes one from the metadata's.
        self._scale = float(core["core:sample_rate"]) / self._step / (about.rate_hz or 1) * (-1) ** about.inverted
        self._zero_hz = float(core["core:sample_rate"]) / 4 * layout.real
        tunings = [(0, about.freq_hz), *((at.sample, at.freq_hz) for at in stream.breaks)]
        self._sensed = [(sample, freq_hz or 0.0) for sample, freq_hz in tunings if freq_hz is not ...]
        captures = self._metadata["captures"]
        self._stated = sorted((int(c.get(_BOX[0], 0)), float(c.get("core:frequency") or 0)) for c in captures)

    def see(self, chunk: Samples, place: Place) -> None:
        self._end = self._offset + self._step * (place.clock.sample + len(chunk))

    def write(self, records: Sequence[Record]) -> None:
        self._found += [
            self._annotation(r)
            for r in records
            if type(r) is Event and not r.ongoing and (r.listed or self._all_events)
        ]

    def abandon(self) -> None:
        self._abandoned = True

    def close(self) -> None:
        if self._abandoned:
            return
        if self._link and not self._link.exists():
            self._link.symlink_to(self._data.resolve())
        # Ours are replaced only in the part that was sensed.
        kept = [made for made in self._earlier_ones if not _untouched(made) or sum(_box(made)[:2]) > self._end]
        ours = {_box(made) for made in kept if made.get("core:generator") == GENERATOR}
        unfinished = {box[0] for box in ours if sum(box[:2]) > self._end}
        fresh = (made for made in self._found if _box(made) not in ours and _box(made)[0] not in unfinished)
        write_metadata(self._path, self._metadata, [*kept, *fresh])

    def _annotation(self, event: Event) -> Table:
        start = self._offset + self._step * event.sample_start
        sensed_hz, stated_hz = _at(self._sensed, event.sample_start), _at(self._stated, start) + self._zero_hz
        edges = (stated_hz + (edge - sensed_hz) * self._scale for edge in (event.freq_lower_hz, event.freq_upper_hz))
        box = start, self._step * event.sample_count, *sorted(round(edge, 1) for edge in edges)
        made = event_annotation(event) | dict(zip(_BOX, box, strict=True))
        return made | {"core:uuid": _fingerprint(made)}

    def _earlier(self, described: Table, force: bool) -> Table | None:
        """The metadata that is there already, with its gaps filled in."""
        if not self._path.exists() or not self._path.stat().st_size:
            return None
        try:
            earlier = read_metadata(self._path)
            same = data_path_of(self._path, earlier).samefile(self._data)
        except (InputError, OSError):
            same = False
        if not same and force:
            return None
        if not same:
            raise InputError(f"{self._path} exists and does not describe this recording: choose another name")
        core, (first, *others) = earlier["global"], earlier.get("captures") or [{}]
        for theirs, ours in ((core, described["global"]), (first, described["captures"][0])):
            for key in sorted(_FACTS.keys() & ours.keys()):
                if theirs.get(key) in (None, "") or (force and not _agree(key, theirs[key], ours[key])):
                    theirs[key] = ours[key]
                elif not _agree(key, theirs[key], ours[key]):
                    remedy = "correct it there, or give --force"
                    raise InputError(f"{self._path} gives {key} as {theirs[key]}, not {ours[key]}: {remedy}")
        moved = force and others and len(described["captures"]) == 1 + len(others)
        others = [a | b for a, b in zip(others, described["captures"][1:], strict=True)] if moved else others
        return earlier | {"captures": [{"core:sample_start": 0} | first, *others]}

    def _point_at_data(self) -> Path | None:
        """SigMF wants the samples in the metadata's folder. Returns the link that puts them there, if one is needed."""
        core, beside = self._metadata["global"], self._data.parent.samefile(self._path.parent)
        link = None if beside else self._path.with_suffix(self._data.suffix or ".data")
        if link and (link.is_symlink() or link.exists()) and not (link.exists() and link.samefile(self._data)):
            raise InputError(f"{link} is in the way of a link to the recording: choose another name")
        core["core:dataset"] = (link or self._data).name
        if core["core:dataset"] == self._path.with_suffix(DATA).name:
            del core["core:dataset"]
        return link


def _describe(stream: Stream) -> Table:
    """The recording as it was read, before any correction."""
    layout = stream.layout
    assert layout and layout.format
    made = new_metadata(layout.format.name, layout.rate_hz, layout.freq_hz, layout.time_ns)
    if layout.metadata:
        stated = copy.deepcopy(layout.metadata)
        stated["global"] |= {key: made["global"][key] for key in ("core:datatype", "core:sample_rate")}
        first, *others = (_moved(capture, *layout.moved) for capture in stated.get("captures") or [{}])
        return stated | {"captures": [made["captures"][0] | first, *others]}
    # A container's own bytes are headers before each run of samples, and a trailer.
    first, made["captures"], at, sample = made["captures"][0], [], 0, 0
    for offset, size in layout.pieces:
        shared = {key: value for key, value in first.items() if key != "core:datetime" or not sample}
        header = {"core:header_bytes": offset - at} if offset > at else {}
        made["captures"].append(shared | {"core:sample_start": sample} | header)
        count = size // layout.frame_bytes
        at, sample = offset + count * layout.frame_bytes, sample + count
    if trailing := layout.data_path.stat().st_size - at:
        made["global"]["core:trailing_bytes"] = trailing
    if layout.inputs > 1:
        made["global"]["core:num_channels"] = layout.inputs
    return made


def _moved(capture: Table, shift_hz: float, shift_ns: int) -> Table:
    if shift_hz and capture.get("core:frequency") is not None:
        capture["core:frequency"] = float(capture["core:frequency"]) + shift_hz
    if shift_ns and capture.get("core:datetime"):
        capture["core:datetime"] = timestamps(np.array([datetime_ns(capture["core:datetime"]) + shift_ns]))[0]
    return capture


def _agree(key: str, theirs: object, ours: object) -> bool:
    try:
        return _FACTS[key](theirs) == _FACTS[key](ours)
    except (ValueError, TypeError):
        return False


def _at(steps: list[tuple[int, float]], sample: int) -> float:
    return steps[max(bisect_right(steps, sample, key=lambda step: step[0]) - 1, 0)][1]


def _box(made: Table) -> tuple[float, ...]:
    return tuple(float(made.get(key) or 0) for key in _BOX)


def _fingerprint(made: Table) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_OID, repr(_box(made))))


def _untouched(made: Table) -> bool:
    """Whether it is one of ours that nobody has moved, relabelled or added to."""
    return (
        made.get("core:generator") == GENERATOR
        and made.keys() <= {*_BOX, "core:label", "core:comment", "core:generator", "core:uuid"}
        and bool(_OUR_TEXT.fullmatch(f"{made.get('core:label')}\n{made.get('core:comment')}"))
        and made.get("core:uuid") in (None, _fingerprint(made))
    )
