"""The command line, run as a user runs it."""

import json
import re
import signal
import socket
import subprocess
import sys

import msgspec
import numpy as np
import pytest
import sigmf
from matplotlib.image import imread
from support import COMMAND, background, free_port, read_lines, specsense, wait_until

from specsense_blocks import open_recording, sense


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    path = tmp_path_factory.mktemp("ism") / "ism.sigmf-meta"
    specsense("simulate", "ism", path, "--format", "ci16")
    return path


def test_with_no_options_it_says_what_it_assumed_and_found(recording):
    printed = specsense("sense", recording).stdout
    for part in ("1.024 MS/s", "ci16_le from its metadata", "Pfa 0.001", "OFDM 256/64", "12 signals; occupancy 34."):
        assert part in printed


def test_the_flowgraph_the_api_and_a_subscriber_agree(recording, subscriber, tmp_path):
    options = {"interval": "144us", "detectors": "ed,cp,mlp", "profile": "ofdm64"}
    flags = [f"--{key}={value}" for key, value in options.items()]
    outputs = "--decisions", tmp_path / "d.jsonl", "--events", tmp_path / "e.jsonl", "--publish", subscriber.endpoint
    with background(
        *COMMAND, "sense", recording, *flags, *outputs, "--wait-subscribers", 1, "--name", "roof"
    ) as process:
        wait_until(lambda: [status for status in subscriber.records("status") if status["state"] == "finished"])
        assert process.wait(60) == 0
    records = json.loads(msgspec.json.encode(list(sense(recording, **options))))
    assert subscriber.records("decision") == read_lines(tmp_path / "d.jsonl") == [r for r in records if "state" in r]
    assert (
        [e for e in subscriber.records("event") if not e["ongoing"]]
        == read_lines(tmp_path / "e.jsonl")
        == [r for r in records if r.get("ongoing") is False]
    )
    messages = subscriber.messages["decision"]
    assert [(m["sensor"], m["run"], m["seq"]) for m in messages] == [
        ("roof", messages[0]["run"], n) for n in range(len(messages))
    ]


def test_without_gnu_radio_and_from_a_pipe_the_records_are_the_same(recording):
    expected = specsense("sense", recording, "--decisions", "-").stdout
    hidden = "import sys; sys.modules['gnuradio'] = None; from specsense_blocks.cli.main import main; main()"
    assert (
        subprocess.run(
            [sys.executable, "-c", hidden, "sense", recording, "--decisions", "-"], capture_output=True, text=True
        ).stdout
        == expected
    )
    flags = "--format", "cs16", "--rate", "1.024M", "--freq", "433.92M", "--decisions", "-"
    assert (
        specsense("sense", "-", *flags, input=recording.with_suffix(".sigmf-data").read_bytes()).stdout.decode()
        == expected
    )
    assert len(expected.splitlines()) == 2000


def test_annotations_are_valid_match_the_events_and_keep_the_truth(recording, tmp_path, in_process):
    out = recording.with_name("found.sigmf-meta")
    for _ in range(2):  # a second run replaces only our own
        assert (
            in_process(
                "sense", recording, "--annotate", out, "--events", tmp_path / "e.jsonl", "--plot", tmp_path / "p.png"
            )[0]
            == 0
        )
    annotated = sigmf.fromfile(out)
    annotated.validate()
    ours = [a for a in annotated.get_annotations() if a.get("core:generator") == "specsense"]
    fields = "sample_start", "sample_count"
    assert sorted([a[f"core:{f}"] for f in fields] + [a["core:freq_lower_edge"]] for a in ours) == sorted(
        [e[f] for f in fields] + [e["freq_lower_hz"]] for e in read_lines(tmp_path / "e.jsonl")
    )
    assert len(annotated.get_annotations()) == len(ours) + 12
    assert len(annotated) == 2_048_000
    picture = imread(tmp_path / "p.png")
    assert np.sum(np.all(np.isclose(picture[..., :3], [0, 1, 1], atol=0.2), axis=-1)) > 500  # the boxes


