"""Labelled examples for training and evaluation: unit noise, with or without a signal."""

from typing import Annotated, Literal, Protocol

import numpy as np
from msgspec import Meta
from numpy.random import Generator

from specsense_blocks.arrays import Floats, Samples
from specsense_blocks.dsp.framing import cut
from specsense_blocks.settings import Settings
from specsense_blocks.simulation.propagation import Propagation, Signal, propagate
from specsense_blocks.simulation.scene import resample
from specsense_blocks.simulation.waveform import Reader, white_noise


class Source(Settings, frozen=True):
    signal: Signal
    propagation: Propagation = Propagation()
    rate_hz: Annotated[float, Meta(gt=0)] | None = None  # the receiver's, where it is not the signal's own
    # Rows start at multiples of this many samples, and are then delayed. 1 gives random timing.
    align: Annotated[int, Meta(ge=1)] = 1


class Data(Settings, frozen=True):
    """Simulated examples. Each batch comes from one of the sources."""

    sources: tuple[Source, ...] = ()
    snr_db: tuple[float, float] = (0.0, 0.0)  # drawn uniformly between these
    noise_uncertainty_db: Annotated[float, Meta(ge=0, le=30)] = 0.0
    # A second carrier right beside the first: the MLP paper's scenarios A, B and C, or all three.
    neighbour: Literal["none", "together", "independent", "mixed"] = "none"
    # Whether the signal is on before the window independently of whether it is on inside it.
    transitions: bool = False


class Examples(Protocol):
    def draw(self, rng: Generator, rows: int, length: int, margin: int, busy: bool) -> Samples:
        """An array of shape (rows, margin + length + margin)."""


class SimulatedExamples:
    def __init__(self, data: Data) -> None:
        self.data = data

    def draw(self, rng: Generator, rows: int, length: int, margin: int, busy: bool) -> Samples:
        data = self.data
        batch = white_noise(rng, rows, length + 2 * margin)
        if data.noise_uncertainty_db:
            batch *= amplitudes(rng, rows, (-data.noise_uncertainty_db, data.noise_uncertainty_db))
        if busy or (data.transitions and margin):
            source = data.sources[rng.integers(len(data.sources))]
            signal = self._carriers(rng, source, rows, batch.shape[1], margin) * amplitudes(rng, rows, data.snr_db)
            if data.transitions:
                signal[:, :margin] *= rng.random((rows, 1)) < 0.5
                signal[:, margin:] *= busy
            batch += signal
        return batch

    def _carriers(self, rng: Generator, source: Source, rows: int, width: int, margin: int) -> Samples:
        paths = source.propagation.draw(rng, rows)
        span = width + source.propagation.taps - 1
        wanted = propagate(_rows_of(rng, source, span, paths.delay - margin), paths, -margin)
        if self.data.neighbour == "none":
            return wanted
        # The neighbour sits on the side that the offset brings into the channel.
        beside = Propagation(taps=source.propagation.taps, max_delay=source.align - 1).draw(rng, rows)
        beside = beside._replace(offset=paths.offset - np.copysign(source.signal.occupied, paths.offset))
        neighbour = propagate(_rows_of(rng, source, span, beside.delay), beside)
        # Which of (wanted, neighbour) are on, given that the channel counts as busy.
        cases = {"together": [(1, 1)] * 3, "independent": [(1, 0), (0, 1), (1, 1)]}
        cases["mixed"] = [(1, 0)] * 3 + cases["together"] + cases["independent"]
        on = rng.choice(np.array(cases[self.data.neighbour], np.float32), rows)
        both: Samples = wanted * on[:, :1] + neighbour * on[:, 1:]
        return both


def _rows_of(rng: Generator, source: Source, length: int, delays: np.typing.NDArray[np.int64]) -> Samples:
    """Stretches of one run of the signal. They overlap, which saves time, but each gets its own noise."""
    chunks = source.signal.chunks(rng)
    if source.rate_hz and source.signal.native_rate_hz not in (None, source.rate_hz):
        chunks = resample(chunks, source.signal.native_rate_hz or 0, source.rate_hz)
    slots = 1 + max(len(delays) * length // 4, 1 << 18) // source.align
    starts = source.align * (rng.integers(slots, size=len(delays)) - min(delays.min(), 0) // source.align) + delays
    return cut(Reader(chunks).take(int(starts.max()) + length), starts, length)


def amplitudes(rng: Generator, rows: int, range_db: tuple[float, float]) -> Floats:
    """A column of amplitudes whose levels are uniform in decibels."""
    return (10 ** (rng.uniform(*range_db, (rows, 1)) / 20)).astype(np.float32)
