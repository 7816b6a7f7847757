"""Plain cyclic-prefix OFDM, as in the OFDM paper."""

from collections.abc import Iterator
from typing import Annotated

import numpy as np
from msgspec import Meta
from numpy.random import Generator

from specsense_blocks.arrays import Samples
from specsense_blocks.dsp.ofdm import around_dc, modulate
from specsense_blocks.simulation.waveform import CHUNK, Modulation, Waveform, symbols


class Ofdm(Waveform, frozen=True, tag="ofdm"):
    fft_len: Annotated[int, Meta(ge=4, le=32768)] = 64
    cp_len: Annotated[int, Meta(ge=0, le=8192)] = 8
    carriers: Annotated[int, Meta(ge=1)] | None = None  # None fills the band
    modulation: Modulation = "bpsk"
    rate_hz: Annotated[float, Meta(gt=0)] | None = None
    # Above zero, the same symbols repeat for ever, like a beacon: the "known waveform" regime.
    known_symbols: Annotated[int, Meta(ge=0, le=1024)] = 0

    def __post_init__(self) -> None:
        if self.cp_len > self.fft_len or (self.carriers or 0) >= self.fft_len:
            raise ValueError("cp_len and carriers must be below fft_len")

    @property
    def native_rate_hz(self) -> float | None:
        return self.rate_hz

    @property
    def occupied(self) -> float:
        return (self.carriers + 1) / self.fft_len if self.carriers else 1.0

    def chunks(self, rng: Generator) -> Iterator[Samples]:
        carriers = around_dc(self.carriers) if self.carriers else np.arange(self.fft_len)
        count = 1 + CHUNK // self.fft_len
        if self.known_symbols:
            grid = symbols(np.random.default_rng(0), self.modulation, self.known_symbols, len(carriers))
            beacon = modulate(grid, carriers, self.fft_len, self.cp_len).ravel()
            beacon /= np.sqrt(np.mean(np.abs(beacon) ** 2))
            while True:
                yield np.tile(beacon, 1 + count // self.known_symbols)
        while True:
            grid = symbols(rng, self.modulation, count, len(carriers))
            yield modulate(grid, carriers, self.fft_len, self.cp_len).ravel()
