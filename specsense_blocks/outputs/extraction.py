"""Cuts each signal out of the band: centred, filtered and decimated, once, from its onset."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from specsense_blocks.arrays import Samples
from specsense_blocks.outputs.downconverter import TRANSITION, Downconverter, passband_hz
from specsense_blocks.outputs.fanout import Problems
from specsense_blocks.records import Event, Record
from specsense_blocks.runtime.ends import Output, Place

BASE_RATE_HZ = 250e3  # rtl_433's own; extracts have this rate times a power of two
PADDING = 2048  # samples of the extract on each side, from which a decoder learns the noise
# More than a replay looks ahead and the event search trails. A longer signal is written as it goes on.
_HELD_S, _LEAST_HELD, _MOST_HELD = 12.0, 1 << 22, 1 << 24
_MAX_WAITING, _MAX_OPEN = 256, 64
_STEP = 1 << 18  # samples that are taken ahead of need, so that a long signal is not written in crumbs


class Extract(NamedTuple):
    event: Event  # as it was known when the extract was begun
    place: Place  # of its first sample, by the source's clock
    freq_hz: float  # of its centre; an offset if the source's own is not known
    rate_hz: float


class Sink(Protocol):
    def write(self, samples: Samples) -> None: ...

    def close(self, event: Event) -> None: ...


@dataclass
class _Job:
    event: Event
    position: int  # the next sample that it needs
    extract: Extract | None = None
    cut_off: bool = False  # by a gap or a retune, or because the disk could not keep up
    open: tuple[Downconverter, Sink] | None = None  # only the writing thread uses this


class Extractor(Output):
    """A thread converts and writes. A replay waits for it, and a `live` source leaves out what it cannot keep up with.

    An extract waits for its event's last record if it can, because only then are the edges of the band sure.
    """

    def __init__(
        self, open_sink: Callable[[Extract], Sink], least_rate_hz: float, live: bool, problems: Problems
    ) -> None:
        self._open_sink, self._least_rate_hz, self._live, self._problems = open_sink, least_rate_hz, live, problems
        self._held: deque[tuple[Samples, Place]] = deque()
        self._jobs: dict[int, _Job] = {}
        self._writer, self._writing = ThreadPoolExecutor(1, "specsense-extracts"), deque[Future[None]]()

    def see(self, chunk: Samples, place: Place) -> None:
        self._held.append((chunk.copy(), place))
        end = place.clock.sample + len(chunk)
        keep = min(max(_HELD_S * place.clock.rate_hz, _LEAST_HELD), _MOST_HELD)
        leaving = next(at.clock.sample for held, at in self._held if end - at.clock.sample - len(held) < keep)
        try:
            self._advance(end, leaving)
        finally:
            while self._held[0][1].clock.sample < leaving:
                self._held.popleft()

    def write(self, records: Sequence[Record]) -> None:
        for event in records:
            if type(event) is Event and event.id in self._jobs:
                self._jobs[event.id].event = event
            # What a live sensor hears from its very start has no onset, and would be saved for ever.
            elif type(event) is Event and event.listed and not (self._live and "steady" in event.flags) and self._held:
                self._jobs[event.id] = _Job(event, event.sample_start - self._padding(event))

    def drain(self) -> None:
        """Write all that is owed, with the samples that there are."""
        self._advance(1 << 62, 1 << 62)
        while self._writing:
            self._writing.popleft().result()

    def close(self) -> None:
        with self._writer:
            self.drain()

    def _rate_hz(self, event: Event, source_hz: float) -> float:
        needed_hz = max(passband_hz(event) * (1 + 2 * TRANSITION), self._least_rate_hz)
        return float(min(BASE_RATE_HZ * 2.0 ** math.ceil(math.log2(needed_hz / BASE_RATE_HZ)), source_hz))

    def _padding(self, event: Event) -> int:
        source_hz = event.sample_count / event.duration_s
        return min(round(PADDING * source_hz / self._rate_hz(event, source_hz)), _LEAST_HELD // 8)

    def _advance(self, end: int, leaving: int) -> None:
        """Finish what can be, and take from the samples before `leaving` whatever the rest will need."""
        for job in list(self._jobs.values()):
            while self._writing and (
                self._writing[0].done() or (not self._live and len(self._writing) >= _MAX_WAITING)
            ):
                self._writing.popleft().result()
            event, closing = job.event, end == leaving == 1 << 62
            stop = (
                event.sample_start + event.sample_count + self._padding(event) if closing or not event.ongoing else None
            )
            if stop is not None and stop <= end:
                del self._jobs[event.id]
                self._pass_on(job, stop, True)
            elif job.position < leaving:
                self._pass_on(job, min(leaving + _STEP, stop or end), False)

    def _pass_on(self, job: _Job, stop: int, last: bool) -> None:
        if not job.extract and (job.cut_off or not job.event.listed):
            return
        parts = [] if job.cut_off else self._unbroken(job, stop)
        crowded = not (job.extract or last) and sum(bool(each.extract) for each in self._jobs.values()) >= _MAX_OPEN
        if not job.cut_off and (crowded or len(self._writing) >= _MAX_WAITING or not (parts or job.extract)):
            self._problems.report("signals are coming faster than their IQ can be saved")
            job.cut_off, parts = True, []
        if parts and not job.extract:
            event, place = job.event, parts[0][1]
            rate_hz = self._rate_hz(event, place.clock.rate_hz)
            centre_hz = round((event.freq_lower_hz + event.freq_upper_hz) / 2)
            job.extract = Extract(event, place, centre_hz, rate_hz)
        if job.extract and (parts or last):
            samples = [part for part, _ in parts]
            self._writing.append(self._writer.submit(self._write, job, samples, job.event if last else None))

    def _unbroken(self, job: _Job, stop: int) -> list[tuple[Samples, Place]]:
        """The job's next samples, up to `stop` or to the first break after the event's start."""
        parts: list[tuple[Samples, Place]] = []
        for chunk, place in self._held:
            first = place.clock.sample
            if first >= stop:
                break
            if first + len(chunk) <= job.position:
                continue
            earlier = parts[-1][1] if parts else job.extract.place if job.extract else None
            same_tuning = earlier and (earlier.freq_hz, earlier.clock.rate_hz) == (place.freq_hz, place.clock.rate_hz)
            if earlier and (first > job.position or not same_tuning):
                if job.extract or first > job.event.sample_start:
                    job.cut_off = True
                    break
                parts = []
            begin = max(job.position, first)
            parts.append((chunk[begin - first : stop - first], Place(place.clock.at(begin), place.freq_hz)))
            job.position = begin + len(parts[-1][0])
        return parts

    def _write(self, job: _Job, parts: list[Samples], final: Event | None) -> None:
        assert job.extract
        if not job.open:
            event, (clock, tuned_hz), freq_hz, rate_hz = job.extract
            job.open = (
                Downconverter(event, freq_hz - (tuned_hz or 0), clock.rate_hz, rate_hz),
                self._open_sink(job.extract),
            )
        converter, sink = job.open
        sink.write(converter.convert(parts, bool(final)))
        if final:
            sink.close(final)
