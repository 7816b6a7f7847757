"""Each signal's own samples, as PDUs."""

from typing import Any

import numpy as np
import pmt

from specsense_blocks.arrays import Samples
from specsense_blocks.gr.messages import to_pmt
from specsense_blocks.gr.sensor_block import SensorBlock
from specsense_blocks.outputs.extraction import Extract, Extractor
from specsense_blocks.outputs.fanout import Problems
from specsense_blocks.records import Event
from specsense_blocks.units import parse_hz

MAX_PDU = 1 << 20  # samples; a longer signal comes in several
_PORT = pmt.intern("pdus")


class ExtractBlock(SensorBlock):
    """A sensor with one more port. `least_rate` is the lowest rate to which it decimates."""

    def __init__(self, least_rate: str | float = 1, **options: Any) -> None:
        super().__init__(**options)
        self.message_port_register_out(_PORT)
        problems = Problems(lambda message: self.logger.warn(message))
        extractor = Extractor(
            lambda extract: _Pdus(self, extract), parse_hz(least_rate or 1), self.sensor.config.live, problems
        )
        self.outputs.add("extracts", extractor)


class _Pdus:
    def __init__(self, block: Any, extract: Extract) -> None:
        self._block, self._extract, self._offset = block, extract, 0
        self._held: Samples = np.empty(0, np.complex64)

    def write(self, samples: Samples) -> None:
        self._held = np.concatenate([self._held, samples])
        while len(self._held) > MAX_PDU:
            self._post(self._extract.event, last=False)

    def close(self, event: Event) -> None:
        self._post(event, last=True)

    def _post(self, event: Event, last: bool) -> None:
        samples, self._held = self._held[:MAX_PDU], self._held[MAX_PDU:]
        facts = {
            "rx_rate": self._extract.rate_hz,
            "rx_freq": float(self._extract.freq_hz),
            "offset": self._offset,
            "last": last,
        }
        self._offset += len(samples)
        self._block.message_port_pub(_PORT, pmt.cons(to_pmt(event, facts), pmt.init_c32vector(len(samples), samples)))
