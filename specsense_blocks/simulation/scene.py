"""A scene: transmitters that come and go, noise, and a receiver. Its samples stream; its truth is known."""

import heapq
from collections.abc import Iterator
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta
from numpy.random import Generator

from specsense_blocks.arrays import Samples
from specsense_blocks.settings import Settings
from specsense_blocks.simulation.faults import Decibels, Faults, Receiver
from specsense_blocks.simulation.propagation import Propagation, Signal, oscillator, propagate
from specsense_blocks.simulation.waveform import CHUNK, Reader, white_noise
from specsense_blocks.units import from_db

BLOCK = 1 << 16
Duration = Annotated[float, Meta(gt=0, le=1e8)]


class Emitter(Settings, frozen=True):
    signal: Signal
    snr_db: Decibels = 0.0
    snr_bandwidth_hz: Annotated[float, Meta(gt=0)] | None = None  # where the noise is counted; None is all
    offset_hz: float = 0.0
    propagation: Propagation = Propagation()
    start_s: Annotated[float, Meta(ge=0, le=1e8)] = 0.0
    on_s: Duration | None = None  # None stays on
    off_s: Duration | None = None  # None transmits once
    jitter: Annotated[float, Meta(ge=0, lt=1)] = 0.0  # on and off times vary by up to this share
    missed: Annotated[float, Meta(ge=0, le=1)] = 0.0  # the share of its bursts that never arrive
    stop_s: Duration | None = None  # no burst starts after this
    drift_hz: float = 0.0  # how far its bursts move from `offset_hz` over the whole scene
    hops: Annotated[int, Meta(ge=1, le=10_000)] = 1  # each burst takes one of so many channels, upwards
    hop_hz: Annotated[float, Meta(ge=0)] = 0.0  # their spacing


class Burst(NamedTuple):
    """One transmission. Frequencies are offsets from the scene's centre."""

    start: int
    stop: int
    lower_hz: float
    upper_hz: float
    label: str
    emitter: int


