"""What released versions wrote must keep opening, whole."""

import json
import shutil

import msgspec
import pytest
from support import ROOT, noise, run, specsense

from specsense_blocks import Event
from specsense_blocks.history.emitters import read_emitters
from specsense_blocks.history.file import query, writing_history
from specsense_blocks.history.reading import read_periods


@pytest.fixture
def released(tmp_path):
    return shutil.copytree(ROOT / "tests" / "released", tmp_path / "released")


def test_records_keep_every_field(released):
    for line in (released / "events.jsonl").read_bytes().splitlines():
        again = json.loads(msgspec.json.encode(msgspec.json.decode(line, type=Event)))
        assert json.loads(line).items() <= again.items()


def test_the_history_gives_the_same_report_in_place_of_the_old_one(released):
    before = (released / "report.csv").read_text()
    specsense("report", released / "history.sqlite", "-o", released / "report.html")
    assert (released / "report.csv").read_text() == before


def test_the_history_migrates_whole(released):
    history, tables = released / "history.sqlite", ("SELECT * FROM occupancy", "SELECT * FROM events")
    before, table = [query(history, rows) for rows in tables], (released / "report.csv").read_text()
    with writing_history(history):
        pass
    assert query(history, "PRAGMA user_version") == [(3,)] and [query(history, rows) for rows in tables] == before
    specsense("report", history, "-o", released / "report.html")
    assert (released / "report.csv").read_text() == table
    assert f"The latest {len(before[1])} signals" in (released / "report.html").read_text()


def test_the_configuration_runs_and_adds_to_its_history_and_events(released):
    history, events = released / "history.sqlite", released / "events.jsonl"
    periods, lines = read_periods(history, False), events.read_text()
    stored = "SELECT * FROM events ORDER BY run, id"
    rows = query(history, stored)
    assert read_emitters(history) == [] and query(history, "PRAGMA user_version") == [(1,)]
    specsense("daemon", released / "daemon.toml")
    assert read_emitters(history) and set(rows) < set(query(history, stored))
    assert all(period in read_periods(history, False) for period in periods)
    assert events.read_text().startswith(lines) and len(events.read_text()) > len(lines)


@pytest.mark.parametrize(("name", "profile"), [("mlp", "qpsk"), ("signature-wifi", "wifi")])
def test_models_keep_their_false_alarm_rate(released, name, profile):
    options = {"rate": 20e6, "interval": "50us", "noise_db": 0, "pfa": 0.1, "events": False}
    decisions, _ = run(noise(10**6), detectors=str(released / f"{name}.onnx"), profile=profile, **options)
    assert 60 < sum(d.state == "busy" for d in decisions) < 140
