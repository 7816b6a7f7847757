"""Loads every kernel that a live run will need, so that none is compiled while a radio is waiting."""

import numpy as np

from specsense_blocks.recordings.formats import sample_format
from specsense_blocks.sensing.sensor import Sensor
from specsense_blocks.simulation.ofdm import Ofdm
from specsense_blocks.simulation.waveform import Reader, white_noise


def warm_up(sensor: Sensor) -> None:
    """Run a twin of the sensor on noise with a burst in it."""
    twin, rng = sensor.twin(), np.random.default_rng(0)
    plan = twin.plan
    noise, page = white_noise(rng, 1 << 17), min(160 * plan.size, 1 << 21)
    for _ in range(1 + min(max(plan.timing.startup, plan.interval), 1 << 22) // len(noise)):
        twin.process(noise)
    twin.process(np.resize(noise, 2 * page) + 10 * Reader(Ofdm(carriers=30).chunks(rng)).take(2 * page))
    twin.flush()
    sample_format("cu8").decode(np.zeros(2, np.uint8), noise[:1])
