import json
import shutil
import subprocess

import numpy as np
import pmt
import pytest
from gnuradio import blocks, gr
from support import noise, scene, specsense

from specsense_blocks import open_recording
from specsense_blocks.gr.extract_block import ExtractBlock
from specsense_blocks.simulation.propagation import oscillator

PAIR = [
    {"signal": "fsk", "offset": "200k", "snr_db": 10, "start": 0.3, "on": 0.1},
    {"signal": "tone", "offset": "240k", "snr_db": 25, "start": 0.25, "on": 0.2},
]


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def extracts(folder):
    """In order of frequency: what is known of each, its samples and its annotation."""
    found = []
    for meta in folder.glob("*.sigmf-meta"):
        with open_recording(meta) as stream:
            found.append((stream.about, stream.read(), json.loads(meta.read_text())["annotations"][0]))
    return sorted(found, key=lambda each: each[0].freq_hz)


def test_each_signal_is_centred_filtered_and_decimated_and_the_block_gives_the_same(tmp_path):
    samples = scene(duration=0.7, emitters=PAIR).samples()
    samples.tofile("r_100M_1000k.cf32")
    specsense("sense", "r_100M_1000k.cf32", "--extract", "x")
    (about, cut, box), _ = found = extracts(tmp_path / "x")
    assert (about.freq_hz, about.rate_hz, box["core:label"]) == (pytest.approx(100.2e6, abs=500), 62_500, "fsk")
    powers, start = np.abs(cut) ** 2, box["core:sample_start"]
    assert (start, box["core:sample_count"]) == pytest.approx((2048, 6250), abs=40)
    # The neighbour is 15 dB stronger, and on throughout.
    assert (
        powers[start + 50 : start + 6200].mean() == pytest.approx(0.01, rel=0.05)
        and powers[200 : start - 50].mean() < 1e-4
    )

    graph, block, sink = gr.top_block(), ExtractBlock(rate=1e6, freq=1e8), blocks.message_debug()
    graph.connect(blocks.vector_source_c(samples), block)
    graph.msg_connect(block, "pdus", sink, "store")
    graph.run()
    pdus = sorted((pmt.to_python(sink.get_message(n)) for n in range(2)), key=lambda pdu: pdu[0]["rx_freq"])
    for (facts, sent), (about, cut, box) in zip(pdus, found, strict=True):
        assert (facts["rx_freq"], facts["rx_rate"], facts["kind"]) == (about.freq_hz, about.rate_hz, box["core:label"])
        assert np.allclose(sent, cut, atol=1e-4)


def test_a_signal_that_outlasts_what_is_held_is_written_once_from_its_onset(tmp_path):
    long = '{ signal = "tone", offset = "1M", start = 0.1, on = 2.3 }'
    (tmp_path / "s.toml").write_text(f'rate = "10M"\nduration = 2.6\nemitters = [{long}]')
    specsense("sense", "sim:s.toml", "--extract", "x")
    ((about, cut, box),) = extracts(tmp_path / "x")
    assert box["core:sample_count"] / about.rate_hz == pytest.approx(2.3, abs=0.001)
    start = box["core:sample_start"]
    inside = cut[start + 100 : start + box["core:sample_count"] - 100]
    steps = np.angle(inside[1:] * inside[:-1].conj())
    assert np.abs(cut[: start - 100]).max() < 0.5 * np.abs(inside).min() and np.ptp(steps) < 1  # there is no seam


def test_a_second_run_adds_only_what_is_different(tmp_path):
    for seed, files in ((0, 4), (0, 4), (1, 8)):
        scene(duration=0.7, seed=seed, emitters=PAIR).samples().tofile("r_1000k.cf32")
        specsense("sense", "r_1000k.cf32", "--extract", "x")
        assert len(list((tmp_path / "x").iterdir())) == files


@pytest.mark.skipif(not shutil.which("rtl_433"), reason="needs Debian's rtl-433")
def test_rtl_433_decodes_remote_controls_that_sent_at_once(tmp_path):
    samples, codes = noise(2_400_000), {0x1A2B + 0x1111 * n: 3 + n for n in range(6)}
    for n, (code, command) in enumerate(codes.items()):
        bits = [int(bit) for bit in f"{code:016b}{command:08b}0"]
        word = np.concatenate(
            [*(np.repeat([1, 0], [2808, 928] if bit else [928, 2808]) for bit in bits), np.zeros(26_000)]
        )
        keyed = np.tile(word, 4).astype(np.float32)
        samples[900_000 + 13_000 * n :][: len(keyed)] += (2 + n) * keyed * oscillator(0.09 * n - 0.25, 0, len(keyed))
    (samples / 50).tofile("r_433.92M_2000k.cf32")
    specsense("sense", "r_433.92M_2000k.cf32", "--extract", "x", "--extract-format", "cu8")
    decoded = {}
    for path in (tmp_path / "x").iterdir():
        assert path.name.endswith("M_250k.cu8")
        done = subprocess.run(
            ["rtl_433", "-c", "0", "-F", "json", "-r", f"x/{path.name}"], capture_output=True, check=True
        )
        decoded |= {
            m["id"]: m["cmd"] for m in map(json.loads, done.stdout.splitlines()) if m["model"] == "Generic-Remote"
        }
    assert decoded == codes
