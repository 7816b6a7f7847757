"""A daemon among failing radios, stalled readers and changing configurations."""

import contextlib
import signal
import socket
import subprocess
import time
import urllib.error
import urllib.request
from pathlib import Path

import pytest
from fake_radios import CARRIER_HZ
from support import COMMAND, background, free_port, read_lines, specsense, wait_until

from specsense_blocks.history.reading import read_periods
from specsense_blocks.records import parse_time_ns


class Daemon:
    def __init__(self, folder, subscriber, source):
        self.path, self.log_path, self.port = folder / "d.toml", folder / "log", free_port()
        self.subscriber, self.source = subscriber, source
        self.configure()

    def configure(self, sensor='freq = "100M"', outputs="", radio=""):
        self.path.write_text(
            f'source = "{self.source}"\n[radio]\ntimeout = 1\n{radio}\n[sensor]\nrate = "1M"\n{sensor}\n[outputs]\n'
            f'web = {self.port}\npublish = "{self.subscriber.endpoint}"\nhistory = "h"\n{outputs}'
        )

    @contextlib.contextmanager
    def running(self, **keywords):
        with self.log_path.open("w") as log, background(*COMMAND, "daemon", self.path, stderr=log, **keywords) as made:
            self.process = made
            yield
            made.terminate()
            assert made.wait(30) == 0
        assert "Traceback" not in self.log_path.read_text()

    def status(self, condition):
        """Wait for a new status record."""
        seen = len(self.subscriber.records("status"))
        return wait_until(lambda: [s for s in self.subscriber.records("status")[seen:] if condition(s)], 60)[0]

    def reload(self, says, **changes):
        seen = len(self.log_path.read_text())
        self.configure(**changes)
        self.process.send_signal(signal.SIGHUP)
        wait_until(lambda: says in self.log_path.read_text()[seen:], 60)

    def health(self):
        try:
            return urllib.request.urlopen(f"http://127.0.0.1:{self.port}/healthz", timeout=20).status
        except urllib.error.HTTPError as error:
            return error.code


def observing(status):
    return status["observed_share"] == 1 and status["state"] == "running"


@pytest.fixture
def daemon(tmp_path, subscriber, rtl_tcp):
    return Daemon(tmp_path, subscriber, rtl_tcp.url)


def test_a_radio_that_sends_only_zeros_is_unhealthy_and_reconnected(daemon, rtl_tcp):
    rtl_tcp.zeros = True
    with daemon.running():
        daemon.status(lambda s: "stand still" in str(s["problems"]))
        assert daemon.health() == 503
        wait_until(lambda: rtl_tcp.connections > 1)
        rtl_tcp.zeros = False
        daemon.status(observing)


def test_a_lost_byte_is_reported_and_makes_no_mirror(daemon, rtl_tcp):
    with daemon.running():
        daemon.status(observing)
        rtl_tcp.lose_a_byte = True
        daemon.status(lambda s: "lost a byte" in str(s["problems"]))
        daemon.status(observing)
    events = [e for e in daemon.subscriber.records("event") if e["snr_db"] > 10]
    assert {round((e["freq_lower_hz"] + e["freq_upper_hz"]) / 2, -4) for e in events} == {CARRIER_HZ}


def test_a_lost_byte_shows_in_a_quiet_band_too(rtl_tcp):
    command = "sense", rtl_tcp.url, "--rate", "250k", "--freq", "200M", "--duration", 3, "-q"
    with background(*COMMAND, *command, stderr=subprocess.PIPE, text=True) as process:
        wait_until(lambda: rtl_tcp.commands)
        rtl_tcp.lose_a_byte = True
        assert process.wait(60) == 0 and "lost a byte" in process.stderr.read()
    assert rtl_tcp.connections == 2


def test_a_link_that_splits_samples_has_lost_no_byte(rtl_tcp):
    rtl_tcp.split = True
    done = specsense("sense", rtl_tcp.url, "--rate", "250k", "--freq", "100M", "--duration", 2, "-q")
    assert not done.stderr and rtl_tcp.connections == 1


def test_a_radio_that_is_absent_from_the_start_is_unknown_time(daemon, rtl_tcp):
    rtl_tcp.stop()
    with daemon.running():
        daemon.status(lambda s: s["dropped_samples"] > 1e6)
        rtl_tcp.start()
        daemon.status(observing)
        ended = time.time()
    periods, began = read_periods(daemon.path.with_name("h"), False), daemon.subscriber.records("decision")[0]["time"]
    assert sum(p.unknown_s for p in periods) > 1
    total_s = sum(p.busy_s + p.idle_s + p.unknown_s for p in periods)
    assert total_s == pytest.approx(ended - parse_time_ns(began) / 1e9, abs=0.5)


