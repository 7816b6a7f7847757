"""The GPU rows of speed.py. They need neither GNU Radio nor ZMQ.

./run python benchmarks/gpu.py [cuda|cpu]
"""

import sys

import numpy as np
import onnxruntime
from speed import FIVE, PAPER, RATE_HZ, seconds

from specsense_blocks import sense
from specsense_blocks.detectors.features import WindowFeatures
from specsense_blocks.detectors.network import CPU, CUDA, Device, load_model
from specsense_blocks.detectors.registry import Setting, build_detector, model_path
from specsense_blocks.profiles import find_profile
from specsense_blocks.simulation.waveform import white_noise

PAIR, PROFILE, BATCH = ("sae-tf", "mlp"), find_profile("ofdm64"), 16384


def plain_seconds_a_sample(name: str, device: Device) -> float:
    """`session.run` on features that are already made."""
    contract = load_model(path := model_path(name, PROFILE))[1].contract
    session = onnxruntime.InferenceSession(path, providers=[CUDA if device == "cuda" else CPU])
    features = {"features": np.ones((BATCH, WindowFeatures(contract).width), np.float32)}
    return seconds(lambda: session.run(None, features), 9) / (BATCH * contract.window)


def rates(device: Device) -> str:
    rows = white_noise(np.random.default_rng(0), 8, 2_000_200)
    pair = [build_detector(name, Setting(2_000_000, 1, PROFILE, device)) for name in PAIR]
    ours = 16 / seconds(lambda: [detector.detect(rows) for detector in pair], 5)
    plain = 1e-6 / sum(plain_seconds_a_sample(name, device) for name in PAIR)
    samples, options = np.tile(rows.ravel(), 6), PAPER | {"detectors": FIVE, "events": False, "device": device}
    five = len(samples) / 1e6 / seconds(lambda: list(sense(samples, rate=RATE_HZ, **options)), 3)
    return f"SAE-TF and MLP {ours:.0f} MS/s, {ours / plain:.2f}x plain `session.run`; all five {five:.0f} MS/s"


if __name__ == "__main__":
    print(rates("cpu" if sys.argv[1:] == ["cpu"] else "cuda"))
