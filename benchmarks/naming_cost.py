"""What naming costs: the same replay with and without it, in turn, through the Python API.

./run python benchmarks/naming_cost.py
"""

import time
import tomllib

import numpy as np
from emitters import transmitters
from speed import SCENE

from specsense_blocks import Event, Sensor
from specsense_blocks.settings import load
from specsense_blocks.simulation.catalogue import open_scene
from specsense_blocks.simulation.scene import Scene

SCENES = {
    "The throughput benchmark's, 20 MS/s": load(Scene, tomllib.loads(SCENE)),
    "`ism`, 1.024 MS/s": open_scene("ism,duration=10s"),
    "Twenty transmitters, 250 kS/s": load(Scene, {"rate": 250e3, "duration": 100, "emitters": transmitters(0)}),
}
SAMPLES, ROUNDS = 10**8, 5

print("| Scene | Events a second | Named | MS/s without | MS/s with | Cost |\n|---|---|---|---|---|---|")
for name, scene in SCENES.items():
    samples, seconds = scene.samples(), {"none": [], None: []}
    for kinds in ("none", None) * (ROUNDS + 1):
        sensor, began = Sensor(rate=scene.rate_hz, kinds=kinds, looped=True), time.perf_counter()
        events = [r for _ in range(SAMPLES // len(samples)) for r in sensor.process(samples) if isinstance(r, Event)]
        sensor.flush()
        seconds[kinds].append(time.perf_counter() - began)
    without, named = (sensor.position / np.median(times[1:]) / 1e6 for times in seconds.values())
    kinds = [event.kind for event in events if event.listed and not event.ongoing]
    counts = f"{len(kinds) * scene.rate_hz / sensor.position:.0f} | {np.mean([bool(kind) for kind in kinds]):.0%}"
    print(f"| {name} | {counts} | {without:.1f} | {named:.1f} | {1 - named / without:.0%} |", flush=True)
