import contextlib
import csv
import functools
import os
import shutil
import signal
import sqlite3
import subprocess
import time
from datetime import UTC, datetime
from pathlib import Path

import distributed
import numpy as np
import pytest
import soundfile
from support import COMMAND, background, noise, record, scene, specsense, wait_until

from specsense_blocks import SensorConfig, open_recording
from specsense_blocks.history.file import query
from specsense_blocks.recordings.options import ReadOptions
from specsense_blocks.survey import parts
from specsense_blocks.survey.run import Survey
from specsense_blocks.survey.sensing import Options
from specsense_blocks.survey.workers import start_workers

MONDAY_S = datetime(2026, 3, 2, tzinfo=UTC).timestamp()
PLAN = ("--channels", "445.975M:446.025M:12.5k")


def traffic(seed, duty=0.11, duration=2, **more):
    bursts = {"signal": {"kind": "fsk", "symbol_rate": 2400}, "offset": "12.5k", "snr_db": 15, "snr_bandwidth": "12.5k"}
    bursts |= {"on": 0.027, "off": 0.027 / duty - 0.027, "start": 0.1, "jitter": 0.2} | more
    return scene(rate="100k", duration=duration, seed=seed, emitters=[bursts])


def table(folder, name):
    return list(csv.DictReader((folder / f"{name}.csv").read_text().splitlines()))


def contents(history):
    with contextlib.closing(sqlite3.connect(history)) as database:
        return list(database.iterdump())


def observed_s(history):
    return query(history, "SELECT sum(busy_s + idle_s) / count(DISTINCT channel) FROM occupancy")[0][0]


