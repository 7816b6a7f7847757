"""Publishes the decisions and events that arrive as messages."""

from typing import Any

import pmt
from gnuradio import gr

from specsense_blocks.gr.guarded import Guard
from specsense_blocks.gr.messages import from_pmt
from specsense_blocks.outputs.publisher import Publisher


class PublisherBlock(gr.basic_block):  # type: ignore[misc]
    def __init__(self, endpoint: str = "tcp://127.0.0.1:5555", sensor: str = "") -> None:
        super().__init__("specsense publisher", in_sig=None, out_sig=None)
        self.publisher, self.guard = Publisher(endpoint, sensor), Guard()
        self.message_port_register_in(pmt.intern("records"))
        self.set_msg_handler(pmt.intern("records"), self.handle)

    def handle(self, message: Any) -> None:
        self.guard.run(lambda: self.publisher.write([from_pmt(message)]))

    def stop(self) -> bool:
        self.publisher.close()
        return True
