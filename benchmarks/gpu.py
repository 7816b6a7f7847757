"""Checks every shipped network's scores on the GPU against the CPU's, and prints the GPU's table.

PYTHONPATH=. python benchmarks/gpu.py             needs only NumPy and ONNX Runtime
PYTHONPATH=. python benchmarks/gpu.py --sensor    the whole sensor too, which needs specsense's other dependencies
"""

import os
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime

from specsense_blocks.detectors.network import CUDA, MODELS, cuda_failure, load_network
from specsense_blocks.detectors.pinned import THREADS

WINDOWS = {"sae-tf-ofdm64": 144, "mlp": 111}  # the samples that one row stands for
ROWS = 1 << 19
TOLERANCE = 1e-3  # of the scores' standard deviation


def seconds(call: Callable[[], object], repeats: int = 5) -> float:
    """The median, after one call that is not timed."""
    times = []
    for _ in range(repeats + 1):
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return statistics.median(times[1:])


def features_for(session: onnxruntime.InferenceSession, rows: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((rows, session.get_inputs()[0].shape[1]), np.float32)


def check_scores() -> bool:
    print("| Network | Largest difference from the CPU, in standard deviations of the score |\n|---|---|")
    errors = []
    for path in sorted(MODELS.rglob("*.onnx")):
        features = features_for(onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"]), 100_001)
        on_cpu, on_gpu = (load_network(path, device)(features) for device in ("cpu", "cuda"))
        errors.append(np.abs(on_gpu - on_cpu).max() / on_cpu.std())
        print(f"| {path.stem} | {errors[-1]:.1e} |")
    return all(error < TOLERANCE for error in errors)


def network_row(name: str) -> str:
    """Every side scores the same rows with the same file. They start in ordinary memory, and the scores end there."""
    path = MODELS / f"{name}.onnx"
    session, network = onnxruntime.InferenceSession(path, providers=[CUDA]), load_network(path, "cuda")
    features = features_for(session, ROWS)

    def plain(each: Callable, batch: int) -> float:
        batches = [{"features": features[first : first + batch]} for first in range(0, ROWS, batch)]
        return seconds(lambda: list(each(lambda feed: session.run(None, feed), batches)), 3)

    with ThreadPoolExecutor(THREADS) as threads:  # the baselines get whichever batch suits them best
        alone, together = (min(plain(each, batch) for batch in (4096, 16384, 65536)) for each in (map, threads.map))
    ours = seconds(lambda: network(features))
    rates = " | ".join(f"{ROWS * WINDOWS[name] / taken / 1e6:,.0f}" for taken in (alone, together, ours))
    return f"| {name} | {rates} | {alone / ours:.1f}x | {together / ours:.1f}x |"


def latency_row(name: str) -> str:
    path, cells = MODELS / f"{name}.onnx", []
    features = features_for(onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"]), 4096)
    for samples in (1 << 12, 1 << 14, 1 << 16, 1 << 18):
        rows = features[: samples // WINDOWS[name]]
        networks = (load_network(path, device) for device in ("cpu", "cuda"))
        cells.append(", ".join(f"{1e6 * seconds(lambda n=n, rows=rows: n(rows), 51):.0f}" for n in networks))
    return f"| {name} | {' | '.join(cells)} |"


def sensor_row(detectors: str) -> str:
    from specsense_blocks import sense
    from specsense_blocks.simulation.waveform import white_noise

    samples, states, rates = np.tile(white_noise(np.random.default_rng(0), 10_000_019), 10), [], []
    options = {"rate": "20M", "profile": "ofdm64", "interval": "10ms", "pfa": 0.1, "events": False}
    for device in ("cpu", "cuda"):

        def run(device: str = device) -> list[str]:
            return [decision.state for decision in sense(samples, detectors=detectors, device=device, **options)]

        rates.append(f"{len(samples) / seconds(run, 3) / 1e6:.0f}")
        states.append(run())
    return f"| {detectors} | {' | '.join(rates)} | {np.mean(np.equal(*states)):.1%} |"


def main(whole_sensor: bool) -> None:
    began = time.perf_counter()
    if failure := cuda_failure():
        sys.exit(f"CUDA does not run here: {failure}")
    print(f"Starting CUDA took {time.perf_counter() - began:.1f} s. There are {len(os.sched_getaffinity(0))} cores.\n")
    same = check_scores()
    print(f"\n| MS/s | Plain `run` | Plain, {THREADS} threads | specsense | Ratio | To the threads |\n{'|---' * 6}|")
    print(*map(network_row, WINDOWS), sep="\n")
    print(f"\n| us a call: CPU, GPU | 4,096 samples | 16,384 | 65,536 | 262,144 |\n{'|---' * 5}|")
    print(*map(latency_row, WINDOWS), sep="\n")
    if whole_sensor:
        print(f"\n| Detectors | MS/s, CPU | MS/s, GPU | Same decisions |\n{'|---' * 4}|")
        print(*map(sensor_row, ("sae-tf,mlp", "ed,cp,cm,sae-tf,mlp")), sep="\n")
    sys.exit(0 if same else "the GPU's scores differ from the CPU's")


if __name__ == "__main__":
    main("--sensor" in sys.argv[1:])
