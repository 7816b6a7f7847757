"""Which samples are still to be sensed, and the parts that workers take them in.

A recording lies on a line of time, and what a history holds of each line is claimed. Dated recordings share a line, so
that no moment in a band counts twice. One without a date has a line of its own, named after its samples.
"""

import bisect
import itertools
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from specsense_blocks.survey.finding import text_of

PART_SAMPLES = 1 << 25  # about a second's work, of which starting the sensor afresh is then a tenth
_LEAST_INTERVALS = 200  # in a part

Band = tuple[float, float]
_Claim = tuple[int, int, str]  # its begin and end on the line, and the file that made it


class Recording(NamedTuple):
    path: Path
    stamp: str
    content: str  # a hash of its samples; what comes before the colon stays the same as the file grows
    line: str
    band: Band
    dated: bool
    time_ns: int  # of the first sample; by the file's own time if it is not `dated`
    jumps: list[tuple[int, int]]  # the first sample and each that follows a jump in time, with its place on the line
    rate_hz: float
    samples: int
    interval: int
    seekable: bool

    def stretches(self, start: int, stop: int) -> Iterator[tuple[int, int, int, int]]:
        """The unbroken ranges of these samples, each with its begin and end on the line."""
        for index in range(bisect.bisect(self.jumps, start, key=lambda jump: jump[0]) - 1, len(self.jumps)):
            (first, place_ns), *following = self.jumps[index : index + 2]
            a, b = max(first, start), min(following[0][0], stop) if following else stop
            if a >= stop:
                return
            yield a, b, *(place_ns + round((sample - first) * 1e9 / self.rate_hz) for sample in (a, b))  # type: ignore[misc]


class Part(NamedTuple):
    recording: Recording
    start: int
    stop: int
    last: bool


class Claims:
    def __init__(self) -> None:
        # The claims of one band are in order, and apart.
        self._lines: defaultdict[str, defaultdict[Band, list[_Claim]]] = defaultdict(lambda: defaultdict(list))

    def add(self, line: str, band: Band, begin_ns: int, end_ns: int, path: str) -> None:
        claims = self._lines[line][band]
        at = bisect.bisect(claims, (begin_ns,))
        if at and claims[at - 1][1:] == (begin_ns, path):
            claims[at - 1] = claims[at - 1][0], end_ns, path
        else:
            claims.insert(at, (begin_ns, end_ns, path))

    def take(self, recording: Recording) -> tuple[list[tuple[int, int]], set[str]]:
        """Claim what is new in a recording. Returns those ranges of samples, and the files that hold the rest."""
        new, holders = list[tuple[int, int]](), set[str]()
        for first, stop, begin_ns, end_ns in recording.stretches(0, recording.samples):
            done = first
            for held_from, held_to, path in [*sorted(self._between(recording, begin_ns, end_ns)), (end_ns, end_ns, "")]:
                a, b = (
                    min(first + round((ns - begin_ns) * recording.rate_hz / 1e9), stop) for ns in (held_from, held_to)
                )
                if a > done:
                    new.append((new.pop()[0] if new and new[-1][1] == done else done, a))
                if b > max(a, first):
                    holders.add(path)
                done = max(done, b)
        new = [(start, stop) for start, stop in new if stop - start >= recording.interval]
        for _, _, begin_ns, end_ns in (stretch for each in new for stretch in recording.stretches(*each)):
            self.add(recording.line, recording.band, begin_ns, end_ns, text_of(recording.path))
        return new, holders

    def _between(self, recording: Recording, begin_ns: int, end_ns: int) -> Iterator[_Claim]:
        for band, claims in self._lines[recording.line].items():
            if share_a_band(band, recording.band):
                yield from claims[max(bisect.bisect(claims, (begin_ns,)) - 1, 0) : bisect.bisect(claims, (end_ns,))]


def share_a_band(a: Band, b: Band) -> bool:
    """Whether most of the narrower lies in the other."""
    return min(a[1], b[1]) - max(a[0], b[0]) > min(a[1] - a[0], b[1] - b[0]) / 2


def parts_of(recording: Recording, ranges: list[tuple[int, int]]) -> Iterator[Part]:
    """The cuts depend on the recording alone, so results do not depend on the workers or on an interruption."""
    longest = max(PART_SAMPLES, _LEAST_INTERVALS * recording.interval)
    count = -(-recording.samples // longest) if recording.seekable else 1
    cuts = [recording.samples * n // count for n in range(1, count)]
    for start, stop in ranges:
        inside = [cut for cut in cuts if start + recording.interval < cut < stop - recording.interval]
        for a, b in itertools.pairwise([start, *inside, stop]):
            yield Part(recording, a, b, last=b == ranges[-1][1])
