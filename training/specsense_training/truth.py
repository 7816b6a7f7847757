"""When a source is known to have been busy, and with what."""

import bisect
import math
from typing import NamedTuple

from specsense_blocks.errors import InputError
from specsense_blocks.sources.simulated import SceneStream
from specsense_blocks.stream import Stream


class Mark(NamedTuple):
    start: int
    stop: int
    lower_hz: float  # offsets from the centre; infinite if they are not given
    upper_hz: float
    label: str


def annotated_ranges(stream: Stream) -> list[tuple[int, int]]:
    return [(mark.start, mark.stop) for mark in annotations(stream)]


def annotations(stream: Stream) -> list[Mark]:
    """From a scene's bursts or a SigMF file's annotations."""
    if isinstance(stream, SceneStream):
        return [Mark(*burst[:5]) for burst in stream.scene.bursts()]
    if stream.layout is None or not (metadata := stream.layout.metadata):
        return []
    offset, total = metadata["global"].get("core:offset", 0), stream.about.sample_count or 0
    retunes = [at for at in stream.breaks if at.freq_hz is not ...]
    step, marks = 1 + stream.layout.real, []
    for table in metadata.get("annotations") or []:
        try:
            start, count = int(table.get("core:sample_start", 0)) - offset, table.get("core:sample_count")
            stop = total if count is None else (start + int(count)) // step
            passed = bisect.bisect(retunes, start // step, key=lambda at: at.sample)
            centre_hz = retunes[passed - 1].freq_hz if passed else stream.about.freq_hz
            edges = (("core:freq_lower_edge", -math.inf), ("core:freq_upper_edge", math.inf))
            lower_hz, upper_hz = (float(table.get(key, far)) - (centre_hz or 0) for key, far in edges)  # type: ignore[operator]
        except (TypeError, ValueError, AttributeError):
            raise InputError(f"{stream.about.name} has an annotation whose box is not numbers: correct it") from None
        marks.append(Mark(start // step, stop, lower_hz, upper_hz, str(table.get("core:label") or "").strip()))
    return marks
