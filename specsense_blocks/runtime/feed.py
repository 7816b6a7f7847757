"""Passes samples to the sensor and its records to an output, and keeps count for the status record."""

import threading
import time
from collections.abc import Sequence
from typing import Literal

import numpy as np

from specsense_blocks.arrays import Samples
from specsense_blocks.frontend.flags import Flag
from specsense_blocks.records import Decision, Event, Status, timestamps
from specsense_blocks.runtime.api import Sensor
from specsense_blocks.runtime.ends import Output, Place
from specsense_blocks.runtime.replay import apply_break
from specsense_blocks.runtime.watching import Watch
from specsense_blocks.stream import Break


class Feed:
    def __init__(self, sensor: Sensor, output: Output, settle_s: float = 0.0, duration_s: float | None = None) -> None:
        self.sensor, self._output, self._settle_s = sensor, output, settle_s
        self._limit = round(duration_s * sensor.plan.rate_hz) if duration_s else 1 << 62
        self.settling = self.longest_settling = 0  # samples still to ignore, and the most that there have been
        self.received = self.dropped = self.overflows = 0
        self.observed_until = 0  # the end of the last interval that was observed
        self._lock = threading.Lock()
        self._second = np.zeros(3)  # samples decided, observed and clipping since the last status
        self._first: Decision | None = None  # the latest in the first channel that knew the noise
        self._watch = Watch()
        self._last_status = time.monotonic(), 0

    @property
    def satisfied(self) -> bool:
        return self.sensor.position >= self._limit

    @property
    def place(self) -> Place:
        return Place(self.sensor.clock, self.sensor.plan.freq_hz)

    def count_on_from(self, earlier: "Feed") -> None:
        self.received, self.dropped, self.overflows = earlier.received, earlier.dropped, earlier.overflows
        self._last_status = time.monotonic(), self.received

    def samples(self, chunk: Samples) -> None:
        self.received += len(chunk)
        ignored = min(self.settling, len(chunk))
        self.settling -= ignored
        chunk = chunk[ignored:][: max(0, self._limit - self.sensor.position)]
        if len(chunk):
            self._output.see(chunk, self.place)
            self._emit(self.sensor.process(chunk))

    def interrupt(self, at: Break) -> None:
        if at.reason == Flag.DROPPED and at.lost:
            self.dropped, self.overflows = self.dropped + at.lost, self.overflows + 1
        # Settling samples were accounted for in advance.
        covered = min(self.settling, at.lost)
        self.settling -= covered
        if isinstance(at.time_ns, int):
            at = at._replace(time_ns=self._settled_at(at.time_ns))
        self._emit(apply_break(self.sensor, at._replace(lost=at.lost - covered)))
        if at.reason == Flag.SETTLING and (self._settle_s or at.stale):
            more = max(at.stale + round(self._settle_s * self.sensor.plan.rate_hz) - self.settling, 0)
            self.settling += more
            self.longest_settling = max(self.longest_settling, self.settling)
            self._emit(self.sensor.interrupt(more, reason=Flag.SETTLING))

    def retime(self, time_ns: int) -> None:
        self.sensor.retime(self._settled_at(time_ns))

    def _settled_at(self, time_ns: int) -> int:
        """When the sensor's next sample is taken, if the radio's next is taken at `time_ns`."""
        return time_ns + round(self.settling * 1e9 / self.sensor.plan.rate_hz)

    def close(self) -> None:
        self._emit(self.sensor.flush())

    def status(self, state: Literal["running", "reconnecting", "finished"], problems: Sequence[str]) -> Status:
        """What happened since the last call. Any thread may call it."""
        with self._lock:
            (decided, observed, clipping), self._second = self._second.tolist(), np.zeros(3)
            silent = state == "reconnecting" or (state == "running" and self.received == self._last_status[1])
            limits = self._watch.limits(self.sensor.plan.rate_hz, silent and self.sensor.config.live)
        (then, received), self._last_status = self._last_status, (time.monotonic(), self.received)
        return Status(
            time=timestamps(np.array([time.time_ns()]))[0],
            state=state,
            rate_hz=self.sensor.plan.rate_hz,
            freq_hz=self.sensor.plan.freq_hz,
            received_hz=round((self.received - received) / max(self._last_status[0] - then, 1e-3), 1),
            observed_share=round(observed / decided, 4) if decided else None,
            samples=self.received,
            dropped_samples=self.dropped,
            overflows=self.overflows,
            noise_dbfs=self._first.noise_dbfs if self._first else None,
            clipping_share=round(clipping / decided, 4) if decided else None,
            provider=self.sensor.provider,
            problems=tuple(problems),
            noise_dbm=self._first.noise_dbm if self._first else None,
            limits=limits,
        )

    def _emit(self, records: list[Decision | Event]) -> None:
        if not records:
            return
        self._output.write(records)
        # Every channel shares these facts, so one speaks for all.
        name = self.sensor.plan.channels[0].name
        if not (every := [record for record in records if type(record) is Decision]):
            return
        decisions = [decision for decision in every if decision.channel == name or decision.noise_dbfs is None]
        decisions = list({decision.sample_start: decision for decision in decisions}.values())
        total = sum([d.sample_count for d in decisions])
        unseen = sum([d.sample_count for d in decisions if d.state == "unknown" and "masked" not in d.flags])
        clipping = sum([d.sample_count for d in decisions if d.flags and "clipping" in d.flags])
        if total > unseen:
            self.observed_until = self.sensor.position
        with self._lock:
            self._second += total, total - unseen, clipping
            self._watch.note(every, self.sensor.plan.rate_hz)
        if decisions and decisions[-1].noise_dbfs is not None:
            self._first = decisions[-1]
