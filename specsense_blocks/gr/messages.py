"""Records as PMT dictionaries, on a block's message ports and on ZMQ."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
import pmt
import zmq

from specsense_blocks.outputs.publisher import bind
from specsense_blocks.records import RECORD_TYPES, Record, parse_time_ns, timestamps
from specsense_blocks.runtime.ends import Output


def to_pmt(record: Record, more: dict[str, Any] | None = None) -> Any:
    """PMT keeps every string for ever, so times go as `time_ns`, and problems, limits and messages not at all.

    Flags are one string, separated by commas: an empty PMT tuple cannot be deserialised.
    """
    fields = msgspec.to_builtins(record)
    time = fields.pop("time", None)
    for table in filter(None, (fields, fields.get("emitter"))):
        for key in ("problems", "limits", "message", "first_seen", "last_seen"):
            table.pop(key, None)
    if "flags" in fields:
        fields["flags"] = ",".join(fields["flags"])
    return pmt.to_pmt(fields | {"topic": record.topic, "time_ns": time and parse_time_ns(time)} | (more or {}))


def from_pmt(message: Any) -> Record:
    fields = pmt.to_python(message)
    if "flags" in fields:
        fields["flags"] = tuple(filter(None, fields["flags"].split(",")))
    if "detectors" in fields:  # an empty dictionary and None are the same PMT
        fields["detectors"] = fields["detectors"] or {}
    time_ns = fields.pop("time_ns")
    fields["time"] = None if time_ns is None else timestamps(np.array([time_ns]))[0]
    record: Record = msgspec.convert(fields, RECORD_TYPES[fields.pop("topic")])
    return record


class Ports(Output):
    """Registers a port for each kind of record on a block, and posts to whichever are connected."""

    def __init__(self, block: Any, names: Sequence[str] = ("decisions", "events")) -> None:
        self._block, self._ports = block, {name.removesuffix("s"): pmt.intern(name) for name in names}
        for port in self._ports.values():
            block.message_port_register_out(port)

    def write(self, records: Sequence[Record]) -> None:
        for topic, port in self._ports.items():
            if not pmt.is_null(self._block.message_subscribers(port)):
                for record in records:
                    if record.topic == topic:
                        self._block.message_port_pub(port, to_pmt(record))


class PmtPublisher(Output):
    """One record a message and no topic frame, which is what the stock ZMQ SUB Message Source reads."""

    def __init__(self, endpoint: str) -> None:
        self._socket = bind(zmq.XPUB, endpoint)
        self._wanted = False

    def write(self, records: Sequence[Record]) -> None:
        while self._socket.poll(0):
            self._wanted = self._socket.recv()[:1] == b"\x01"
        for record in records if self._wanted else ():
            self._socket.send(pmt.serialize_str(to_pmt(record)))

    def close(self) -> None:
        self._socket.context.destroy(linger=200)
