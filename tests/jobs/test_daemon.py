import csv
import json
import resource
import signal
import subprocess
import urllib.error
import urllib.request

import numpy as np
import pytest
import zmq
from fake_radios import CARRIER_HZ
from support import COMMAND, ROOT, background, free_port, specsense, wait_until

from specsense_blocks import open_recording
from specsense_blocks.history.reading import read_periods
from specsense_blocks.jobs.job import read_job
from specsense_blocks.jobs.wiring import Wiring

SCENE = """
rate = "250k"
freq = "100M"
duration = "20s"
emitters = [
    { signal = "fm", offset = "-50k", start = "1s", on = "250ms", off = "750ms" },
    { signal = "fsk", offset = "50k", start = "1s", on = "600ms", off = "400ms" },
]
"""


def config(folder, source, sensor="", outputs="", radio=""):
    path = folder / "daemon.toml"
    path.write_text(
        f'source = "{source}"\n[radio]\n{radio}\n[sensor]\n{sensor}\n[outputs]\nhistory = "h.sqlite"\n{outputs}'
    )
    return path


def radio_config(folder, rtl_tcp, subscriber, freq="100M", outputs=""):
    return config(
        folder,
        rtl_tcp.url,
        f'rate = "250k"\nfreq = "{freq}"',
        f'publish = "{subscriber.endpoint}"\n{outputs}',
        "timeout = 1",
    )


def statuses(subscriber, condition, after=0):
    return wait_until(lambda: [status for status in subscriber.records("status")[after:] if condition(status)])


def health(port):
    try:
        return urllib.request.urlopen(f"http://127.0.0.1:{port}/healthz").status
    except urllib.error.HTTPError as error:
        return error.code


@pytest.mark.parametrize("path", sorted((ROOT / "apps").glob("*.toml")), ids=lambda path: path.name)
def test_the_example_configurations_are_in_order(path):
    assert Wiring(read_job(path)).sensor.plan.channels


def test_check_names_a_mistyped_key(tmp_path):
    done = specsense("daemon", config(tmp_path, "sim:ofdm", 'intreval = "1ms"'), "--check", status=2)
    assert "unknown key 'intreval': did you mean 'interval'?" in done.stderr
    assert "in order" in specsense("daemon", config(tmp_path, "sim:ofdm"), "--check").stdout
    assert not (tmp_path / "h.sqlite").exists()


def test_history_report_and_saved_iq_match_a_known_scene(tmp_path):
    (tmp_path / "scene.toml").write_text(SCENE)
    (tmp_path / "plan.csv").write_text(
        'name,freq,width\n"=1+1",99.95M,25k\n<script>x\');DROP TABLE events;--,100.05M,50k\n'
    )
    sensor, outputs = 'channels = "plan.csv"\ninterval = "5ms"', 'events = "e.jsonl"\niq = "iq"\niq_quota = "1M"'
    specsense("daemon", config(tmp_path, "sim:scene.toml", sensor, outputs))
    specsense("report", tmp_path / "h.sqlite", "-o", tmp_path / "r.html")
    rows = list(csv.DictReader((tmp_path / "r.csv").open()))
    for name, duty in (("'=1+1", 0.25 * 0.95), ("<script>x');DROP TABLE events;--", 0.6 * 0.95)):
        assert sum(float(row["busy_s"]) for row in rows if row["channel"] == name) / 20 == pytest.approx(duty, abs=0.01)
    page = (tmp_path / "r.html").read_text()
    assert "<script>" not in page and "&lt;script&gt;x" in page and ">The latest 38 signals<" in page

    assert 5e5 < sum(path.stat().st_size for path in (tmp_path / "iq").iterdir()) <= 1e6
    for meta in sorted((tmp_path / "iq").glob("*.sigmf-meta")):
        (saved,) = json.loads(meta.read_text())["annotations"]
        with open_recording(meta) as stream:
            powers, start = np.abs(stream.read()) ** 2, saved["core:sample_start"]
        assert saved["core:freq_lower_edge"] < stream.about.freq_hz < saved["core:freq_upper_edge"]
        assert powers[start:][: saved["core:sample_count"]].mean() > 5 * powers[:start].mean()


def test_lost_samples_are_reported_and_unhealthy(tmp_path, rtl_tcp, subscriber):
    port, rtl_tcp.drop_every = free_port(), 10
    with background(*COMMAND, "daemon", radio_config(tmp_path, rtl_tcp, subscriber, outputs=f"web = {port}")):
        statuses(subscriber, lambda s: any("samples are being lost" in problem for problem in s["problems"]))
        wait_until(lambda: health(port) == 503)


