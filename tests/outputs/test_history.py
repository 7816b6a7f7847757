import contextlib
import resource
import sqlite3
import subprocess
import threading
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from support import COMMAND, specsense

from specsense_blocks import InputError
from specsense_blocks.channels import Channel
from specsense_blocks.decisions import Clock, Drift, unobserved
from specsense_blocks.history.file import query
from specsense_blocks.history.method import Method
from specsense_blocks.history.reading import read_periods
from specsense_blocks.history.writer import History
from specsense_blocks.outputs.fanout import Problems
from specsense_blocks.outputs.lines import Policy

NOW, DAY = datetime.now(UTC).replace(second=0, microsecond=0), timedelta(days=1)


def opened(path, retention=DAY):
    return History(
        path, "a", Method("1", 1.0, 1.0, 1e-3), retention.total_seconds(), Policy(False, threading.Event(), Problems())
    )


def record(path, start, length):
    """One decision, at a sample a second. Returns the minutes that the history then has."""
    clock = Clock(1.0, 0, int(start.timestamp()) * 10**9, Drift())
    with contextlib.closing(opened(path)) as history:
        history.write(unobserved(np.zeros(1, int), int(length.total_seconds()), [Channel("a", 0, 1)], clock, 0))
    return {datetime.fromisoformat(period.start): period.unknown_s for period in read_periods(path, False)}


def test_a_long_interval_is_counted_in_the_minutes_where_it_fell(tmp_path):
    minutes = record(tmp_path / "h", NOW - DAY + timedelta(seconds=45), timedelta(minutes=30))
    assert list(minutes.values()) == [15, *[60] * 29, 45]


def test_rows_expire_once_a_retention_has_been_recorded_after_them(tmp_path):
    record(tmp_path / "h", NOW - 2 * DAY, DAY)
    minutes = record(tmp_path / "h", NOW - DAY, DAY / 4)
    assert min(minutes) == NOW - 2 * DAY + DAY / 4 - timedelta(minutes=1) and len(minutes) == 1441
    [(first_s, seconds)] = query(tmp_path / "h", "SELECT min(start), sum(unknown_s) FROM quarters")
    assert first_s == min(minutes).timestamp() // 900 * 900 and 1441 * 60 <= seconds < 1456 * 60
    assert query(tmp_path / "h", "SELECT min(start_us) FROM coverage") == [(first_s * 10**6,)]


def test_no_wrong_date_deletes_history(tmp_path):
    # To a history that is a year old, today's clock is a year ahead.
    before = record(tmp_path / "h", NOW - 365 * DAY, DAY)
    for start, length in ((NOW, DAY / 1440), (NOW + 3000 * DAY, 3 * DAY), (NOW - 9000 * DAY, DAY / 2)):
        assert before.items() <= record(tmp_path / "h", start, length).items()
    assert [period.start for period in read_periods(tmp_path / "h", False, 60)] == [f"{NOW:%Y-%m-%dT%H:%M}:00Z"]


def test_a_second_writer_is_refused_but_a_reader_is_not(tmp_path):
    (tmp_path / "d.toml").write_text('source = "sim:noise,duration=0.2s"\noutputs.history = "link"')
    (tmp_path / "link").symlink_to("h")
    with contextlib.closing(opened(tmp_path / "h")):
        assert "another specsense is writing it" in specsense("daemon", tmp_path / "d.toml", status=2).stderr
        assert read_periods(tmp_path / "h", True) == []
    specsense("daemon", tmp_path / "d.toml")


def test_other_databases_are_left_alone(tmp_path):
    record(tmp_path / "h", NOW, DAY / 1440)
    with contextlib.closing(sqlite3.connect(tmp_path / "h")) as database:
        for pragma, message in (("user_version = 4", "upgrade"), ("application_id = 0", "not a specsense history")):
            database.execute(f"PRAGMA {pragma}")
            with pytest.raises(InputError, match=message):
                opened(tmp_path / "h")


def test_damaged_pages_are_one_line(tmp_path, in_process):
    record(tmp_path / "h", NOW - DAY, DAY)
    with (tmp_path / "h").open("r+b") as file:
        file.seek(5 * 4096)
        file.write(b"\xff" * 20_000)
    (tmp_path / "d.toml").write_text('source = "sim:noise,duration=0.2s"\noutputs.history = "h"')
    status, _, error = in_process("report", tmp_path / "h", "-o", tmp_path / "r.html")
    for said in (error, specsense("daemon", tmp_path / "d.toml", status=2).stderr):
        assert (status, said.count("\n"), "cannot be read" in said) == (2, 1, True)


def test_a_replay_whose_history_cannot_be_saved_fails(tmp_path):
    sensor = 'sensor = { channels = "-400k:400k:400", detectors = "ed", interval = "100ms" }'
    (tmp_path / "d.toml").write_text(f'source = "sim:noise,duration=1s"\n{sensor}\noutputs.history = "h"')
    specsense("daemon", tmp_path / "d.toml")  # so that no kernel is left to be cached
    (tmp_path / "h").unlink()
    done = subprocess.run(
        [*COMMAND, "daemon", tmp_path / "d.toml"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1 and done.stderr.splitlines()[-1].startswith("specsense: cannot write")
