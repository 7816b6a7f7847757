"""Labelled features from simulation: a random signal, a cheap transmitter, a channel, and a random receiver."""

import functools
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import msgspec
import numpy as np
import soxr
from numpy.random import Generator
from scipy.signal import lfilter

from specsense_blocks.arrays import Floats, Indices, Samples
from specsense_blocks.kinds.baseband import LONGEST, SHORTEST, Band, band_of, cut_out
from specsense_blocks.kinds.features import examine
from specsense_blocks.kinds.model import KINDS, OTHER
from specsense_blocks.simulation.faults import Faults, Receiver
from specsense_blocks.simulation.propagation import oscillator
from specsense_blocks.simulation.random_scenes import random_receiver
from specsense_blocks.simulation.waveform import Reader, white_noise
from specsense_blocks.units import from_db
from specsense_training.kinds.signals import random_signal, spread

CLASSES = (*KINDS, OTHER)
# Kinds with many forms get more of the examples.
_SHARES = np.array([2, 2, 3, 7, 8, 3, 2, 2, 2, 1.5, 1.5])
_SNR_DB = (-1, 38)  # while the signal is on, in the width of its cut
_DRAWN = 1 << 15  # samples of each signal,
_USES = 4  # and the examples that are made of them
BATCH = 500


def simulate(seed: int, examples: int) -> Iterator[tuple[Floats, Indices]]:
    """Batches of features and of indices into CLASSES, made on every core."""
    seeds = [(seed, number) for number in range(-(-examples // BATCH))]
    yield _batch(seeds[0])  # this compiles the kernels once for all
    if seeds[1:]:
        with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
            yield from pool.map(_batch, seeds[1:])


def _batch(seed: tuple[int, int]) -> tuple[Floats, Indices]:
    rng = np.random.default_rng(seed)
    labels = rng.choice(len(CLASSES), BATCH // _USES, p=_SHARES / _SHARES.sum())
    rows = []
    for label in labels:
        kind = CLASSES[label]
        signal, width, shortest = _mixture(rng) if kind == OTHER else _signal(rng, kind)
        rows += [_example(rng, kind, signal, width, shortest) for _ in range(_USES)]
    return np.array(rows), labels.repeat(_USES)


def _signal(rng: Generator, kind: str) -> tuple[Samples, float, float]:
    """Also the width that the sensor would cut, and the fewest samples that show the kind."""
    waveform, shortest = random_signal(rng, kind)
    signal = Reader(waveform.chunks(rng)).take(_DRAWN)
    spectrum = np.fft.fftshift((np.abs(np.fft.fft(signal.reshape(-1, 256) * np.hanning(256))) ** 2).sum(axis=0))
    width = band_of(spectrum, -0.5, 1 / 256).width
    return signal, {"carrier": 0.2, "am": 0.3}.get(kind, min(width, 1.25)), shortest


def _mixture(rng: Generator) -> tuple[Samples, float, float]:
    """Two signals that the search has taken for one."""
    (one, width, shortest), (other, _, longer) = (_signal(rng, kind) for kind in rng.choice(KINDS[2:8], 2, False))
    apart = oscillator(rng.uniform(-0.3, 0.3) * width, 0, _DRAWN) * np.float32(spread(rng, 0.6, 1.6))
    return one + other * apart, width * 1.3, max(shortest, longer)


def _example(rng: Generator, kind: str, signal: Samples, width: float, shortest: float) -> Floats:
    # The search loses a weak signal's skirts, and cannot resolve a narrow one.
    narrowest = 0.4 if kind in ("ook", "pulse") else 0.7
    cut = width * (spread(rng, narrowest, 1.5) if rng.random() < 0.7 else spread(rng, 1.5, 12))
    longest = min(LONGEST / cut, _DRAWN)
    least = min(max(shortest, SHORTEST / cut / (4 if kind == "carrier" else 1)), longest)
    count = round(longest if rng.random() < 0.4 else spread(rng, least, longest))
    first = rng.integers(_DRAWN - count + 1) * (rng.random() < 0.6)
    burst, faster = signal[first : first + count], max(cut / rng.uniform(0.3, 0.9), 1)
    if faster > 1:
        pairs = soxr.resample(np.pad(burst, 8).view(np.float32).reshape(-1, 2), 1, faster, "LQ")
        burst, cut, width = np.ascontiguousarray(pairs).view(np.complex64).ravel(), cut / faster, width / faster
    burst = _propagated(rng, _transmitted(rng, kind, burst, width, cut), width)
    before, after = (round(spread(rng, 1, max(len(burst) * cut / 3, 8)) / cut) for _ in range(2))
    powers = np.abs(burst) ** 2
    on = (powers @ powers + 1e-20) / (powers.sum() + 1e-10)
    centre = rng.uniform(-1, 1) * max(0.45 - cut / 2, 0)
    amplitude = np.sqrt(from_db(rng.uniform(*_SNR_DB)) * cut / on)
    receiver = Receiver(faults := _faults(int(rng.integers(1000))), 1e6, len(burst) + before + after, rng)
    air = white_noise(rng, before + len(burst) + after + receiver.delay)
    air[before : before + len(burst)] += np.float32(amplitude) * burst * oscillator(centre, 0, len(burst))
    samples = receiver.receive(air, 0)[receiver.delay :][: round(LONGEST / cut)]
    density = from_db(float(faults.response_db(np.array(centre))) + rng.normal(0, 1))
    return examine(cut_out([samples], Band(centre + rng.normal(0, 0.04) * cut, cut), density, 1e6)).features


def _transmitted(rng: Generator, kind: str, burst: Samples, width: float, cut: float) -> Samples:
    """A cheap oscillator drifts as it warms, and is pulled by its own keying. A cheap switch leaks."""
    count, keyed = len(burst), kind in ("ook", "pulse")
    if kind in ("fsk", "psk", "ook") and rng.random() < 0.2:  # the carrier comes on before the data
        lead = round(count * rng.uniform(0, 0.3))
        tone = oscillator(rng.uniform(-0.3, 0.3) * width * (kind == "fsk"), 0, lead + 1)[:lead]
        burst = np.concatenate([tone * np.abs(burst).max(), burst[: count - lead]])
    amplitudes, time = np.abs(burst) / (np.abs(burst).max() + 1e-10), np.arange(count) / count
    most = {"ook": 0.3, "carrier": 0.03}.get(kind, 0.15) * min(width, cut)
    frequency = rng.choice([-1, 1]) * spread(rng, most / 100, most) * np.exp(-time / spread(rng, 0.02, 3))
    if keyed and rng.random() < 0.5:
        keep = np.exp(-width / spread(rng, 0.3, 10))
        pull = amplitudes - lfilter([1 - keep], [1, -keep], amplitudes)
        frequency = frequency + rng.choice([-1, 1]) * spread(rng, 0.03, 0.6) * cut * pull
    turns = np.cumsum(frequency - frequency.mean())
    if keyed and rng.random() < 0.5:  # the oscillator starts afresh for each pulse
        turns += rng.random(count)[np.cumsum(np.diff(amplitudes > 0.1, prepend=False) & (amplitudes > 0.1)) % count]
    elif kind == "ook" and rng.random() < 0.4:
        burst = burst + np.float32(spread(rng, 0.02, 0.25)) * np.abs(burst).max()
    if keyed and rng.random() < 0.4:  # and takes time to build up
        keep = np.exp(-width / spread(rng, 0.1, 1))
        burst = lfilter([1 - keep], [1, -keep], burst)
    sent: Samples = (burst * np.exp(2j * np.pi * turns)).astype(np.complex64)
    return sent


def _propagated(rng: Generator, burst: Samples, width: float) -> Samples:
    """An echo, and fading."""
    if rng.random() < 0.4:
        delay = max(round(spread(rng, 0.1, 1.5) / width), 1)
        burst = burst + np.complex64(rng.uniform(0, 0.5) * np.exp(2j * np.pi * rng.random())) * np.roll(burst, delay)
    if rng.random() < 0.5:
        knots = from_db(rng.uniform(0, 3) / 2) ** rng.standard_normal(rng.integers(2, 6))
        gains = np.interp(np.arange(len(burst)), np.linspace(0, len(burst), len(knots)), knots)
        burst = burst * gains.astype(np.float32)
    return burst


@functools.cache
def _faults(seed: int) -> Faults:
    """Less those that the sensor's front end takes out, or that would hide the signal altogether."""
    removed = {"dc_i": 0.0, "dc_q": 0.0, "dc_drift": 0.0, "transient_db": 0.0, "impulses_hz": 0.0}
    return msgspec.structs.replace(random_receiver(seed), bandwidth_hz=None, **removed)