def test_it_outlives_its_radio_retunes_on_sighup_and_ends_on_sigterm(tmp_path, rtl_tcp, subscriber):
    port = free_port()
    path = radio_config(tmp_path, rtl_tcp, subscriber, outputs=f"web = {port}")
    with background(*COMMAND, "daemon", path, stderr=subprocess.PIPE, text=True) as daemon:
        statuses(subscriber, lambda s: s["observed_share"] == 1)
        wait_until(lambda: health(port) == 200)
        for fail, mend in (
            (rtl_tcp.stop, rtl_tcp.start),
            (lambda: setattr(rtl_tcp, "silent", True), lambda: setattr(rtl_tcp, "silent", False)),
        ):
            fail()
            statuses(subscriber, lambda s: s["problems"] and not s["received_hz"], len(subscriber.records("status")))
            assert health(port) == 503
            mend()
            statuses(subscriber, lambda s: s["observed_share"] == 1, len(subscriber.records("status")))
        radio_config(tmp_path, rtl_tcp, subscriber, freq="100.1M", outputs=f"web = {port}")
        daemon.send_signal(signal.SIGHUP)
        statuses(subscriber, lambda s: s["freq_hz"] == 100.1e6 and s["observed_share"] == 1)
        daemon.terminate()
        assert daemon.wait(30) == 0
        assert "closed the connection" in (log := daemon.stderr.read()) and "has sent nothing" in log
    last = statuses(subscriber, lambda s: s["state"] == "finished")[0]
    assert last["dropped_samples"] > 250_000
    assert {
        round((e["freq_lower_hz"] + e["freq_upper_hz"]) / 2, -4)
        for e in subscriber.records("event")
        if e["snr_db"] > 10
    } == {CARRIER_HZ}
    published_s = sum(d["sample_count"] for d in subscriber.records("decision")) / 250e3
    assert sum(p.busy_s + p.idle_s + p.unknown_s for p in read_periods(tmp_path / "h.sqlite", False)) == pytest.approx(
        published_s, abs=0.3
    )


def test_after_sigkill_the_history_lacks_at_most_a_second(tmp_path, rtl_tcp, subscriber):
    with background(*COMMAND, "daemon", radio_config(tmp_path, rtl_tcp, subscriber)) as daemon:
        statuses(subscriber, lambda s: s["samples"] > 700_000)
        daemon.kill()
    last = subscriber.records("decision")[-1]
    saved_s = sum(p.busy_s + p.idle_s + p.unknown_s for p in read_periods(tmp_path / "h.sqlite", False))
    assert saved_s > (last["sample_start"] + last["sample_count"]) / 250e3 - 1


def test_it_outlives_a_full_disk_and_a_stalled_subscriber(tmp_path, subscriber):
    outputs = f'publish = "{subscriber.endpoint}"\ndecisions = "d.jsonl"'
    path = config(tmp_path, "sim:ofdm", 'interval = "100us"', outputs, "realtime = true\nloop = true")
    with (
        zmq.Context.instance().socket(zmq.SUB) as stalled,
        background(*COMMAND, "daemon", path, stderr=subprocess.DEVNULL) as daemon,
    ):
        stalled.setsockopt(zmq.RCVHWM, 1)
        stalled.setsockopt(zmq.RCVBUF, 1024)
        stalled.connect(subscriber.endpoint)
        stalled.subscribe("")
        statuses(subscriber, lambda s: s["observed_share"])
        # No file may grow any more, which is what a full disk does.
        resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
        for trouble in ("d.jsonl", "h.sqlite", "subscriber is not keeping up"):
            statuses(subscriber, lambda s, trouble=trouble: trouble in str(s["problems"]))
        resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        count = len(subscriber.records("decision"))
        wait_until(lambda: len(subscriber.records("decision")) > count + 10_000)
        daemon.terminate()
        assert daemon.wait(30) == 0
    assert all(json.loads(line) for line in (tmp_path / "d.jsonl").open())
    last = statuses(subscriber, lambda s: s["state"] == "finished")[0]
    saved_s = sum(p.busy_s + p.idle_s + p.unknown_s for p in read_periods(tmp_path / "h.sqlite", False))
    assert saved_s == pytest.approx((last["samples"] + last["dropped_samples"]) / 1e6, abs=0.01)


def test_idle_threads_do_not_spin():
    """Not a speed test: a spinning thread would use a whole core however slow the source."""
    program = (
        "import time, numpy as np, specsense_blocks as s; sensor = s.Sensor(rate=1e6, detectors='mlp', noise_db=0, live=True)\n"
        "x = np.random.default_rng(0).standard_normal(20000).view(complex); sensor.process(np.random.default_rng(1).standard_normal(2 * 10**6).view(complex)); time.sleep(2); idle = 0\n"
        "for _ in range(20): sensor.process(x); before = time.process_time(); time.sleep(0.05); idle += time.process_time() - before\n"
        "print(idle)"
    )
    assert float(subprocess.run([COMMAND[0], "-c", program], capture_output=True, check=True).stdout) < 0.2
