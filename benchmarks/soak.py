"""Runs the daemon on a paced scene, by default of 20 MS/s, and reports drops, memory and latency.

./run python benchmarks/soak.py [SECONDS [SCENE]]
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import msgspec
import numpy as np
import zmq
from speed import COMMAND, SCENE

from specsense_blocks.records import parse_time_ns

WARM_UP_S = 10
ENDPOINT = "tcp://127.0.0.1:5599"


class Brief(msgspec.Struct):
    time: str
    dropped_samples: int = 0


class Message(msgspec.Struct):
    records: list[Brief]


def resident_mb(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * 4096 / 2**20


def main(duration_s: float, scene: str | None) -> None:
    with tempfile.TemporaryDirectory() as name, zmq.Context().socket(zmq.SUB) as subscriber:
        folder = Path(name)
        (folder / "scene.toml").write_text(SCENE)
        subprocess.run(
            [*COMMAND, "simulate", scene or folder / "scene.toml", folder / "scene"], check=True, capture_output=True
        )
        (folder / "d.toml").write_text(
            f'source = "scene.sigmf-meta"\nradio = {{ realtime = true, loop = true, duration = {duration_s} }}\n'
            f'sensor.interval = "1ms"\noutputs = {{ publish = "{ENDPOINT}", history = "h.sqlite", web = 0 }}'
        )
        subscriber.connect(ENDPOINT)
        subscriber.subscribe("")
        delays_ms, memory, dropped = [], [], 0
        with subprocess.Popen([*COMMAND, "daemon", folder / "d.toml"]) as daemon:
            while daemon.poll() is None:
                if not subscriber.poll(200):
                    continue
                (topic, body), now = subscriber.recv_multipart(), time.time_ns()
                records = msgspec.json.decode(body, type=Message).records
                if topic == b"status":
                    dropped = records[0].dropped_samples
                    memory.append(resident_mb(daemon.pid))
                elif topic == b"decision" and len(memory) > WARM_UP_S:
                    first_ms = (now - parse_time_ns(records[0].time)) / 1e6 - 1  # from the interval's last sample
                    delays_ms += [first_ms - n for n in range(len(records))]
    settled = memory[WARM_UP_S:-1]
    print(f"{len(delays_ms)} decisions, {dropped} samples dropped")
    print("memory in each fifth, MB:", *(f"{np.median(part):.0f}" for part in np.array_split(settled, 5)))
    print(
        "latency, ms: median {:.1f}, 90% {:.1f}, 99% {:.1f}, worst {:.1f}".format(
            *np.quantile(delays_ms, [0.5, 0.9, 0.99, 1])
        )
    )


if __name__ == "__main__":
    main(float(sys.argv[1]) if len(sys.argv) > 1 else 600, sys.argv[2] if len(sys.argv) > 2 else None)
