import base64
import csv
import re
from datetime import UTC, datetime

import numpy as np
import pyarrow.parquet
import pytest
from selenium.webdriver.common.by import By
from support import chromium, specsense

from specsense_blocks.history.file import writing_history
from specsense_blocks.history.ledger import Ledger
from specsense_blocks.history.method import Method
from specsense_blocks.history.saving import Saver
from specsense_blocks.records import Decision, timestamp
from specsense_blocks.report.options import ReportOptions
from specsense_blocks.report.study import Study
from specsense_blocks.report.view import open_views

MONDAY_S = datetime(2026, 3, 2, tzinfo=UTC).timestamp()
ODD = '=1+1<img src=x onerror="document.title=0">'


def store(path, sensor, busy, times_s, noise_dbfs=lambda _: -60, offset_db=None, names=None, interval_s=60):
    """`busy` is (times, channels). The rate is one sample a second."""
    ledger = Ledger(Method("1", 1.0, interval_s, 1e-3, ("ed",)))
    for at_s, row in zip(times_s, busy.tolist(), strict=True):
        noise, when = noise_dbfs(at_s), (1, at_s, interval_s, timestamp(MONDAY_S + at_s))
        decisions = [
            Decision(
                *when,
                names[n] if names else str(n),
                1e8 + 1e4 * n,
                1e8 + 1e4 * (n + 1),
                "busy" if on else "idle",
                1 - on,
                0,
                noise + 20 * on,
                noise,
                (),
                {},
            )
            for n, on in enumerate(row)
        ]
        for decision in decisions:
            decision.limit_snr_db, decision.noise_dbm = (2, -1, -6), offset_db and noise + offset_db
        ledger.add(decisions)
    with writing_history(path) as database, (saver := Saver(database, sensor)).transaction():
        saver.save(ledger.take(last=True), sensor)


@pytest.fixture(scope="module")
def week(tmp_path_factory):
    """The roof has a three-day outage, a busy hour from 17:30 in channel 1, and two deaf hours."""
    path = tmp_path_factory.mktemp("week") / "h.sqlite"
    times_s = np.array([*range(420, 2 * 86400, 60), *range(5 * 86400, 7 * 86400, 60)])
    minute = times_s // 60 % 1440
    busy = np.stack([minute % 5 == 0, (minute >= 1050) & (minute < 1110), minute < 0], axis=1)
    store(path, "roof", busy, times_s.tolist(), lambda s: -50 if 90_000 <= s < 97_200 else -60, -50, [ODD, "1", "2"])
    store(path, "van", np.ones((7, 1), bool), range(960 * 60, 967 * 60, 60))
    return path


def rows(folder, name):
    return list(csv.DictReader((folder / f"{name}.csv").read_text().splitlines()))


def test_a_reader_sees_the_true_period_the_outage_and_what_could_have_been_missed(week, tmp_path):
    specsense("report", week, "-o", tmp_path / "r.html", "--title", ODD)
    with chromium() as driver:
        driver.get((tmp_path / "r.html").as_uri())
        roof, van = (section.text for section in driver.find_elements(By.TAG_NAME, "section"))
        assert driver.title == f"Occupancy: {ODD}" and ODD in roof and driver.get_log("browser") == []
        assert all(image.get_property("naturalWidth") for image in driver.find_elements(By.TAG_NAME, "img"))
        assert base64.b64decode(driver.print_page()).startswith(b"%PDF")
        driver.set_window_size(500, 800)
        assert driver.execute_script("return document.documentElement.scrollWidth <= innerWidth")
    assert "From 2026-03-02 00:07:00 to 2026-03-09 00:00:00" in roof
    assert "It missed 3 d, in 1 gap, from 2026-03-04 00:00:00 to 2026-03-07 00:00:00" in roof
    assert "Busy hour\n17:30 to 18:30" in roof and "Detection limit\n\u2212108 dBm\nfor 3 s" in roof
    assert "From 2026-03-03 01:00:00 to 2026-03-03 03:00:00, the detection limit was 10 dB worse" in roof
    assert "From 2026-03-02 16:00:00 to 2026-03-02 16:07:00, which is 7 min. There are no gaps." in van
    assert "not calibrated" in van and "dBm" not in van and "dBFS" not in roof


def test_the_tables_agree_as_csv_and_parquet_and_hold_no_formula(week, tmp_path, in_process):
    for _ in range(2):  # it may replace its own files
        assert in_process("report", week, "-o", tmp_path / "r.html", "--export", tmp_path / "t")[0] == 0
    channels = pyarrow.parquet.read_table(tmp_path / "t" / "channels.parquet").to_pydict()
    assert channels["channel"] == [ODD, "1", "2", "0"] and channels["unit"] == ["dBm"] * 3 + ["dBFS"]
    assert channels["occupancy"] == pytest.approx([0.2, 1 / 24, 0, 1], abs=1e-3)
    assert [channels[key][0] for key in ("level_50", "level_90", "level_max")] == [-110, -90, -80]
    assert channels["length_50_s"][:2] == pytest.approx([60, 3600], rel=0.03) and channels["transmissions"][1] == 4
    quarters = pyarrow.parquet.read_table(tmp_path / "t" / "quarters.parquet").to_pydict()
    assert [float(row["busy_s"]) for row in rows(tmp_path / "t", "quarters")] == quarters["busy_s"]
    assert all(rows(*where)[0]["channel"] == f"'{ODD}" for where in ((tmp_path, "r"), (tmp_path / "t", "channels")))
    (tmp_path / "t" / "gaps.csv").write_text("my own notes")
    assert in_process("report", week, "-o", tmp_path / "r.html", "--export", tmp_path / "t")[0] == 2