@pytest.fixture(scope="module")
def day(tmp_path_factory):
    """Two seconds in each quarter of an hour from 12:00 to 22:00. 17:00 is the busy hour, and 14:00 an outage."""
    folder, on_s = tmp_path_factory.mktemp("day"), 0
    for quarter in [*range(48, 56), *range(64, 88)]:
        made = traffic(quarter, 0.4 if 68 <= quarter < 72 else 0.11)
        on_s += sum(burst.stop - burst.start for burst in made.bursts()) / 1e5
        record(folder / "in" / str(quarter // 20) / str(quarter), made.samples(), MONDAY_S + 900 * quarter)
    specsense("survey", folder / "in", *PLAN, "-o", folder / "r.html", "--export", folder, "--workers", 2)
    return folder, on_s / 64


def test_a_folder_gives_its_occupancy_busy_hour_lengths_and_gaps(day):
    folder, true = day
    *_, busy, _ = channels = table(folder, "channels")
    assert [float(row["occupancy"]) for row in channels] == pytest.approx([0, 0, 0, true, 0], abs=0.01)
    assert float(busy["occupancy_low"]) < true < float(busy["occupancy_high"])
    assert (busy["busy_hour"], float(busy["length_50_s"])) == ("17", pytest.approx(0.027, rel=0.1))
    gaps = [(row["start"][11:19], row["stop"][11:19]) for row in table(folder, "gaps")]
    assert len(gaps) == 31 and gaps[0] == ("12:00:02", "12:15:00") and gaps[7] == ("13:45:02", "16:00:00")
    emitter = max(table(folder, "emitters"), key=lambda row: int(row["events"]))
    assert (emitter["kind"], emitter["period_s"]) == ("fsk", "")


def test_running_it_again_does_only_what_is_new(day, tmp_path, in_process):
    shutil.copy(day[0] / "r.sqlite", history := tmp_path / "r.sqlite")
    again = functools.partial(in_process, "survey", *PLAN, "-o", tmp_path / "r.html", "--workers", 1)
    assert "32 already counted" in again(day[0] / "in")[1] and contents(history) == contents(day[0] / "r.sqlite")
    record(tmp_path / "new" / "a", traffic(1).samples(), MONDAY_S)
    for suffix in (".sigmf-meta", ".sigmf-data"):
        shutil.copy((day[0] / "in" / "2" / "48").with_suffix(suffix), tmp_path / "new")
    assert "1 sensed, 1 already counted" in again(tmp_path / "new" / "*.sigmf-*")[1]
    assert observed_s(history) == pytest.approx(66)
    status, _, error = again(day[0] / "in", "--pfa", "0.01")
    assert status == 2 and "another --pfa" in error


def test_no_moment_counts_twice_for_one_sensor(tmp_path, in_process):
    for name, start_s in (("a", 0), ("b", 1.5), ("c", 0.5)):
        record(
            tmp_path / "in" / name, traffic(ord(name), duration=1 if name == "c" else 2).samples(), MONDAY_S + start_s
        )
    _, said, error = in_process("survey", tmp_path / "in", "-o", tmp_path / "r.html")
    assert "1 overlap" in said and "c.sigmf-meta" in error and "--name" in error
    assert observed_s(tmp_path / "r.sqlite") == pytest.approx(3.5)
    said = in_process("survey", tmp_path / "in" / "c.sigmf-data", "-o", tmp_path / "r.html", "--name", "=van")[1]
    assert "=van: 2026-03-02 00:00:00" in said and [row["sensor"] for row in table(tmp_path, "r")] == [
        "'=van",
        "Recordings",
    ]


def test_files_without_dates_go_by_their_samples_and_may_grow(tmp_path, in_process):
    paths = [tmp_path / f"{name}_446M_100k.cf32" for name in ("a", "b", "copy")]
    for path, seed in zip(paths, (1, 2, 1), strict=True):
        noise(400_000, seed=seed)[:200_000].tofile(path)
        os.utime(path, (MONDAY_S + 2,) * 2)
    survey = functools.partial(in_process, "survey", tmp_path, "-o", tmp_path / "r.html")
    assert "2 sensed, 1 already" in (said := survey()[1]) and "2026-03-02 00:00:00 to 2026-03-02 00:00:02" in said
    assert "2 of 2 recordings state no time" in (tmp_path / "r.html").read_text()
    noise(400_000, seed=2).tofile(paths[1])
    survey()
    assert observed_s(tmp_path / "r.sqlite") == pytest.approx(6)


def test_the_same_samples_do_not_count_again_under_another_name_or_date(tmp_path, in_process):
    def survey():
        return in_process("survey", tmp_path / "in", "-o", tmp_path / "r.html")[2], observed_s(tmp_path / "r.sqlite")

    record(tmp_path / "in" / "a", noise(200_000), MONDAY_S)
    noise(200_000).tofile(tmp_path / "in" / "copy_446M_100k.cf32")
    noise(400_000, seed=1)[:100_000].tofile(growing := tmp_path / "in" / "b_446M_100k.cf32")
    assert survey() == ("", pytest.approx(3))
    noise(400_000, seed=1).tofile(growing.rename(growing.with_stem("c_446M_100k")))
    assert survey() == ("", pytest.approx(6))
    record(tmp_path / "in" / "a", noise(200_000), MONDAY_S + 3600)
    error, seconds = survey()
    assert "time, rate or frequency was changed" in error and seconds == pytest.approx(6)


def test_a_recording_claims_the_times_of_its_captures(tmp_path, in_process):
    record(tmp_path / "a", noise(400_000), MONDAY_S, captures=[(0, 446e6, MONDAY_S), (200_000, 446e6, MONDAY_S + 60)])
    record(tmp_path / "between", noise(200_000, seed=1), MONDAY_S + 2)
    record(tmp_path / "same", noise(200_000, seed=2), MONDAY_S, captures=[(0, 446.001e6, MONDAY_S + 60)])
    _, said, error = in_process("survey", tmp_path, "-o", tmp_path / "r.html")
    assert "same.sigmf-meta" in error and "observed for 6 s, with 1 gap" in said


def test_files_may_come_in_any_order(tmp_path, in_process):
    samples = traffic(0, duration=20, on=5, off=1.5, start=2, jitter=0).samples()
    for n in range(5):
        record(tmp_path / "in" / str(n), samples[400_000 * n :][:400_000], MONDAY_S + 4 * n)
    found = []
    for name, order in (("a", ["*"]), ("b", ["[34]*", "1*", "*"])):
        for pattern in order:
            in_process(
                "survey", tmp_path / "in" / pattern, *PLAN, "-o", tmp_path / f"{name}.html", "--export", tmp_path
            )
            in_process("name", tmp_path / f"{name}.sqlite", 1, "Taxi")
        emitters = [[row[key] for key in ("events", "first_seen", "last_seen")] for row in table(tmp_path, "emitters")]
        found.append((table(tmp_path, "channels"), emitters))
    assert found[0] == found[1] and found[0][0][3]["transmissions"] == "2"
    assert "Taxi" in [row["name"] for row in table(tmp_path, "emitters")]
    assert query(tmp_path / "b.sqlite", "SELECT max(transmissions) FROM quarters") == [(3,)]


def test_bad_files_are_named_and_skipped(tmp_path, in_process):
    record(tmp_path / "in" / "good", traffic(1).samples(), MONDAY_S)
    bad = {"empty.cu8": b"", "cut.sigmf-meta": b'{"global', "norate.cf32": noise(9999).tobytes(), "\udcff.wav": b"RIFF"}
    for name, data in (bad | {"notes.txt": b"hello"}).items():
        (tmp_path / "in" / name).write_bytes(data)
    status, said, error = in_process("survey", tmp_path / "in", "-o", tmp_path / "r.html")
    assert status == 0 and "1 sensed, 4 skipped; 1 other file" in said and error.count("skipped") == 4
    assert all(name[1:] in error and name[1:] in (tmp_path / "r.html").read_text() for name in bad)
    assert in_process("survey", tmp_path / "in" / "empty.cu8", "-o", tmp_path / "none.html")[0] == 2
    assert not (tmp_path / "none.html").exists()


def survey_in_parts(monkeypatch, path, history, samples, **options):
    monkeypatch.setattr(parts, "PART_SAMPLES", samples)
    survey = Survey(Options(SensorConfig.of(**options), ReadOptions()), lambda _: None, pytest.fail)
    survey.run([path], history, "a", 0, None)
    return query(history, "SELECT count(*) FROM parts")[0][0]


def test_a_file_in_parts_gives_what_it_gives_whole(tmp_path, monkeypatch, in_process):
    made = traffic(0, duration=70, on=6, off=1, start=2, jitter=0.05)
    record(tmp_path / "a", made.samples(), MONDAY_S)
    found = []
    for count in (1, 4):
        history = tmp_path / f"{count}.sqlite"
        assert (
            survey_in_parts(
                monkeypatch, tmp_path / "a.sigmf-meta", history, 7 * 10**6 // count, channels=PLAN[1], interval=0.08
            )
            == count
        )
        in_process("report", history, "-o", tmp_path / "r.html", "--export", tmp_path)
        row, emitters = table(tmp_path, "channels")[3], table(tmp_path, "emitters")
        events = sum(int(emitter["events"]) for emitter in emitters)
        found.append(
            [float(row[key]) for key in ("occupancy", "observed_s", "transmissions", "length_50_s")] + [events]
        )
        assert table(tmp_path, "gaps") == []
    assert found[1] == pytest.approx(found[0], abs=0.002) and found[0][2:5:2] == [9, 10]


def test_a_signal_that_fills_the_band_is_busy_in_the_parts_that_start_inside_it(tmp_path, monkeypatch):
    samples = noise(6_000_000) / 100
    samples[500_000:] *= 10
    record(tmp_path / "a", samples, MONDAY_S, rate_hz=1e6)
    assert survey_in_parts(monkeypatch, tmp_path / "a.sigmf-meta", tmp_path / "h", 2 * 10**6, events=False) == 3
    assert query(tmp_path / "h", "SELECT sum(idle_s) FROM occupancy")[0][0] == pytest.approx(0.5, abs=0.01)


def test_parts_keep_a_recordings_retunes_and_jumps_in_time(tmp_path, monkeypatch):
    captures = [(1_230_077 * n, 446e6 + 1e6 * (n % 2), MONDAY_S + 60 * n) for n in range(5)]
    record(tmp_path / "a", noise(6_000_000) / 100, MONDAY_S, rate_hz=1e6, captures=captures)
    for count in (1, 4):
        survey_in_parts(monkeypatch, tmp_path / "a.sigmf-meta", tmp_path / str(count), 6 * 10**6 // count, events=False)
    for rows in ("SELECT * FROM coverage", "SELECT minute, freq_lower_hz, round(busy_s + idle_s, 6) FROM occupancy"):
        assert query(tmp_path / "1", rows) == query(tmp_path / "4", rows)
    assert [row[:2] for row in query(tmp_path / "4", rows)][3] == ("2026-03-02T00:03", 446.5e6)


@pytest.mark.parametrize("options", [{}, {"invert": True}])
@pytest.mark.parametrize("name", ["a.wav", "a.flac", "mono.wav", "mono.flac"])
def test_every_reader_can_skip(tmp_path, name, options):
    values = noise(100_000).view(np.float32) / 8
    soundfile.write(tmp_path / name, values if "mono" in name else values.reshape(-1, 2), 48_000, "PCM_16")
    whole = open_recording(tmp_path / name, **options).read()
    with open_recording(tmp_path / name, **options) as stream:
        for place in (1001, 70_003):
            stream.skip_to(place)
            np.testing.assert_allclose(stream.read(500), whole[place : place + 500], atol=1e-6)


def parts_done(history):
    with contextlib.suppress(Exception):
        return query(history, "SELECT count(*) FROM parts")[0][0]


def children(process):
    return Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()


def test_a_killed_worker_and_an_interrupted_run_change_nothing(day, tmp_path):
    history, command = tmp_path / "r.sqlite", [*COMMAND, "survey", day[0] / "in", *PLAN, "-o", tmp_path / "r.html"]
    with background(*command, "--workers", 2, stderr=subprocess.PIPE, text=True) as process:
        before = wait_until(lambda: parts_done(history))
        os.kill(int(children(process)[-1]), signal.SIGKILL)
        time.sleep(0.2)
        before = parts_done(history)
        wait_until(lambda: parts_done(history) > before)
        workers = children(process)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130 and "the same command goes on" in process.stderr.read()
    wait_until(
        lambda: (
            not any(
                b"spawn_main" in Path(f"/proc/{pid}/cmdline").read_bytes()
                for pid in workers
                if Path(f"/proc/{pid}").exists()
            )
        )
    )
    specsense("report", history, "-o", tmp_path / "early.html")
    assert "The survey was not finished" in (tmp_path / "early.html").read_text()
    specsense(*command[len(COMMAND) :], "--workers", 2)
    assert contents(history) == contents(day[0] / "r.sqlite")


def test_a_cluster_gives_the_same_history(day, tmp_path):
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        specsense("survey", "in", *PLAN, "-o", tmp_path / "r.html", "--cluster", cluster.scheduler_address, cwd=day[0])
    assert contents(tmp_path / "r.sqlite") == contents(day[0] / "r.sqlite")


def test_a_task_that_kills_every_worker_is_given_up_alone():
    results = []
    with start_workers(2, None) as workers:
        workers.each(lambda n: os._exit(1) if n == 2 else n * n, range(5), lambda *pair: results.append(pair))
    assert [result for _, result in results if not isinstance(result, str)] == [0, 1, 9, 16] and "crash" in results[2][
        1
    ]