class Scene(Settings, frozen=True):
    rate_hz: Annotated[float, Meta(ge=1, le=1e10)] = 1e6
    freq_hz: float | None = None
    duration_s: Duration = 1.0
    noise_db: Decibels = -30.0  # dBFS
    noise_uncertainty_db: Annotated[float, Meta(ge=0, le=30)] = 0.0  # the level is drawn within this of noise_db
    noise_redraw_s: Duration | None = None  # how often; None is once
    seed: Annotated[int, Meta(ge=0)] = 0
    profile: str | None = None  # what a sensor should listen for
    emitters: tuple[Emitter, ...] = ()
    faults: Faults = Faults()

    def __post_init__(self) -> None:
        for emitter in self.emitters:
            lowest, highest = sorted((emitter.offset_hz, emitter.offset_hz + emitter.drift_hz))
            farthest = max(-lowest, highest + (emitter.hops - 1) * emitter.hop_hz)
            if farthest + self._bandwidth_hz(emitter) / 2 > 0.5001 * self.rate_hz:
                raise ValueError("an emitter lies outside the band: raise the rate or lower its offset")
            if min(emitter.on_s or 1e9, emitter.off_s or 1e9) * self.rate_hz < 16:
                raise ValueError("on and off times must be at least 16 samples")

    @property
    def sample_count(self) -> int:
        return round(self.duration_s * self.rate_hz)

    def bursts(self) -> Iterator[Burst]:
        """The truth, in order of start."""
        return heapq.merge(*(self._schedule(index) for index in range(len(self.emitters))))

    def blocks(self) -> Iterator[Samples]:
        """The received samples; the same on every call."""
        rng = np.random.default_rng([self.seed, 0])
        receiver = Receiver(self.faults, self.rate_hz, self.sample_count, rng)
        air = Reader(self._air(rng))
        receiver.receive(air.take(receiver.delay), 0)
        for start in range(0, self.sample_count, BLOCK):
            received = receiver.receive(air.take(min(BLOCK, self.sample_count - start)), start)
            yield received * np.float32(from_db(self.noise_db / 2))

    def samples(self) -> Samples:
        return np.concatenate(list(self.blocks()))

    def _bandwidth_hz(self, emitter: Emitter) -> float:
        return emitter.signal.occupied * (emitter.signal.native_rate_hz or self.rate_hz)

    def _schedule(self, index: int) -> Iterator[Burst]:
        emitter, total = self.emitters[index], self.sample_count
        rng = np.random.default_rng([self.seed, 1, index])
        half = self._bandwidth_hz(emitter) / 2
        luck = np.random.default_rng([self.seed, 4, index])

        def length(seconds: float | None) -> int:
            scale = 1 + emitter.jitter * rng.uniform(-1, 1)
            return total if seconds is None else max(1, round(seconds * scale * self.rate_hz))

        start = round(emitter.start_s * self.rate_hz)
        while start < min(total, (emitter.stop_s or self.duration_s) * self.rate_hz):
            stop = min(total, start + length(emitter.on_s))
            centre = (
                emitter.offset_hz + emitter.drift_hz * start / total + emitter.hop_hz * int(luck.integers(emitter.hops))
            )
            if luck.random() >= emitter.missed:
                yield Burst(start, stop, centre - half, centre + half, str(emitter.signal.__struct_config__.tag), index)
            start = stop + length(emitter.off_s)

    def _air(self, rng: Generator) -> Iterator[Samples]:
        """Unit noise plus every burst, without end."""
        pending = self.bursts()
        upcoming = next(pending, None)
        active: list[tuple[Burst, Reader]] = []
        levels = Reader(self._noise_amplitudes())
        for start in range(0, 1 << 62, BLOCK):
            block = white_noise(rng, BLOCK)
            if self.noise_uncertainty_db:
                block *= levels.take(BLOCK)
            while upcoming and upcoming.start < start + BLOCK:
                active.append((upcoming, Reader(self._transmit(upcoming))))
                upcoming = next(pending, None)
            for burst, reader in active:
                part = block[max(0, burst.start - start) : burst.stop - start]
                part += reader.take(len(part))
            active = [(burst, reader) for burst, reader in active if burst.stop > start + BLOCK]
            yield block

    def _noise_amplitudes(self) -> Iterator[Samples]:
        rng = np.random.default_rng([self.seed, 2])
        span = max(16, round((self.noise_redraw_s or 2 * self.duration_s) * self.rate_hz))
        while True:
            amplitude = from_db(rng.uniform(-0.5, 0.5) * self.noise_uncertainty_db)
            for done in range(0, span, BLOCK):
                yield np.full(min(BLOCK, span - done), amplitude, np.complex64)

    def _transmit(self, burst: Burst) -> Iterator[Samples]:
        emitter = self.emitters[burst.emitter]
        rng = np.random.default_rng([self.seed, 3, burst.emitter, burst.start])
        native_hz = emitter.signal.native_rate_hz or self.rate_hz
        piece = max(16, int(min(CHUNK, burst.stop - burst.start) * native_hz / self.rate_hz))
        chunks = _through_channel(emitter, rng, piece)
        if native_hz != self.rate_hz:
            chunks = resample(chunks, native_hz, self.rate_hz)
        noise_share = (emitter.snr_bandwidth_hz or self.rate_hz) / self.rate_hz
        amplitude = np.float32(np.sqrt(from_db(emitter.snr_db) * noise_share))
        done, offset_hz = 0, (burst.lower_hz + burst.upper_hz) / 2
        for chunk in chunks:
            if offset_hz and len(chunk):
                chunk = chunk * oscillator(offset_hz / self.rate_hz, done, len(chunk))
            done += len(chunk)
            yield amplitude * chunk


def _through_channel(emitter: Emitter, rng: Generator, piece: int) -> Iterator[Samples]:
    paths = emitter.propagation.draw(rng, 1)
    reader = Reader(emitter.signal.chunks(rng))
    reader.take(int(paths.delay[0]))
    history = np.zeros(emitter.propagation.taps - 1, np.complex64)
    for start in range(0, 1 << 62, piece):
        joined = np.concatenate([history, reader.take(piece)])
        history = joined[piece:]
        yield propagate(joined[None], paths, start)[0]


def resample(chunks: Iterator[Samples], from_hz: float, to_hz: float) -> Iterator[Samples]:
    import soxr

    stream = soxr.ResampleStream(from_hz, to_hz, num_channels=2)
    for chunk in chunks:
        pairs = np.ascontiguousarray(chunk).view(np.float32).reshape(-1, 2)
        yield np.ascontiguousarray(stream.resample_chunk(pairs)).view(np.complex64).ravel()
