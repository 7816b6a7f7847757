"""Signals that only their structure gives away, such as OFDM that fills the band: runs of busy decisions."""

from dataclasses import dataclass

import numpy as np

from specsense_blocks.arrays import Floats
from specsense_blocks.detectors.fusion import fuse
from specsense_blocks.dsp.conditioning import UNUSABLE
from specsense_blocks.sensing.decisions import Table

_PATIENCE = 2  # intervals that a run may miss


@dataclass(eq=False)
class Run:
    channel: int
    start: int
    stop: int
    log_p: float
    power: float = 0.0  # summed over its busy intervals
    noise: float = 0.0
    intervals: int = 0
    id: int | None = None
    reported_at: int = 0


class RunFinder:
    def __init__(self, opening_p: float) -> None:
        self._opening = np.log(opening_p)
        self.open: dict[int, Run] = {}

    def push(self, table: Table, pfa: float) -> list[Run]:
        """The runs that ended."""
        structural = [index for index, name in enumerate(table.names) if name not in ("ed", "tf")]
        if not structural:
            return []
        log_p: Floats = np.where(table.flags & UNUSABLE, 0, fuse(table.log_p[structural]))
        ended = []
        for channel in sorted({*self.open, *np.flatnonzero((log_p < self._opening).any(axis=0)).tolist()}):
            busy = np.flatnonzero(log_p[:, channel] < max(np.log(pfa), self._opening))
            columns = (values[busy, channel].tolist() for values in (log_p, table.power, table.noise))
            for start, evidence, power, noise in zip(table.starts[busy].tolist(), *columns, strict=True):
                run = self.open.get(channel)
                if run and start > run.stop + _PATIENCE * table.interval:
                    ended.append(self.open.pop(channel))
                    run = None
                if run is None and evidence < self._opening:
                    run = self.open[channel] = Run(channel, start, start, evidence)
                if run:
                    run.stop, run.log_p = start + table.interval, min(run.log_p, evidence)
                    run.power, run.noise, run.intervals = run.power + power, run.noise + noise, run.intervals + 1
            if channel in self.open and table.starts[-1] >= self.open[channel].stop + _PATIENCE * table.interval:
                ended.append(self.open.pop(channel))
        return ended
