"""What happens between a transmitter and the antenna: multipath, offset, delay and phase."""

from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta
from numpy.random import Generator

from specsense_blocks.arrays import Floats, Indices, Samples
from specsense_blocks.settings import Settings
from specsense_blocks.simulation.analogue import Am, Fm, Noise, Tone
from specsense_blocks.simulation.narrowband import Fsk, Ook, Qpsk
from specsense_blocks.simulation.ofdm import Ofdm
from specsense_blocks.simulation.pulsed import Chirp, Pwm, Radar
from specsense_blocks.simulation.standards import Dab, Dvbt, Lte, Wifi
from specsense_blocks.simulation.waveform import white_noise

Signal = Ofdm | Qpsk | Am | Fm | Fsk | Ook | Pwm | Chirp | Radar | Tone | Noise | Wifi | Lte | Dvbt | Dab


class Paths(NamedTuple):
    """Independent draws of a channel, one a row."""

    taps: Samples  # (rows, taps)
    offset: Floats  # cycles a sample
    delay: Indices


class Propagation(Settings, frozen=True):
    """The ranges that each burst's or example's channel is drawn from, in the signal's own samples."""

    taps: Annotated[int, Meta(ge=1, le=256)] = 1  # equal-power Rayleigh taps
    fading: bool = False  # let the taps' total power vary, so that the SNR is only an average
    offset: Annotated[float, Meta(ge=-0.5, le=0.5)] = 0.0  # carrier offset, in cycles a sample
    max_offset: Annotated[float, Meta(ge=0, le=0.5)] = 0.0  # a uniform spread around it
    delay: Annotated[int, Meta(ge=0, le=1 << 20)] = 0
    max_delay: Annotated[int, Meta(ge=0, le=1 << 20)] = 0  # a uniform spread above it
    phase_deg: float | None = None  # None is random

    def draw(self, rng: Generator, rows: int) -> Paths:
        taps = white_noise(rng, rows, self.taps) / np.float32(np.sqrt(self.taps))
        if not self.fading:
            taps /= np.linalg.norm(taps, axis=1, keepdims=True)
        if self.phase_deg is not None:
            taps *= np.exp(1j * (np.radians(self.phase_deg) - np.angle(taps[:, :1])))
        offset = self.offset + rng.uniform(-self.max_offset, self.max_offset, rows)
        return Paths(taps, offset, self.delay + rng.integers(self.max_delay + 1, size=rows))


def oscillator(cycles_per_sample: Floats | float, start: int, count: int) -> Samples:
    """exp(2j pi f n) for n from `start`, with one row for each frequency given."""
    # The outer product of a coarse and a fine ramp needs few exponentials.
    step = 1 + int(np.sqrt(count))
    angle = 2j * np.pi * np.asarray(cycles_per_sample)[..., None]
    coarse = np.exp(angle * np.arange(start, start + count, step)).astype(np.complex64)
    fine = np.exp(angle * np.arange(step)).astype(np.complex64)
    ramp: Samples = (coarse[..., None] * fine[..., None, :]).reshape(*angle.shape[:-1], -1)[..., :count]
    return ramp


def propagate(signal: Samples, paths: Paths, start: int = 0) -> Samples:
    """Pass (rows, n + taps - 1) samples through each row's taps and offset, giving (rows, n)."""
    extra = paths.taps.shape[1] - 1
    count = signal.shape[1] - extra
    received = signal[:, extra:] * paths.taps[:, :1]
    for lag in range(1, extra + 1):
        received += signal[:, extra - lag : extra - lag + count] * paths.taps[:, lag, None]
    if paths.offset.any():
        received *= oscillator(paths.offset, start, count)
    return received
