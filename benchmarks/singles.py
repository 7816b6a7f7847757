"""The rows of speed.py that are not a rate of samples through the sensor."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from speed import COMMAND, seconds

from specsense_blocks import sense
from specsense_blocks.detectors.registry import Setting, build_detector
from specsense_blocks.outputs.publisher import Publisher
from specsense_blocks.profiles import find_profile
from specsense_blocks.simulation.waveform import white_noise

SUBSCRIBER = """
import sys, zmq
socket = zmq.Context().socket(zmq.SUB); socket.connect(sys.argv[1]); socket.subscribe("decision")
for _ in range(int(sys.argv[2])): socket.recv_multipart()
"""


def noise(*shape: int) -> np.ndarray:
    return white_noise(np.random.default_rng(0), *shape)


def command(*arguments: object) -> float:
    return seconds(lambda: subprocess.run([*COMMAND, *map(str, arguments)], check=True, capture_output=True), 3)


def one_window(folder: Path) -> str:
    detector, window = build_detector("sae-tf", Setting(144, profile=find_profile("ofdm64"))), noise(144)
    return f"{1e6 * seconds(lambda: detector.detect(window), 2001):.0f} us, to the p-value; the paper takes 647 us"


def publishing(folder: Path) -> str:
    decisions = list(
        sense(
            noise(160 * 256 * 100),
            rate=20e6,
            interval="8us",
            noise_db=0,
            detectors="ed,sae-tf",
            profile="wifi",
            events=False,
        )
    )
    publisher, repeats = Publisher("tcp://127.0.0.1:*", lossless=True), 40
    with subprocess.Popen([sys.executable, "-c", SUBSCRIBER, publisher.endpoint, str(100 * repeats)]) as subscriber:
        publisher.wait_for(1)
        taken = seconds(lambda: ([publisher.write(decisions) for _ in range(repeats)], subscriber.wait()))
    publisher.close()
    return f"{len(decisions) * repeats / taken:,.0f} a second, received by another process"


def making_and_publishing(folder: Path) -> str:
    flags = (
        "--rate",
        "20M",
        "--interval",
        "8us",
        "--detectors",
        "ed",
        "--noise-db",
        -30,
        "--decisions",
        "/dev/null",
        "-q",
    )
    small, large = (
        seconds(lambda n=n: subprocess.run([*COMMAND, "sense", folder / f"{n}.cf32", *map(str, flags)], check=True))
        for n in (10**7, 10**8)
    )
    return f"{9e7 / 160 / (large - small):,.0f} a second, once started"


def wav_channels(folder: Path) -> str:
    subprocess.run(
        [*COMMAND, "simulate", "pmr446,duration=10s", folder / "pmr", "--format", "ci16"],
        check=True,
        capture_output=True,
    )
    import soundfile

    samples, path = np.fromfile(folder / "pmr.sigmf-data", np.int16).reshape(-1, 2), folder / "pmr.wav"
    tools = {"specsense": [*COMMAND, "sense", path, "--freq", "446.1M", "--channels", "pmr446"]}
    if peer := shutil.which("substation"):  # from PyPI; it also demodulates what it finds
        tools["substation"] = [peer, "--band", "pmr", "--iq-file", path, "--center-freq", "446.1e6"]
    times: dict[str, list[float]] = {name: [] for name in tools}
    for repeats in (1, 1, 10):  # the first only warms the caches
        soundfile.write(path, np.tile(samples, (repeats, 1)), 1_024_000)
        for name, tool in tools.items():
            times[name].append(
                seconds(lambda tool=tool: subprocess.run(tool, cwd=folder, check=True, capture_output=True), 3)
            )
    return "; ".join(
        f"{name} {10 * len(samples) / long / 1e6:.1f} MS/s ({9 * len(samples) / (long - short) / 1e6:.1f} once started)"
        for name, (_, short, long) in times.items()
    )


def first_result(folder: Path) -> str:
    subprocess.run([*COMMAND, "simulate", "ism,duration=0.5s", folder / "small"], check=True, capture_output=True)
    return f"{command('sense', folder / 'small.sigmf-meta'):.2f} s"


ROWS = {
    "One window through SAE-TF, Python API": one_window,
    "Decisions published on ZMQ": publishing,
    "8 us decisions made and written, command": making_and_publishing,
    "16 channels from a WAV file, whole command": wav_channels,
    "--help": lambda folder: f"{command('--help'):.2f} s",
    "A first result from a small file": first_result,
}
