"""Alerts on their way out, and emitters across restarts."""

import contextlib
import http.server
import json
import shutil
import socket
import sqlite3
import subprocess
import sys
import threading

import pytest
from support import COMMAND, background, free_port, read_lines, specsense, wait_until

from specsense_blocks.outputs import courier
from specsense_blocks.outputs.fanout import Problems
from specsense_blocks.outputs.lines import Policy
from specsense_blocks.outputs.receivers import Webhook
from specsense_blocks.records import Alert

BEACON = '{ signal = "fsk", offset = "-60k", snr_db = 5, start = 0.7, on = "40ms", off = "210ms" }'
NEWCOMER = '{ signal = "ook", offset = "50k", snr_db = 5, start = 3.2, on = "1.5s" }'
NASTY = '$(touch owned); "x" \\ \u00e9'
SENSE = "sense", "sim:new.toml", "--learn", "2s", "--name", NASTY, "-q"


@pytest.fixture(autouse=True)
def scenes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, emitters in (("old", BEACON), ("new", f"{BEACON}, {NEWCOMER}")):
        (tmp_path / f"{name}.toml").write_text(
            f'rate = "250k"\nfreq = "433.92M"\nduration = 5\nemitters = [{emitters}]'
        )


@contextlib.contextmanager
def web_server(*statuses):
    """It answers with these statuses, and then with 200."""
    posts, left = [], list(statuses)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body, status = self.rfile.read(int(self.headers["Content-Length"])), left.pop(0) if left else 200
            posts.append((status, json.loads(body), self.headers["Authorization"]))
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port, posts
        server.shutdown()


@pytest.mark.skipif(not shutil.which("mosquitto"), reason="needs Debian's mosquitto and mosquitto-clients")
def test_a_live_newcomer_reaches_a_broker_a_webhook_a_command_and_zmq(tmp_path, subscriber):
    port = free_port()
    keep = "import os, sys; open('got', 'wb').write(sys.stdin.buffer.read() + os.environ['SPECSENSE_KIND'].encode())"
    with background("mosquitto", "-p", port, stderr=subprocess.PIPE) as broker, web_server(503) as (web, posts):
        wait_until(lambda: b"running" in broker.stderr.readline())
        with background(
            "mosquitto_sub", "-h", "127.0.0.1", "-p", port, "-t", "rf/alerts", "-C", 1, stdout=subprocess.PIPE
        ) as sub:
            wait_until(lambda: b"New client" in broker.stderr.readline())
            places = (
                "--mqtt",
                f"mqtt://127.0.0.1:{port}/rf/alerts",
                "--webhook",
                f"http://me:s3cret@127.0.0.1:{web}/hook",
            )
            places += "--on-alert", f'{sys.executable} -c "{keep}"', "--publish", subscriber.endpoint
            said = specsense(*SENSE, "--realtime", *places).stderr
            alert = json.loads(sub.communicate(timeout=30)[0])
    assert (alert["sensor"], alert["kind"], alert["emitter"]["kind"]) == (NASTY, "new", "ook")
    assert alert["time_s"] - alert["emitter"]["first_seen_s"] < 1.5  # of signal
    assert posts == [(503, alert, "Basic bWU6czNjcmV0"), (200, alert, "Basic bWU6czNjcmV0")]
    assert "status 503" in said and "s3cret" not in said
    body, kind = (tmp_path / "got").read_text().split("\n")
    assert (json.loads(body), kind) == (alert, "new") and not (tmp_path / "owned").exists()
    assert [record | {"sensor": NASTY} for record in subscriber.records("alert")] == [alert]
    assert {record["kind"] for record in subscriber.records("emitter")} >= {"fsk", "ook"}


def test_a_replay_fails_if_an_alert_is_not_delivered(tmp_path):
    with web_server(302, 302, 302) as (port, _):
        places = "--webhook", f"http://127.0.0.1:{port}", "--mqtt", f"mqtt://127.0.0.1:{free_port()}"
        said = specsense(*SENSE, *places, "--alerts", "a", status=1).stderr
    assert "status 302" in said and "Connection refused" in said and "1 alert did not reach" in said
    assert len(read_lines(tmp_path / "a")) == 1


def test_a_receiver_that_never_answers_holds_up_nothing_and_its_queue_is_bounded():
    fields = {"kind": "new", "ongoing": True, "time": None, "time_s": 0, "freq_lower_hz": 0, "freq_upper_hz": 1}
    with socket.create_server(("127.0.0.1", 0)) as silent:
        hook, policy = (
            Webhook(f"http://127.0.0.1:{silent.getsockname()[1]}"),
            Policy(True, threading.Event(), Problems()),
        )
        output = courier.Courier(hook, "s", policy)
        output.write([Alert(id=number, emitter=None, **fields) for number in range(3 * courier.MAX_WAITING)])
        assert len(output._waiting) <= courier.MAX_WAITING and "piling up" in policy.problems.current()[0]
        output.close()
    assert "3000 alerts did not reach" in str(policy.problems.current())


