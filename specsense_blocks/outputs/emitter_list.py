"""A file with one line for each emitter. A live run writes it afresh every so often."""

import time
from collections.abc import Sequence

import msgspec

from specsense_blocks.outputs.destinations import is_stream, writing
from specsense_blocks.outputs.lines import Lines, Policy
from specsense_blocks.records import Emitter, Record, by_frequency

_REWRITE_S = 10.0


class EmitterList(Lines):
    def __init__(self, name: str, policy: Policy, known: list[Emitter]) -> None:
        self._name, self._rewritten = name, policy.live and not is_stream(name)
        super().__init__(name, policy._replace(append=False, quota_bytes=None))
        self._emitters = {emitter.id: emitter for emitter in known}
        self._changed, self._written_at = True, -_REWRITE_S

    def write(self, records: Sequence[Record]) -> None:
        super().write(records)
        for emitter in [record for record in records if type(record) is Emitter]:
            self._emitters[emitter.id], self._changed = emitter, True
            if emitter.gone:
                del self._emitters[emitter.id]
        if self._changed and self._emitters and time.monotonic() - self._written_at > _REWRITE_S:
            self._rewrite()

    def close(self) -> None:
        try:
            self._rewrite() if self._rewritten else self.file.write(self._lines())
        finally:
            super().close()

    def _rewrite(self) -> None:
        if self._rewritten and not self._unproven:
            self._changed, self._written_at = False, time.monotonic()
            with writing(self._name) as draft:
                draft.write_bytes(self._lines())

    def _lines(self) -> bytes:
        return msgspec.json.Encoder().encode_lines(by_frequency(self._emitters.values()))