def test_a_reader_that_has_stalled_stops_nothing(tmp_path, subscriber):
    daemon = Daemon(tmp_path, subscriber, "sim:noise")
    daemon.configure('interval = "50us"', 'decisions = "-"', "realtime = true\nloop = true")
    with daemon.running(stdout=subprocess.PIPE):
        daemon.status(lambda s: "reader of an output" in str(s["problems"]))
        daemon.status(lambda s: s["observed_share"])


def test_a_replay_waits_for_its_reader_but_not_after_sigterm(tmp_path):
    (tmp_path / "d.toml").write_text(
        'source = "sim:noise,duration=1h"\nsensor.interval = "50us"\noutputs.decisions = "-"'
    )
    with background(*COMMAND, "daemon", tmp_path / "d.toml", stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.terminate()
        assert process.wait(60) == 0


def test_web_clients_that_trickle_shut_nobody_out(daemon):
    with daemon.running(), contextlib.ExitStack() as clients:
        daemon.status(observing)
        for _ in range(200):
            clients.enter_context(socket.create_connection(("127.0.0.1", daemon.port))).send(b"GET / HT")
        assert urllib.request.urlopen(f"http://127.0.0.1:{daemon.port}/metrics", timeout=4).status == 200


def test_sighup_reloads_everything_or_keeps_the_old_and_says_why(daemon, rtl_tcp):
    channels = 'freq = "100M"\nchannels = "99.95M:100.15M:100k"'
    with daemon.running(), socket.create_server(("127.0.0.1", 0)) as taken:
        daemon.status(observing)
        daemon.reload("reloading", sensor=channels, outputs='decisions = "new"', radio="gain_db = 20.7")
        daemon.status(observing)
        assert (4, 207) in rtl_tcp.commands and daemon.health() == 200
        daemon.reload("not reloaded: ", sensor="frq = 1")
        daemon.reload("not reloaded: rtl_tcp", sensor='freq = "2437M"')
        daemon.reload("not reloaded: cannot publish", outputs=f'pmt = "tcp://127.0.0.1:{taken.getsockname()[1]}"')
        daemon.status(observing)
    decisions = read_lines(daemon.path.with_name("new"))
    assert {d["channel"] for d in decisions} == {"1", "2", "3"} and decisions[-2]["state"] == "busy"
    assert [s["state"] for s in daemon.subscriber.records("status")].count("finished") <= 1


def test_a_bad_retune_while_the_radio_is_away_is_undone_when_it_returns(daemon, rtl_tcp):
    with daemon.running():
        daemon.status(observing)
        rtl_tcp.stop()
        daemon.status(lambda s: s["state"] == "reconnecting")
        daemon.reload("at 2.437 GHz", sensor='freq = "2437M"')
        rtl_tcp.start()
        assert daemon.status(observing)["freq_hz"] == 100e6 and "not reloaded" in daemon.log_path.read_text()


def test_sighup_during_start_up_and_to_a_frequency_out_of_range(tmp_path, subscriber, soapy_environment):
    daemon = Daemon(tmp_path, subscriber, "soapy:driver=test,like=lime")
    with daemon.running(env=soapy_environment):
        wait_until(lambda: "numpy" in Path(f"/proc/{daemon.process.pid}/maps").read_text())
        daemon.process.send_signal(signal.SIGHUP)
        daemon.status(observing)
        for freq in ("9G", "3.75G"):
            daemon.reload("not reloaded: soapy", sensor=f'freq = "{freq}"')
        assert daemon.status(observing)["freq_hz"] == 100e6
        daemon.reload("tuned to 101000000 Hz", sensor='freq = "101M"')
        daemon.status(lambda s: observing(s) and s["freq_hz"] == 101e6)


def test_a_reload_lets_go_of_a_dongle_before_it_opens_it_again(tmp_path, subscriber, dongle_environment):
    daemon = Daemon(tmp_path, subscriber, "soapy:driver=rtlsdr")
    with daemon.running(env=dongle_environment):
        daemon.status(observing)
        daemon.source += ",serial=1"  # or SoapySDR would hand over the device that is open already
        daemon.reload("gain of 20.7 dB", radio="gain_db = 20")
        daemon.status(observing)
    assert "cannot open" not in daemon.log_path.read_text()


@pytest.mark.parametrize(
    "line", ["name = 1" + "0" * 5000, 'outputs.history = "a\\u0000b"', "sensor.rate = 1" + "0" * 400]
)
def test_odd_configurations_are_one_line(tmp_path, line):
    (tmp_path / "d.toml").write_text(f'source = "sim:noise"\n{line}')
    assert specsense("daemon", tmp_path / "d.toml", status=2).stderr.count("\n") == 1
