"""Helpers that many tests share."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import zmq
from scipy import stats

from specsense_blocks import Decision, Event, Sensor
from specsense_blocks.outputs.sigmf import new_metadata
from specsense_blocks.recordings.formats import sample_format
from specsense_blocks.records import timestamp
from specsense_blocks.settings import load
from specsense_blocks.simulation.scene import Scene
from specsense_blocks.simulation.waveform import white_noise

ROOT = Path(__file__).parents[1]
RECORDINGS = Path(os.environ.get("SPECSENSE_RECORDINGS", ROOT.parent / "shared" / "recordings"))
needs_recordings = pytest.mark.skipif(
    not (RECORDINGS / "manifest.json").exists(), reason="set SPECSENSE_RECORDINGS to a folder of labelled recordings"
)
COMMAND = [sys.executable, "-m", "specsense_blocks"]


def noise(*shape, seed=0):
    return white_noise(np.random.default_rng(seed), *shape)


def scene(**table):
    return load(Scene, table)


def run(samples, hidden=False, **options):
    """The decisions, and the final events: with spurs and ghosts if `hidden`."""
    sensor = Sensor(**{"rate": 1e6} | options)
    records = sensor.process(samples) + sensor.flush()
    events = [r for r in records if isinstance(r, Event) and not r.ongoing and (hidden or r.listed)]
    return [r for r in records if isinstance(r, Decision)], events


def by_truth(decisions, scene):
    """The decisions that lie wholly in bursts, and those wholly outside."""
    on = np.zeros(scene.sample_count, bool)
    for burst in scene.bursts():
        on[burst.start : burst.stop] = True
    shares = [on[d.sample_start : d.sample_start + d.sample_count].mean() for d in decisions]
    return tuple([d for d, share in zip(decisions, shares, strict=True) if share == wanted] for wanted in (1, 0))


def busy_share(decisions):
    assert decisions
    return np.mean([decision.state == "busy" for decision in decisions])


def assert_rate(hits, low, high=None):
    """That boolean trials have a probability from `low` to `high`, within a 99.9% binomial interval."""
    hits = np.asarray(hits)
    assert hits.size
    least, most = stats.binom.ppf(0.0005, hits.size, low), stats.binom.ppf(0.9995, hits.size, high or low)
    assert least <= hits.sum() <= most, f"{hits.sum()} of {hits.size}, not {least:.0f} to {most:.0f}"


def specsense(*arguments, status=0, **keywords):
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text="input" not in keywords, timeout=240, **keywords
    )
    assert done.returncode == status, done.stderr
    return done


def read_lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return result


@contextlib.contextmanager
def background(*command, **keywords):
    with subprocess.Popen([*map(str, command)], **keywords) as process:
        try:
            yield process
        finally:
            process.kill()


class Subscriber:
    """Reads a publisher with pyzmq and json alone."""

    def __init__(self):
        self.endpoint = f"tcp://127.0.0.1:{free_port()}"
        self.socket = zmq.Context.instance().socket(zmq.SUB)
        self.socket.connect(self.endpoint)
        self.socket.subscribe("")
        self.messages = {topic: [] for topic in ("decision", "event", "status", "emitter", "alert")}

    def records(self, topic):
        while self.socket.poll(0):
            name, body = self.socket.recv_multipart()
            self.messages[name.decode()].append(json.loads(body))
        return [record for message in self.messages[topic] for record in message["records"]]


@contextlib.contextmanager
def chromium():
    from selenium import webdriver  # which a computer that only runs the GPU's tests may lack

    if not (driver := shutil.which("chromedriver")):
        pytest.skip("needs Chromium and chromedriver")
    options = webdriver.ChromeOptions()
    for flag in (
        "headless",
        "disable-gpu",
        "disable-quic",
        "no-first-run",
        "disable-background-networking",
        "disable-component-update",
        "disable-sync",
    ):
        options.add_argument(f"--{flag}")
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened


def record(path, samples, start_s, rate_hz=1e5, format="cf32", captures=()):
    """A SigMF pair at 446 MHz. `captures` are (sample, frequency, time)."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_suffix(".sigmf-data").write_bytes(sample_format(format).encode(samples.astype(np.complex64)))
    metadata = new_metadata(f"{format}_le", rate_hz, 446e6, round(start_s * 1e9))
    stated = [{"core:sample_start": n, "core:frequency": hz, "core:datetime": timestamp(s)} for n, hz, s in captures]
    path.with_suffix(".sigmf-meta").write_text(json.dumps(metadata | {"captures": stated or metadata["captures"]}))
