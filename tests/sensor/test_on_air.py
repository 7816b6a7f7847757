"""Occupancy that does not depend on the interval, and the detection limit."""

import numpy as np
import pytest
from support import noise, run, scene

from specsense_blocks import Sensor, SensorConfig
from specsense_blocks.runtime.ends import Output
from specsense_blocks.runtime.feed import Feed
from specsense_blocks.runtime.planting import prove_limit
from specsense_blocks.stream import Break

FIVE = "-25k:25k:12.5k"
FSK = {"kind": "fsk", "symbol_rate": 2400}


def keyed(on, off, snr_db, **more):
    emitter = {"signal": FSK, "offset": "12.5k", "snr_db": snr_db, "snr_bandwidth": "12.5k", "start": 1.5}
    return emitter | {"on": on, "off": off, "jitter": 0.3} | more


def occupancy(decisions, centre_hz=12.5e3):
    return np.mean([d.on_air_share for d in decisions if d.freq_lower_hz < centre_hz < d.freq_upper_hz])


@pytest.mark.parametrize("interval", ["20ms", "100ms", "1s"])
@pytest.mark.parametrize(("on", "off", "snr_db"), [(0.027, 0.218, 3), (0.027, 0.218, 45), (1.3, 2, -2)])
def test_occupancy_is_the_time_on_the_air_whatever_the_interval(on, off, snr_db, interval):
    made = scene(rate="100k", duration=20, noise_db=-60, emitters=[keyed(on, off, snr_db)])
    decisions, _ = run(made.samples(), rate=1e5, channels=FIVE, interval=interval, events=False)
    true = sum(burst.stop - burst.start for burst in made.bursts()) / made.sample_count
    assert occupancy(decisions) == pytest.approx(true, abs=0.01)


def test_a_weak_signal_counts_between_strong_bursts():
    weak = keyed(30, 1, -3, start=2)
    made = scene(rate="100k", duration=10, emitters=[weak, keyed(0.02, 0.1, 20, start=2)])
    decisions, _ = run(made.samples(), rate=1e5, channels=FIVE, events=False)
    assert occupancy(decisions) == pytest.approx(0.8, abs=0.03)


def test_the_stretches_say_where_the_signal_was():
    samples = noise(1_000_000)
    samples[600_300:600_700] += 5 * noise(400, seed=1)
    [((start, stop),)] = [d.on_air for d in run(samples, pfa=1e-7, events=False)[0] if d.state == "busy"]
    assert (start, stop) == pytest.approx((300, 700), abs=16)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"channels": "-200k:200k:100k", "interval": "5ms"},
        {"noise_db": 0, "noise_uncertainty_db": 1, "detectors": "ed"},
    ],
)
def test_bursts_at_the_stated_limit_are_caught_nine_times_in_ten(options):
    proof = prove_limit(noise(3_000_000), SensorConfig.of(rate=1e6, **options))
    assert proof.measured_snr_db == pytest.approx(proof.stated_snr_db, abs=1)


def test_spurs_that_are_taken_for_noise_do_not_raise_the_limit():
    def limit_dbfs(samples):
        decision = run(samples, reference=samples, events=False)[0][-1]
        return decision.noise_dbfs + decision.limit_snr_db[-1]

    spur = 5 * np.exp(0.7j * np.arange(1_000_000))
    assert limit_dbfs(noise(1_000_000) + spur) == pytest.approx(limit_dbfs(noise(1_000_000)), abs=0.5)


def test_the_limit_follows_the_threshold_and_is_stated_only_for_detectors_of_power():
    def limit(**options):
        return run(noise(300_000), noise_db=0, events=False, **options)[0][-1].limit_snr_db

    assert all(np.greater(limit(pfa=1e-9), np.add(limit(), 1)))
    assert limit(detectors="cp", ofdm=(64, 16)) is None


def test_the_status_shows_a_sensor_that_has_gone_deaf():
    feed = Feed(Sensor(rate=1e6, live=True, hold=0.1, events=False), Output())

    def limit(samples):
        feed.samples(samples)
        return feed.status("running", []).limits[0]

    sound = limit(noise(1_000_000))
    assert sound.lengths_s == (5e-5, 2e-4, 1e-3) and sound.power_dbm is None
    assert limit(10 * noise(3_000_000, seed=1)).power_dbfs[-1] == pytest.approx(sound.power_dbfs[-1] + 20, abs=1.5)
    feed.interrupt(Break(0, lost=3_000_000))
    dead = limit(np.zeros(1_000_000, np.complex64))
    assert dead.power_dbfs is None and dead.watched_share == pytest.approx(3.87 / 8, abs=0.01)
