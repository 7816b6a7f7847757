import functools

import numpy as np
import pytest
from support import noise, read_lines, record

from specsense_blocks import InputError, Sensor, sense
from specsense_blocks.calibration import Calibration, read_points

COUNT = 400_000
TWO_GAINS = """
points = [
    { freq = "400M", gain_db = 20, offset_db = -99 },
    { freq = "400M", gain_db = 20, offset_db = -40 },
    { freq = "500M", gain_db = 20, offset_db = -38 },
    { freq = "400M", gain_db = 40, offset_db = -60 },
    { freq = "900M", gain_db = 40, offset_db = -50 },
    { freq = "400M", gain_db = "vga=20,LNA=24", offset_db = -70 },
]
"""


def tone(cycles, amplitude=0.1):
    return amplitude * np.exp(2j * np.pi * cycles * np.arange(COUNT))


@pytest.fixture
def calibrate(tmp_path, in_process, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(samples, *options):
        record(tmp_path / "known", samples, 0, format="ci16")
        return in_process("calibrate", "known.sigmf-meta", *options)

    return call


def test_a_known_tone_puts_every_record_in_dbm(calibrate, tmp_path, in_process):
    (tmp_path / "calibration.toml").write_text("# my dongle\n")
    assert (
        "0 dBFS is -50.0 dBm" in calibrate(noise(COUNT) / 100 + tone(0.1234) + 0.2, "--tone-dbm", -70, "--gain", 30)[1]
    )
    assert (tmp_path / "calibration.toml").read_text().startswith("# my dongle")
    record(tmp_path / "a", noise(COUNT) / 100 + tone(-0.2, 0.01 * 10**0.75) * (np.arange(COUNT) > 300_000), 0)
    outputs = "--decisions", "d", "--events", "e", "--emitters", "m"
    status, _, said = in_process("sense", "a.sigmf-meta", "--calibration", "calibration.toml", "--gain", 30, *outputs)
    assert status == 0 and "10 ms above -96 dBm; watched 100% of the time" in said
    assert read_lines("d")[0]["noise_dbm"] == pytest.approx(-90, abs=0.2)
    assert [read_lines(name)[0]["power_dbm"] for name in "em"] == pytest.approx([-75, -75], abs=0.3)
    _, _, said = in_process("sense", "a.sigmf-meta", *outputs)
    assert "dBm" not in said and all(line["power_dbm"] is None for name in "dem" for line in read_lines(name))


@pytest.mark.parametrize("known", [("--enr-db", 15), ("--noise-dbm-hz", -158.98)])
def test_a_noise_source_gives_the_offset_and_the_noise_figure(calibrate, tmp_path, known):
    # With an offset of -84 dB, kT in 100 kHz is -40 dBFS. The receiver has a noise figure of 6 dB, and a spur.
    own = 0.01 * 10**0.3 * noise(COUNT) + tone(0.1, 0.05)
    record(tmp_path / "off", own, 0)
    said = calibrate(own + 0.01 * 10**0.75 * noise(COUNT, seed=1), *known, "--off", "off.sigmf-meta")[1]
    assert read_points(tmp_path / "calibration.toml")[0].offset_db == pytest.approx(-83.98, abs=0.1)
    assert float(said.partition("noise figure is ")[2][:3]) == pytest.approx(6, abs=0.15)


@pytest.mark.parametrize(
    ("signal", "remedy"),
    [
        (lambda: 0, "no tone"),
        (lambda: tone(0.1) + tone(-0.2), "no tone"),
        (lambda: tone(0.45), "edge of the band"),
        (lambda: tone(0.1, 1.2), "clips"),
        (lambda: tone(0.1) * np.linspace(0.5, 1, COUNT), "not steady"),
    ],
)
def test_a_measurement_that_cannot_be_trusted_is_refused(calibrate, tmp_path, signal, remedy):
    status, _, error = calibrate(noise(COUNT) / 100 + signal(), "--tone-dbm", -70)
    assert status == 2 and remedy in error and not (tmp_path / "calibration.toml").exists()


def test_offsets_are_interpolated_and_never_extrapolated(tmp_path):
    (path := tmp_path / "c.toml").write_text(TWO_GAINS)
    at = functools.partial(Calibration, str(path))
    assert [at(20).offset_db(hz) for hz in (370e6, 390e6, 450e6, 530e6)] == [None, -40, -39, None]
    assert (at(25).offset_db(500e6), at(25).offset_db(800e6)) == (-43, None)
    assert at({"LNA": 24, "VGA": 20}).offset_db(400e6) == -70
    for gain_db in (None, 41, {"LNA": 8}):
        with pytest.raises(InputError, match="--gain 20 or --gain 40"):
            at(gain_db)
    with pytest.raises(InputError, match="--freq"):
        Sensor(rate=1e6, calibration=str(path), gain_db=20)
    assert next(sense(noise(200_000), rate=1e6, freq=2e9, calibration=str(path), gain_db=20)).power_dbm is None
