"""Every flowgraph in apps/, compiled in a fresh home folder and run."""

import os
import subprocess
import sys

import numpy as np
import pytest
from support import ROOT, specsense

RUNNER = """
import importlib, json, sys, time
from PyQt5 import Qt
application = Qt.QApplication([])
name, arguments, steps = sys.argv[1], json.loads(sys.argv[2]), sys.argv[3:]
graph = getattr(importlib.import_module(name), name)(**arguments)
def play(until):
    while not until():
        application.processEvents()
        time.sleep(0.02)
for step in steps:
    exec(step)
graph.stop()
graph.wait()
"""


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("GRC_", "XDG_"))} | {
        "HOME": str(home),
        "QT_QPA_PLATFORM": "offscreen",
    }
    assert "run specsense install-blocks" in specsense("doctor", env=environment, status=1).stdout
    specsense("install-blocks", env=environment)
    assert "fault" not in specsense("doctor", env=environment).stdout
    subprocess.run(
        ["grcc", "-o", home, *sorted((ROOT / "apps").glob("*.grc"))], env=environment, check=True, capture_output=True
    )
    return home, environment


def play(compiled, name, arguments, *steps, environment=None):
    import json

    home, own = compiled
    done = subprocess.run(
        [sys.executable, "-c", RUNNER, name, json.dumps(arguments), *steps],
        cwd=home,
        env=(environment or {}) | own,
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_every_flowgraph_has_a_test(compiled):
    assert {path.stem for path in compiled[0].glob("*.py")} == {
        "five_detectors",
        "qpsk_mlp",
        "replay",
        "live_radio",
        "listen_before_talk",
    }


@pytest.mark.parametrize(
    ("name", "block", "detectors", "busy"),
    [
        ("five_detectors", "framer", 5, (0.25, 0.55)),
        ("qpsk_mlp", "framer", 2, (0.25, 0.55)),
        ("replay", "sensor", 2, (0.3, 0.5)),
    ],
)
def test_simulated_flowgraphs_decide(compiled, subscriber, name, block, detectors, busy):
    play(
        compiled,
        name,
        {"endpoint": subscriber.endpoint},
        "graph.start()",
        f"play(lambda: graph.{block}.nitems_read(0) > 3e6)",
    )
    decisions = [d for d in subscriber.records("decision") if d["state"] != "unknown"]
    assert len(decisions[-1]["detectors"]) == detectors
    assert busy[0] < np.mean([d["state"] == "busy" for d in decisions]) < busy[1]


def test_the_live_radio_follows_its_slider(compiled, subscriber, soapy_environment):
    steps = (
        "graph.start()",
        "play(lambda: graph.sensor.nitems_read(0) > 1e6)",
        "graph.set_freq(100e6)",
        "play(lambda: graph.sensor.nitems_read(0) > 3e6)",
    )
    play(
        compiled,
        "live_radio",
        {"endpoint": subscriber.endpoint, "driver": "test", "antenna": "A", "samp_rate": 1e6},
        *steps,
        environment=soapy_environment,
    )
    for lower_hz, share in ((433.42e6, 0), (99.5e6, 1)):
        states = [
            d["state"]
            for d in subscriber.records("decision")
            if d["freq_lower_hz"] == lower_hz and d["state"] != "unknown"
        ]
        assert np.mean(np.array(states) == "busy") == pytest.approx(share, abs=0.04)


def test_listening_before_talking_avoids_collisions(compiled, subscriber):
    def collisions(sensing):
        probe = "from gnuradio import blocks; sink = blocks.vector_sink_f(); graph.connect(graph.collision, sink)"
        steps = (
            probe,
            f"graph.set_sensing({sensing})",
            "graph.start()",
            "play(lambda: graph.collision.nitems_read(0) > 2.5e6)",
        )
        return float(
            play(
                compiled,
                "listen_before_talk",
                {"endpoint": subscriber.endpoint},
                *steps,
                "graph.stop(); graph.wait(); print(sum(sink.data()) / len(sink.data()))",
            ).split()[-1]
        )

    assert collisions(1) < 0.04 < 0.3 < collisions(0)


def test_doctor_names_a_numpy_mismatch(tmp_path):
    (tmp_path / "gnuradio").mkdir()
    (tmp_path / "gnuradio" / "__init__.py").write_text("raise ImportError('numpy.core.multiarray failed to import')")
    assert (
        "pip install 'numpy<2'" in specsense("doctor", env=os.environ | {"PYTHONPATH": str(tmp_path)}, status=1).stdout
    )