def test_annotations_can_point_at_a_wav_file(tmp_path, in_process):
    import soundfile

    soundfile.write(tmp_path / "a.wav", 0.01 * np.random.default_rng(0).standard_normal((50_000, 2)), 48_000)
    assert in_process("sense", tmp_path / "a.wav", "--annotate", tmp_path / "a.sigmf-meta")[0] == 0
    sigmf.validate.validate(json.loads((tmp_path / "a.sigmf-meta").read_text()))
    with open_recording(tmp_path / "a.wav") as direct, open_recording(tmp_path / "a.sigmf-meta") as described:
        assert np.array_equal(direct.read(), described.read())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("missing.cu8", "check the path"),
        ("empty_1Msps.cu8", "is empty"),
        ("short_1Msps.cu8", "shorten --interval"),
        ("short_1Msps.cu8 --interval 100us", "--noise-db"),
        ("plain.bin --rate 1M", "try --format cu8"),
        ("plain.bin --format cu8", "--rate"),
        ("plain.bin --format xyz --rate 1M", "unknown sample format"),
        ("sim:ofdm --detectors sea-tf", "did you mean 'sae-tf'"),
        ("sim:ofdm --detectors broken.onnx", "not a working ONNX model"),
        ("sim:ofdm --device gpu", "--device"),
        ("sim:ofdm --pfa often", "--pfa"),
        ("sim:ofdm --rate fast", "like 433.92M"),
        ("sim:ofdm --publish 5555", "tcp://127.0.0.1:5555"),
        ("sim:ofdm --decisions nowhere/d.jsonl", "folder that exists"),
        ("sim:ofdm --decisions x.jsonl --events x.jsonl", "another output"),
        ("sim:ofdm --colour", "No such option"),
        ("sim:odfm", "did you mean 'ofdm'"),
        ("plain.bin --format cu8 --rate 1M --decisions link.jsonl", "an input"),
        ("rtl_tcp://127.0.0.1:1 --rate 500k --freq 100M", "change --rate"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(arguments, message, tmp_path, monkeypatch, in_process):
    monkeypatch.chdir(tmp_path)
    samples = np.random.default_rng(0).normal(127.5, 4, 20_000).astype(np.uint8).tobytes()
    for name, body in {
        "empty_1Msps.cu8": b"",
        "short_1Msps.cu8": samples[:600],
        "plain.bin": samples,
        "broken.onnx": b"junk",
    }.items():
        (tmp_path / name).write_bytes(body)
    (tmp_path / "link.jsonl").symlink_to("plain.bin")
    status, _, error = in_process("sense", *arguments.split())
    assert (status, error.count("\n")) == (2, 1)
    assert message in error
    assert (tmp_path / "plain.bin").read_bytes() == samples


def test_a_port_in_use_truncates_no_file(tmp_path, in_process):
    (tmp_path / "d.jsonl").write_text(kept := '{"schema":1,"sample_start":0}')
    with socket.create_server(("127.0.0.1", port := free_port())):
        status, _, error = in_process(
            "sense", "sim:ofdm", "--publish", f"tcp://127.0.0.1:{port}", "--decisions", tmp_path / "d.jsonl"
        )
    assert (status, "already in use" in error, (tmp_path / "d.jsonl").read_text()) == (2, True, kept)


def test_a_full_disk_is_a_failure(in_process):
    status, _, error = in_process("sense", "sim:ofdm", "--decisions", "/dev/full", "-q")
    assert (status, error) == (1, "specsense: cannot write /dev/full: No space left on device\n")


def test_ctrl_c_flushes_the_outputs(tmp_path):
    decisions, events = tmp_path / "d.jsonl", tmp_path / "e.jsonl"
    with background(
        *COMMAND,
        "sense",
        "sim:qpsk,duration=1h,on=2h",
        "--decisions",
        decisions,
        "--events",
        events,
        stderr=subprocess.PIPE,
    ) as process:
        wait_until(lambda: decisions.exists() and decisions.stat().st_size > 500_000)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
        assert b"Traceback" not in process.stderr.read()
    (event,), last = read_lines(events), read_lines(decisions)[-1]
    assert event["sample_start"] + event["sample_count"] >= last["sample_start"]


def test_the_demo_publishes_and_watch_follows_it():
    endpoint, other = (f"tcp://127.0.0.1:{free_port()}" for _ in range(2))
    with (
        background(
            *COMMAND, "watch", endpoint, other, "--until-finished", stdout=subprocess.PIPE, text=True
        ) as watcher,
        background(
            *COMMAND,
            "sense",
            "sim:pmr446",
            "--channels",
            "pmr446",
            "--publish",
            other,
            "--wait-subscribers",
            1,
            "--name",
            "[red]pmr",
        ),
    ):
        lines = specsense("demo", "--duration", "2s", "--publish", endpoint).stdout.splitlines()
        watched = watcher.communicate(timeout=120)[0]
    rates = {line.split()[0]: [float(cell[:-1]) for cell in line.split()[2:]] for line in lines if line.endswith("%")}
    assert list(rates) == ["ed", "cp", "cm", "sae-tf", "mlp", "fused"]
    assert rates["fused"][0] > 95 and rates["fused"][1] < 4
    assert watched.count("finished") == 2 and "demo" in watched and "[red]pmr" in watched


def test_models_lists_each_model_and_the_provider(in_process):
    assert all(part in in_process("models")[1] for part in ("sae-tf with --profile wifi", "ExecutionProvider"))
    assert "extrapolated" in in_process("models", "mlp")[1]


def test_the_limit_is_stated_and_proved_on_request(in_process):
    said = in_process("sense", "sim:noise,duration=2s", "--prove-limit")[1]
    assert "Detection limit: 50 us above" in said
    pairs = re.findall(r"s: (\S+) dBFS, where (\S+) dBFS was stated", said)
    assert [float(found) - float(stated) for found, stated in pairs] == pytest.approx([0] * 3, abs=1)
