"""Measures the detection limit, by planting bursts in copies of some samples and sensing those."""

from typing import Any, NamedTuple

import msgspec
import numpy as np
from scipy import optimize, special

from specsense_blocks.arrays import Floats, Samples
from specsense_blocks.config import SensorConfig
from specsense_blocks.detectors.limits import CAUGHT
from specsense_blocks.records import LIMIT_LENGTHS, Decision
from specsense_blocks.runtime.api import Sensor
from specsense_blocks.simulation.waveform import white_noise
from specsense_blocks.totals import Totals
from specsense_blocks.units import from_db

BURSTS = 300  # of each length, which measures a limit to about 0.2 dB
_APART = 50  # intervals, so that the bursts do not change the noise model
_MAX_COPIES = 300  # for each length
_SPREAD_DB = 1.5  # of the bursts' levels about the limit as last estimated


class Proof(NamedTuple):
    """For one channel. The lists have a value for each length of burst, and SNRs are over `noise_dbfs`."""

    like: Decision
    noise_dbfs: float
    stated_snr_db: list[float]
    measured_snr_db: list[float]
    bursts: int  # of each length


def prove_limit(samples: Samples, config: SensorConfig, **keywords: Any) -> Proof | None:
    """In the channel that is idle most. None if there is too little idle time, or if no limit is stated.

    Each burst is Gaussian noise that fills the channel, shaped by the receiver's passband as one from the antenna is.
    `keywords` are those of `Sensor`.
    """
    config = msgspec.structs.replace(config, events=False, live=False)

    def hear(copy: Samples) -> tuple[Sensor, list[Decision]]:
        sensor = Sensor(config, **keywords)
        return sensor, [record for record in sensor.process(copy) + sensor.flush() if type(record) is Decision]

    sensor, decisions = hear(samples)
    plan, rng = sensor.plan, np.random.default_rng(0)
    count = len(plan.channels)
    idle = np.array([decision.state == "idle" for decision in decisions], bool).reshape(-1, count)
    channel = min(range(count), key=lambda n: (-round(idle[:, n].mean(), 1), abs(n - 0.7 * count))) if idle.size else 0
    places = 1 + np.flatnonzero(idle[1:-2, channel] & idle[2:-1, channel])  # a burst may reach into the next interval
    if not len(places) or sensor.floor is None or not decisions[places[0] * count + channel].limit_snr_db:
        return None
    own, size, lead = decisions[channel::count], 2 * plan.interval, plan.interval // 2
    bins = np.clip(np.round((np.fft.fftfreq(size) + 0.5) * plan.size).astype(int), 0, plan.size - 1)
    shape = sensor.floor.noise[bins] * (bins >= plan.lower[channel]) * (bins < plan.upper[channel])
    response, totals = np.sqrt(shape / shape.mean()).astype(np.float32), Totals(own[places[0]])
    for place in places:
        totals.add(own[place], 1)
    assert totals.noise_dbfs is not None and totals.limit_snr_db
    measured, snrs_db = [], list[float]()
    for length, snr_db in zip(LIMIT_LENGTHS, totals.limit_snr_db, strict=True):
        snrs_db, caught, on = [], list[bool](), round(length * plan.interval)
        for _ in range(_MAX_COPIES):
            copy, chosen = samples.copy(), rng.permutation(places[rng.integers(min(_APART, len(places))) :: _APART])
            for place in (chosen := chosen[:BURSTS]):
                snrs_db.append(snr_db + rng.uniform(-_SPREAD_DB, _SPREAD_DB / 2))
                keyed = np.roll(np.pad(white_noise(rng, on), (0, size - on)), lead)
                burst = np.fft.ifft(np.fft.fft(keyed) * response)
                amplitude = from_db((snrs_db[-1] + totals.noise_dbfs) / 2)
                start = own[place].sample_start + rng.integers(plan.interval) - lead
                copy[start : start + size] += amplitude * burst
            again = hear(copy)[1][channel::count]
            caught += ["busy" in (again[place].state, again[place + 1].state) for place in chosen]
            if len(caught) >= 30:
                snr_db = _level_caught(np.array(snrs_db), np.array(caught))
            if len(caught) >= BURSTS:
                break
        measured.append(snr_db)
    return Proof(own[places[0]], totals.noise_dbfs, totals.limit_snr_db, measured, len(snrs_db))


def _level_caught(snrs_db: Floats, caught: Floats) -> float:
    """Where a logistic curve through the trials reaches CAUGHT."""
    signs, usual = 2.0 * caught - 1, snrs_db.mean()

    def misfit(fit: Floats) -> float:
        return float(-special.log_expit(signs * (fit[1] * (snrs_db - fit[0]) + special.logit(CAUGHT))).sum())

    # If all were caught or none, the next copies try a few decibels further on.
    return float(optimize.minimize(misfit, [usual, 1.5], bounds=[(usual - 4, usual + 4), (0.5, 3)]).x[0])
