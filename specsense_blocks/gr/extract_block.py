"""Each signal's own samples, as PDUs."""

import time
from typing import Any

import numpy as np
import pmt

from specsense_blocks.arrays import Array, Samples
from specsense_blocks.gr.messages import to_pmt
from specsense_blocks.gr.sensor_block import SensorBlock
from specsense_blocks.outputs.extraction import Extract, Extractor
from specsense_blocks.outputs.fanout import Problems
from specsense_blocks.records import Event
from specsense_blocks.units import parse_hz

MAX_PDU = 1 << 20  # samples; a longer signal comes in several
_SILENCE_S = 1.5  # longer than any radio takes to fill a buffer
_PORT = pmt.intern("pdus")


class ExtractBlock(SensorBlock):
    """A sensor with one more port. `least_rate` is the lowest rate to which it decimates."""

    def __init__(self, least_rate: str | float = 1, **options: Any) -> None:
        super().__init__(**options)
        self.message_port_register_out(_PORT)
        problems = Problems(lambda message: self.logger.warn(message))
        self._extractor = Extractor(
            lambda extract: _Pdus(self, extract), parse_hz(least_rate or 1), self.sensor.config.live, problems
        )
        self.outputs.add("extracts", self._extractor)
        self._fed_at = time.monotonic()

    def work(self, input_items: list[Samples], output_items: list[Array]) -> int:
        """A block learns that its stream has ended only once its messages can no longer be delivered.

        So it leaves one sample unread, which keeps it running, and takes a long silence for the end.
        """
        if len(chunk := input_items[0]) > 1:
            count = super().work([chunk[:-1]], output_items)
        elif time.monotonic() - self._fed_at < _SILENCE_S:
            time.sleep(0.002)
            return 0
        else:
            count = min(super().work(input_items, output_items), self.guard.run(self._drain) or 1)
        self._fed_at = time.monotonic()
        return count

    def _drain(self) -> None:
        self._finish()
        self._extractor.drain()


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
