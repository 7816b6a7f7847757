"""Loads every kernel that a live run will need, so that none is compiled while a radio is waiting."""

import numpy as np

from specsense_blocks.dsp.framing import cut
from specsense_blocks.kinds.baseband import Band, cut_out
from specsense_blocks.kinds.features import examine
from specsense_blocks.kinds.model import SHIPPED, KindsModel
from specsense_blocks.kinds.verdict import judge
from specsense_blocks.recordings.formats import sample_format
from specsense_blocks.runtime.api import Sensor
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
    # Tracking a floor takes more kernels after some time, which comes soonest at a low rate.
    slow = Sensor(rate=1e5, detectors="ed", events=False)
    slow.process(np.tile(noise, 3))
    slow.flush()
    if plan.config.events and plan.config.kinds != "none":  # OFDM is named without the network
        baseband = cut_out([noise], Band(0.1, 0.02), 1, plan.rate_hz)
        judge(examine(baseband), baseband.rate_hz, False, KindsModel(SHIPPED, plan.naming_device), plan.own_kinds)
    cut(noise, np.zeros(1, np.int64), 1)  # for waterfalls
    for format in map(sample_format, ("cu8", "ci8", "ci16", "cf32")):
        format.decode(np.zeros(format.sample_bytes, np.uint8), noise[:1])
