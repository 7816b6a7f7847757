"""On unit white noise, every p-value means what it says."""

import numpy as np
import pytest
from scipy import stats
from support import assert_rate, noise, run

from specsense_blocks.detectors import energy
from specsense_blocks.detectors.fusion import fuse
from specsense_blocks.detectors.registry import Setting, build_detector
from specsense_blocks.dsp.tails import gamma_log_sf
from specsense_blocks.profiles import find_profile

FIVE = ["ed", "cp", "cm", "sae-tf", "mlp"]
PFAS = (0.05, 0.01, 0.001)


def log_p(detectors, trials, seed=0):
    width = max(d.interval + 2 * d.margin for d in detectors)
    rows = min(trials, 1 + 1_000_000 // width)
    batches = (noise(rows, width, seed=[seed, n]) for n in range(trials // rows))
    return np.hstack([[d.detect(batch).log_p for d in detectors] for batch in batches])


@pytest.mark.parametrize(("interval", "trials"), [(144, 40_000), (1000, 10_000), (144_000, 1000)])
def test_the_five_detectors_and_their_fusion(interval, trials):
    setting = Setting(interval, profile=find_profile("ofdm64"))
    values = log_p([build_detector(name, setting) for name in FIVE], trials)
    for pfa in PFAS:
        for row in values:
            assert_rate(row < np.log(pfa), pfa)
        assert_rate(fuse(values) < np.log(pfa), 0.7 * pfa, pfa)
    # The whole distribution, which shows a bias long before the tail does.
    assert min(stats.kstest(np.exp(row[:3000]), "uniform").pvalue for row in values) > 1e-4


@pytest.mark.parametrize(
    ("name", "profile", "rate_hz", "interval"),
    [
        ("cp", "wifi", 20e6, 160),
        ("cp", "lte", 1.92e6, 1920),
        ("cp", "dvbt-2k", 64e6 / 7, 6000),
        ("cm", "lte", 3.84e6, 600),
        ("cp-real", "ofdm64", 1, 500),
        ("ed-narrow", None, 1, 111),
        ("sae-tf", "wifi", 20e6, 160),
        ("tf", None, 1, 1000),
        ("tf", None, 1, 8192),
        ("signature", "wifi", 20e6, 4000),
        ("signature", "lte", 1.92e6, 1000),
        ("signature", "dvbt-8k", 64e6 / 7, 3000),
    ],
)
def test_other_numerologies_and_detectors(name, profile, rate_hz, interval):
    values = log_p([build_detector(name, Setting(interval, rate_hz, find_profile(profile)))], 6000)[0]
    for pfa in PFAS:  # a search over overlapping hypotheses errs on the safe side
        assert_rate(values < np.log(pfa), pfa * (0.6 if name in ("tf", "signature") else 1), pfa)


def test_known_noise_keeps_the_rate_through_the_whole_sensor():
    decisions, _ = run(
        0.1 * noise(144 * 20_000), noise_db=-20, interval=144e-6, detectors=FIVE, profile="ofdm64", pfa=0.01
    )
    for name in FIVE:
        assert_rate([d.detectors[name].p_value < 0.01 for d in decisions], 0.01)
    assert_rate([d.state == "busy" for d in decisions], 0.007, 0.01)


@pytest.mark.parametrize("snr", [0.05, 0.15, 0.3])
def test_energy_detection_matches_theory(snr):
    received = noise(20_000, 144) + np.float32(np.sqrt(snr)) * noise(20_000, 144, seed=1)
    found = energy.EnergyDetector(144).detect(received).log_p < np.log(0.01)
    assert_rate(found, float(energy.detection_probability(144, 0.01, snr)))
    assert energy.threshold(144, 0.01) == pytest.approx(stats.chi2.isf(0.01, 288) / 288)


def test_p_values_keep_falling_past_underflow():
    values = gamma_log_sf(1000, np.linspace(1000, 1e4, 500))
    assert np.all(np.diff(values) < 0)
    assert np.all(np.diff(values, 2) < 1e-2)  # no step where the method changes
    assert -1e4 < values[-1] < -5000
