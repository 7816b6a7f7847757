"""A cell's trials, and the bounds on what any detector could make of them."""

import functools
import os
from collections.abc import Iterator
from pathlib import Path

import msgspec
import numpy as np
from scipy import special

from specsense_blocks.arrays import Samples
from specsense_blocks.recordings.opening import open_recording
from specsense_blocks.simulation.faults import Receiver
from specsense_blocks.simulation.propagation import Propagation
from specsense_blocks.simulation.waveform import unit_power
from specsense_blocks.units import from_db
from specsense_training.evaluation.experiment import Case, Recorded, Stimulus
from specsense_training.evaluation.rates import detection_rate
from specsense_training.examples import SimulatedExamples

_SAMPLES_AT_ONCE = 1 << 20
_SEED = 7000  # apart from every stream that training uses


def recording_path(recording: Recorded) -> Path:
    return Path(recording.file.replace("{recordings}", os.environ.get("SPECSENSE_RECORDINGS", "recordings")))


@functools.lru_cache(maxsize=1)
def _recorded(recording: Recorded) -> Samples:
    with open_recording(recording_path(recording), recording.format) as stream:
        samples = stream.read(1 << 24)
    return unit_power(samples - samples.mean())


def trials(stimulus: Stimulus, busy: bool) -> Iterator[Samples]:
    """Batches of rows; the same on every call."""
    rng, examples = np.random.default_rng([_SEED, busy]), SimulatedExamples(stimulus.data)
    width = stimulus.interval + 2 * stimulus.margin
    receiver = Receiver(stimulus.faults, stimulus.rate_hz, stimulus.trials * width, rng)
    step = min(5000, 1 + _SAMPLES_AT_ONCE // width)
    for done in range(0, stimulus.trials, step):
        rows = min(step, stimulus.trials - done)
        batch = examples.draw(rng, rows, stimulus.interval, stimulus.margin, busy and not stimulus.recording)
        if busy and stimulus.recording:
            signal = _recorded(stimulus.recording)
            at = rng.integers(len(signal), size=(rows, 1)) + np.arange(width)
            batch += np.float32(from_db(stimulus.snr_db / 2)) * signal.take(at, mode="wrap")
        yield receiver.receive(batch.ravel(), done * width).reshape(batch.shape)


def best_detection_rate(case: Case, pfa: float) -> float | None:
    """Both bounds are told the channel, the timing and the noise level."""
    stimulus = case.stimulus
    if case.bound == "matched-filter":
        clean = msgspec.structs.replace(stimulus, snr_db=60.0, margin=0, transitions=False, trials=1000)
        energy = np.mean(np.abs(next(trials(clean, True))) ** 2) * stimulus.interval * from_db(stimulus.snr_db - 60)
        return float(special.ndtr(np.sqrt(2 * energy) + special.ndtri(pfa)))
    told = {"propagation": Propagation(phase_deg=0), "noise_uncertainty_db": 0.0, "transitions": False, "margin": 0}
    return case.bound and _quadratic(
        msgspec.structs.replace(stimulus, **told, trials=5 * min(stimulus.trials, 20_000)), pfa
    )


@functools.cache
def _quadratic(stimulus: Stimulus, pfa: float) -> float:
    """The likelihood ratio for a Gaussian signal with the payload's covariance, I and Q apart."""
    clean = msgspec.structs.replace(stimulus, snr_db=60.0)
    parts = (batch.view(np.float32) for batch in trials(clean, True))
    covariance = sum((part.T @ part).astype(float) for part in parts) * from_db(stimulus.snr_db - 60) / stimulus.trials
    powers, directions = np.linalg.eigh(covariance)
    weights = (directions * np.sqrt(np.maximum(powers, 0) / (powers + 0.5))).astype(np.float32)
    busy, idle = (
        np.concatenate([-np.sum((b.view(np.float32) @ weights) ** 2, axis=1) for b in trials(stimulus, on)])
        for on in (True, False)
    )
    return detection_rate(busy, idle, pfa)[0]