@pytest.mark.parametrize(
    ("flag", "value"),
    [
        ("--mqtt", "localhost:1883"),
        ("--mqtt", "mqtt://127.0.0.1/a/#"),
        ("--webhook", "file:///x"),
        ("--on-alert", "no-such-program"),
        ("--on-alert", "cat > x"),
        ("--ignore", "434M"),
        ("--extract-format", "cu8"),
    ],
)
def test_mistakes_are_refused_before_sensing(in_process, flag, value):
    status, _, said = in_process(*SENSE, flag, value)
    assert status == 2 and said.count("\n") == 1


def test_the_daemon_remembers_emitters_their_names_and_what_it_has_learnt(tmp_path):
    def daemon(scene):
        outputs = 'outputs = { history = "h", alerts = "a" }'
        (tmp_path / "d.toml").write_text(f'source = "sim:{scene}.toml"\nalerts.learn = "4.5s"\n{outputs}')
        specsense("daemon", "d.toml")
        return [json.loads(line) for line in specsense("emitters", "h", "--json").stdout.splitlines()]

    (first,) = daemon("old")
    specsense("name", "h", first["id"], NASTY)
    again, new = daemon("new")
    assert (again["id"], again["name"], again["events"]) == (first["id"], NASTY, 2 * first["events"])
    assert again["period_s"] == pytest.approx(0.25, rel=0.01) and again["first_seen"] == first["first_seen"]
    daemon("new")
    assert [(a["kind"], a["ongoing"], a["emitter"]["id"]) for a in read_lines(tmp_path / "a")] == [
        ("new", True, new["id"])
    ]
    assert sqlite3.connect(tmp_path / "h").execute("SELECT count(*) FROM alerts").fetchone() == (1,)
    assert (
        NASTY in specsense("emitters", "h").stdout
        and "no emitter 99" in specsense("name", "h", 99, "x", status=2).stderr
    )


def test_a_restart_neither_ends_a_jam_nor_misses_what_is_now_ignored(tmp_path):
    for start_s in (6, 0):
        jammer = f'{{ signal = "noise", snr_db = 12, start = {start_s} }}'
        (tmp_path / "s.toml").write_text(f'rate = "250k"\nduration = 9\nemitters = [{BEACON}, {jammer}]')
        ignore = 'sensor.ignore = "-70k:-50k"' * (not start_s)
        (tmp_path / "d.toml").write_text(
            f'source = "sim:s.toml"\nalerts.learn = 2\n{ignore}\noutputs = {{ history = "h", alerts = "a" }}'
        )
        specsense("daemon", "d.toml")
    assert [(alert["kind"], alert["ongoing"]) for alert in read_lines(tmp_path / "a")] == [("jammed", True)]


def test_a_running_daemon_takes_a_name_and_tells_of_a_dead_radio(tmp_path, rtl_tcp, subscriber):
    outputs = f'outputs = {{ history = "h", emitters = "e", publish = "{subscriber.endpoint}" }}'
    (tmp_path / "d.toml").write_text(
        f'source = "{rtl_tcp.url}"\nsensor = {{ freq = "100M", rate = "1M" }}\nalerts.learn = 0\n{outputs}'
    )
    with background(*COMMAND, "daemon", "d.toml") as process:
        wait_until(lambda: subscriber.records("alert") and specsense("emitters", "h", "--json").stdout)
        specsense("name", "h", 1, "beacon")
        wait_until(lambda: len(subscriber.records("alert")) == 2)
        rtl_tcp.stop()
        wait_until(lambda: len(subscriber.records("alert")) == 3)
        rtl_tcp.start()
        wait_until(lambda: len(subscriber.records("alert")) == 4)
        process.terminate()
        assert process.wait(30) == 0
    said = [(alert["kind"], alert["id"], alert["ongoing"]) for alert in subscriber.records("alert")]
    assert said == [("new", 1, True), ("new", 1, False), ("dead", 2, True), ("dead", 2, False)]
    assert [(emitter["name"], emitter["kind"]) for emitter in read_lines(tmp_path / "e")] == [("beacon", "carrier")]


def test_watch_filters_and_shows_a_signal_as_it_starts():
    endpoint = f"tcp://127.0.0.1:{free_port()}"
    watch = *COMMAND, "watch", endpoint, "--until-finished"
    with (
        background(*watch, "--kind", "ook", stdout=subprocess.PIPE, text=True) as by_kind,
        background(
            *watch, "--json", "--only", "events", "--range", "433.8M:433.9M", stdout=subprocess.PIPE
        ) as by_range,
    ):
        specsense(*SENSE, "--publish", endpoint, "--wait-subscribers", 2)
        shown, lines = by_kind.communicate(timeout=60)[0], by_range.communicate(timeout=60)[0].splitlines()
    assert (shown.count("started"), shown.count("ended"), shown.count("ALERT"), shown.count("fsk")) == (1, 1, 1, 0)
    assert {(record["topic"], record["kind"]) for record in map(json.loads, lines)} == {("event", "fsk")}