@pytest.mark.parametrize(
    ("filters", "said", "channels"),
    [
        ("--sensor van", "van: 2026-03-02 16:00:00 to 2026-03-02 16:07:00", 1),
        (
            "--from 2026-03-03 --to 2026-03-03",
            "roof: 2026-03-03 00:00:00 to 2026-03-04 00:00:00 UTC; observed for 1 d, with 0 gaps",
            3,
        ),
        (
            "--from 2026-03-07T17:40 --to 2026-03-07T18:20Z --channel 1",
            "17:30:00 to 2026-03-07 18:30:00 UTC; observed for 1 h, with 0 gaps; occupancy 100.0%",
            1,
        ),
        ("--range 100.011M:100.025M --timezone Asia/Kolkata", "busy hour 23:00 to 00:00", 2),
    ],
)
def test_filters(week, tmp_path, in_process, filters, said, channels):
    assert said in in_process("report", week, "-o", tmp_path / "r.html", *filters.split())[1]
    assert len({row["channel"] for row in rows(tmp_path, "r")}) == channels


@pytest.mark.parametrize(
    ("filters", "remedy"),
    [
        ("--sensor rooof", "did you mean 'roof'"),
        ("--channel 7", "unknown channel"),
        ("--from 2026-03-05 --to 2026-03-05", "nothing in that period"),
        ("--from 03/05/2026", "write it like"),
        ("--timezone ../etc", "time zone"),
        ("--position 91,0", "degrees north"),
    ],
)
def test_wrong_filters_write_nothing(week, tmp_path, in_process, filters, remedy):
    status, _, error = in_process("report", week, "-o", tmp_path / "r.html", *filters.split())
    assert status == 2 and remedy in error and not list(tmp_path.iterdir())


@pytest.mark.parametrize(("every_s", "looks"), [(1, 1500), (60, 600)])
def test_the_confidence_interval_holds_the_truth_although_decisions_are_not_independent(tmp_path, every_s, looks):
    # Each channel is on for 20% of the time, in transmissions of 30 s.
    rng, memory = np.random.default_rng(0), np.exp(-every_s / 24)
    busy = [rng.random(200) < 0.2]
    for _ in range(looks - 1):
        busy.append(np.where(rng.random(200) < memory, busy[-1], rng.random(200) < 0.2))
    store(tmp_path / "h", "a", np.array(busy), range(0, every_s * looks, every_s), interval_s=1)
    with open_views([tmp_path / "h"], ReportOptions()) as views:
        _, low, high, *_ = Study(views[0]).occupancy
    assert np.mean((low < 0.2) & (high > 0.2)) > 0.9 and np.median(high - low) < 6 * np.mean(busy, axis=0).std()


def test_a_sweep_gives_its_revisit_time_and_sm1809_scans(tmp_path):
    (tmp_path / "c.toml").write_text('points = [{ freq = "100M", offset_db = -60 }]')
    (tmp_path / "d.toml").write_text(
        'source = "sim:broadcast"\nname = "roof"\nsensor.calibration = "c.toml"\nradio.start_time = "2026-03-02T23:59:58Z"\n'
        'sweep = { range = ["97M:100M", "101M:102M"], step = "200k", count = 5 }\noutputs.history = "h"'
    )
    specsense("daemon", tmp_path / "d.toml")
    site = "--position", "38.7081,-9.1366", "--antenna", "Discone", "--location", "Lisboa\nX"
    said = specsense("report", tmp_path / "h", "-o", tmp_path / "r.html", "--export", tmp_path, *site).stdout
    assert "with 0 gaps" in said and "incomplete" not in said
    revisit_ms = float(re.search(r"revisit time</b> was ([\d.]+) ms", (tmp_path / "r.html").read_text())[1])
    scans = []
    for date in ("2026-03-02", "2026-03-03"):
        head, _, data = (tmp_path / f"sm1809-roof-{date}.txt").read_text().partition("\n\n")
        header, scans = dict(line.split(" ", 1) for line in head.splitlines()), scans + data.splitlines()
        assert header["Date"] == date and float(header["ScanTime"]) < revisit_ms / 1e3 < 1
    assert (header["FreqStart"], header["FreqStop"], header["DataPoints"]) == (
        "97100.000;101100.000",
        "99900.000;101900.000",
        "15;5",
    )
    assert (header["Latitude"], header["Longitude"], header["LevelUnits"]) == ("38.42.29N", "009.08.12W", "dBm")
    assert len(scans) == 5 and scans[0].startswith("23:59:58,")
    levels = [float(level) for level in scans[-1].replace("; ", "").split(",")[1:]]
    assert levels == pytest.approx([float(row["level_50"]) for row in rows(tmp_path, "channels")], abs=1)
