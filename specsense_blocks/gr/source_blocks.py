"""Recordings and simulated scenes as source blocks."""

import msgspec
import numpy as np
from gnuradio import gr

from specsense_blocks.arrays import Array
from specsense_blocks.config import SensorConfig
from specsense_blocks.errors import InputError
from specsense_blocks.gr.guarded import DONE, Guard
from specsense_blocks.gr.stream_blocks import StreamSource
from specsense_blocks.simulation.catalogue import open_scene
from specsense_blocks.simulation.waveform import Reader
from specsense_blocks.sources.opening import open_stream
from specsense_blocks.sources.options import SourceOptions


class RecordingSource(StreamSource):
    """Anything that `specsense sense` can open. `rate` is the flowgraph's, and the file must agree."""

    def __init__(self, path: str, rate: float, format: str = "", loop: bool = False) -> None:
        stream = open_stream(path, SensorConfig.of(format=format or None), SourceOptions(loop=loop))
        if abs((stream.about.rate_hz or rate) / rate - 1) > 1e-3:
            raise InputError(
                f"{path} was recorded at {stream.about.rate_hz:g} samples a second: set the sample rate to that"
            )
        super().__init__(stream)


class SceneSource(gr.sync_block):  # type: ignore[misc]
    """The second output is the truth: 1 while anything transmits. Changing the signal starts the scene afresh."""

    def __init__(
        self, scene: str, rate: float, snr_db: float | None = None, offset_hz: float = 0.0, duration_s: float = 1e7
    ) -> None:
        super().__init__("specsense scene", in_sig=None, out_sig=[np.complex64, np.float32])
        self._scene = msgspec.structs.replace(open_scene(scene), rate_hz=rate, duration_s=duration_s)
        self._wanted, self.guard = (snr_db, offset_hz), Guard()
        self._begin()

    def set_snr_db(self, snr_db: float) -> None:
        self._wanted = snr_db, self._wanted[1]

    def set_offset_hz(self, offset_hz: float) -> None:
        self._wanted = self._wanted[0], offset_hz

    def work(self, input_items: object, output_items: list[Array]) -> int:
        return self.guard.run(lambda: self._produce(*output_items))

    def _begin(self) -> None:
        replace = msgspec.structs.replace
        self._playing = snr_db, offset_hz = self._wanted
        emitters = (
            replace(
                e,
                snr_db=e.snr_db if snr_db is None else snr_db,
                propagation=replace(e.propagation, offset=offset_hz / (e.signal.native_rate_hz or self._scene.rate_hz)),
            )
            for e in self._scene.emitters
        )
        scene = self._scene = replace(self._scene, emitters=tuple(emitters), seed=self._scene.seed + 1)
        self._samples, self._bursts, self._position = Reader(scene.blocks()), scene.bursts(), 0
        self._upcoming, self._busy_until = next(self._bursts, None), 0

    def _produce(self, samples: Array, truth: Array) -> int:
        if self._wanted != self._playing:
            self._begin()
        first, count = self._position, min(len(samples), self._scene.sample_count - self._position)
        samples[:count], truth[:] = self._samples.take(count), 0
        truth[: max(0, self._busy_until - first)] = 1
        while self._upcoming and self._upcoming.start < first + count:
            truth[self._upcoming.start - first : self._upcoming.stop - first] = 1
            self._busy_until, self._upcoming = max(self._busy_until, self._upcoming.stop), next(self._bursts, None)
        self._position += count
        return count or DONE
