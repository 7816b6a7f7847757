"""The whole sensor as one block."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pmt
from gnuradio import gr

from specsense_blocks.arrays import Array, Samples
from specsense_blocks.config import SensorConfig
from specsense_blocks.emitters.monitor import LEARN_S, Monitor
from specsense_blocks.gr.guarded import Guard
from specsense_blocks.gr.messages import Ports, to_pmt
from specsense_blocks.gr.stream_blocks import feed
from specsense_blocks.gr.tags import TagReader
from specsense_blocks.outputs.fanout import Fanout
from specsense_blocks.outputs.publisher import Publisher
from specsense_blocks.recordings.options import ReadOptions
from specsense_blocks.records import Decision, Event, Record
from specsense_blocks.runtime.api import Sensor
from specsense_blocks.runtime.ends import Output
from specsense_blocks.runtime.feed import Feed
from specsense_blocks.settings import load
from specsense_blocks.sources.options import DEFAULT_SETTLE_S, LONGEST_BUFFER
from specsense_blocks.stream import SourceInfo
from specsense_blocks.units import parse_seconds


class _States(Output):
    """Each channel's latest state, and the decisions that changed one."""

    def __init__(self, on_records: Callable[[Sequence[Record]], None] | None) -> None:
        self._on_records = on_records
        self.states: dict[str, str] = {}
        self.changes: list[Decision] = []

    def write(self, records: Sequence[Record]) -> None:
        for record in records:
            if type(record) is Decision and self.states.get(record.channel) != record.state:
                self.states[record.channel] = record.state
                self.changes.append(record)
        if self._on_records:
            self._on_records([record for record in records if isinstance(record, Decision | Event)])


class SensorBlock(gr.sync_block):  # type: ignore[misc]
    """Options are those of `Sensor`; an empty string leaves the default.

    With `streams`, there are two outputs: the input again, with a `specsense` tag wherever a changed state
    became known, and a float that is 1 while every channel is known to be idle.
    """

    def __init__(
        self,
        publish: str = "",
        streams: bool = False,
        settle_s: float | None = None,
        on_records: Callable[[Sequence[Record]], None] | None = None,
        learn: str | float = "",
        gain_db: str | float = "",
        **options: Any,
    ) -> None:
        super().__init__(
            "specsense sensor", in_sig=[np.complex64], out_sig=[np.complex64, np.float32] if streams else None
        )
        config = SensorConfig.of(**{key: value for key, value in options.items() if value != ""})
        gain = load(ReadOptions, {"gain_db": gain_db} if gain_db != "" else {}).gain_db
        self.sensor, self.guard = Sensor(config, time_ns=time.time_ns() if config.live else None, gain_db=gain), Guard()
        self._states, self.outputs = _States(on_records), Fanout()
        self.outputs.add("states", self._states)
        self.outputs.add("messages", Ports(self, ("decisions", "events", "emitters", "alerts")))
        if publish:
            self.outputs.add(publish, Publisher(publish))
        if settle_s is None:  # a radio tags a retune when it is asked for, and its buffer still holds the old band
            settle_s = max(
                DEFAULT_SETTLE_S, (DEFAULT_SETTLE_S / 2 + LONGEST_BUFFER / self.sensor.plan.rate_hz) * config.live
            )
        self._monitor = Monitor(self.outputs, self.sensor.plan, LEARN_S if learn == "" else parse_seconds(learn))
        self._feed = Feed(self.sensor, self._monitor, settle_s)
        self._tags = TagReader(SourceInfo("", config.rate_hz, config.freq_hz))
        if streams:  # an output is never staler than one block
            self.set_max_noutput_items(self.sensor.plan.block)

    def set_pfa(self, pfa: float) -> None:
        self.sensor.pfa = pfa

    def work(self, input_items: list[Samples], output_items: list[Array]) -> int:
        return self.guard.run(lambda: self._sense(input_items[0], output_items))

    def stop(self) -> bool:
        self.guard.run(self._finish)
        self.outputs.close()
        return True

    def _finish(self) -> None:
        self._feed.close()
        self._monitor.finish()

    def _sense(self, chunk: Samples, outputs: list[Array]) -> int:
        if outputs:
            chunk = chunk[: len(outputs[0])]
            states = self._states.states
            outputs[0][: len(chunk)] = chunk
            outputs[1][: len(chunk)] = all(states.get(c.name) == "idle" for c in self.sensor.plan.channels)
            for decision in self._states.changes:
                self.add_item_tag(0, self.nitems_written(0), pmt.intern("specsense"), to_pmt(decision))
        self._states.changes.clear()
        feed(self, chunk, self._tags, self._feed)
        return len(chunk)
