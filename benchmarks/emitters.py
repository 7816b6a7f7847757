"""Emitters and alerts, on a simulated band of twenty transmitters through a cheap receiver.

./run python benchmarks/emitters.py band [HOURS [SEED [KS/S]]] each transmitter against its emitter, and any alerts
./run python benchmarks/emitters.py newcomer [TRIALS]      how soon an alert comes through mosquitto
./run python benchmarks/emitters.py flood [SECONDS [MS/S [none]]]    10,000 bursts a second; `none` names nothing
"""

import gc
import json
import queue
import resource
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from specsense_blocks.jobs.job import Job
from specsense_blocks.jobs.run import Run
from specsense_blocks.jobs.wiring import Wiring
from specsense_blocks.records import Alert, Event, Record
from specsense_blocks.runtime.ends import Output
from specsense_blocks.settings import load
from specsense_blocks.simulation.narrowband import Fsk
from specsense_blocks.simulation.propagation import oscillator
from specsense_blocks.simulation.waveform import Reader, white_noise

COMMAND = [sys.executable, "-m", "specsense_blocks"]
FAULTS = {"dc_i": 0.5, "dc_drift": 0.2, "ripple_db": 1.5, "edge_loss_db": 6, "iq_gain_db": 0.3, "iq_phase_deg": 2}


def transmitters(seed: int) -> list[dict[str, Any]]:
    """In 250 kHz: 15 sensors, four of them on two channels; one that drifts, a hopper, two pulse trains, a voice."""
    rng = np.random.default_rng(seed)
    signals = [
        {"kind": "fsk", "symbol_rate": 2400},
        {"kind": "pwm", "symbol_rate": 1500},
        {"kind": "fsk", "symbol_rate": 2400, "index": 0.5, "bt": 0.5},
        {"kind": "qpsk", "symbol_rate": 3000},
        {"kind": "pwm", "symbol_rate": 2000, "coding": "position"},
    ]
    made = []
    for number, channel in enumerate([*range(13), 2, 7]):
        on_s, period_s = rng.uniform(0.05, 0.12) * (2.5 if number > 12 else 1), float(np.exp(rng.uniform(1, 4.5)))
        signal = signals[(channel if number == 13 else number) % len(signals)]
        times = {
            "start": rng.uniform(2, 2 + period_s),
            "on": on_s,
            "off": period_s - on_s,
            "missed": rng.uniform(0, 0.3),
        }
        made.append({"signal": signal, "offset": -110e3 + 8e3 * channel, "snr_db": rng.uniform(14, 30)} | times)
    radar = {"kind": "radar", "pulse": "400us", "period": "4ms"}
    made += [
        {"signal": signals[0], "offset": 8e3, "drift": 12e3, "start": 3, "on": 0.08, "off": 29.92, "missed": 0.1},
        {"signal": signals[2], "offset": 32e3, "hops": 6, "hop": 6e3, "start": 2.2, "on": 0.04, "off": 0.46},
        {"signal": radar, "offset": 76e3, "start": 4, "on": 0.15, "off": 4.65},
        {"signal": "tone", "offset": 92e3, "start": 2.5, "on": 0.002, "off": 0.248},
        {"signal": {"kind": "fm", "voice": True}, "offset": 106e3, "start": 9, "on": 5, "off": 60, "jitter": 0.9},
    ]
    return [{"snr_db": 20, "snr_bandwidth": 5e3} | table for table in made]


def toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {toml(item)}" for key, item in value.items()) + "}"
    return "[" + ",\n".join(map(toml, value)) + "]" if isinstance(value, list) else json.dumps(value)


def write_scene(path: Path, **table: Any) -> str:
    path.write_text("".join(f"{key} = {toml(value)}\n" for key, value in table.items()))
    return f"sim:{path}"


def band(folder: Path, hours: float = 1, seed: float = 0, kilohertz: float = 250) -> None:
    """A narrower band holds the lowest transmitters, and is quicker to simulate."""
    shift_hz, rate_hz = (250 - kilohertz) * 500 - 8e3 * (kilohertz < 250), kilohertz * 1e3
    sent = [
        t | {"offset": t["offset"] + shift_hz}
        for t in transmitters(int(seed))
        if t["offset"] + shift_hz < 0.45 * rate_hz
    ]
    faults = FAULTS | {"impulses": 0.2, "filter_impulses": True, "ramp_db": 2}
    scene = write_scene(
        folder / "s.toml", rate=rate_hz, duration=hours * 3600, seed=int(seed), faults=faults, emitters=sent
    )
    files = "--emitters", folder / "emitters", "--alerts", folder / "alerts"
    subprocess.run([*COMMAND, "sense", scene, *files], check=True)
    found, right = [json.loads(line) for line in (folder / "emitters").read_text().splitlines()], 0

    def owner(emitter: dict[str, Any]) -> int:
        centre_hz = (emitter["freq_lower_hz"] + emitter["freq_upper_hz"]) / 2
        misfits = [
            max(t["offset"] - centre_hz, centre_hz - t["offset"] - t.get("drift", 0) - 5 * t.get("hop", 0), 0) / 1e3
            + abs(np.log(emitter["duration_s"] / t["on"])) / 10
            for t in sent
        ]
        return int(np.argmin(misfits)) if min(misfits) < 4 else -1

    for number, table in enumerate(sent):
        # Anything heard more than twice counts against a transmitter. Rarer things are listed apart.
        own = [emitter for emitter in found if owner(emitter) == number and emitter["events"] > 2]
        period_s = None if "jitter" in table else table["on"] + table["off"]
        periods = [emitter["period_s"] for emitter in own]
        good = len(own) == 1 and (abs((periods[0] or 0) / period_s - 1) < 0.02 if period_s else not periods[0])
        right += good
        if not good:
            print("Wrong:", table, "gave", [(e["id"], e["events"], e["period_s"]) for e in own])
    strays = [emitter["events"] for emitter in found if owner(emitter) < 0 or emitter["events"] <= 2]
    alerts = (folder / "alerts").read_text().splitlines()
    print(f"{right} of {len(sent)} are right; strays with {strays} events; {len(alerts)} alerts")


def newcomer(folder: Path, trials: float = 5) -> None:
    from paho.mqtt.client import Client
    from paho.mqtt.enums import CallbackAPIVersion

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen(["mosquitto", "-p", str(port)], stderr=subprocess.DEVNULL) as broker:
        time.sleep(1)
        arrivals, client = queue.SimpleQueue[tuple[float, dict[str, Any]]](), Client(CallbackAPIVersion.VERSION2)
        client.on_message = lambda *given: arrivals.put((time.time(), json.loads(given[2].payload)))
        client.connect("127.0.0.1", port)
        client.subscribe("specsense/alerts")
        client.loop_start()
        for trial in range(int(trials)):
            rate, on_s = ("250k", "1.024M", "2.4M")[trial % 3], (0.03, 0.4, 20)[trial // 3 % 3]
            beacon = {"signal": "fsk", "offset": "-60k", "snr_db": 5, "start": 0.7, "on": 0.05, "off": 0.45}
            new = {"signal": "ook", "offset": "50k", "snr_db": 0, "start": 5 + 0.13 * trial, "on": on_s}
            scene = write_scene(folder / "s.toml", rate=rate, duration=9, faults=FAULTS, emitters=[beacon, new])
            options = "--realtime", "--learn", "3s", "--mqtt", f"mqtt://127.0.0.1:{port}", "--quiet"
            subprocess.run([*COMMAND, "sense", scene, *options], check=True)
            arrived_s, alert = arrivals.get(timeout=1)
            delay_s = arrived_s - alert["emitter"]["first_seen_s"]
            print(f"{rate}S/s, a burst of {on_s} s: {delay_s:.2f} s from its start; {arrivals.qsize()} other alerts")
        broker.terminate()


class _Count(Output):
    def __init__(self) -> None:
        self.events = self.named = self.alerts = 0
        self.began, self.memory = 0.0, list[int]()

    def write(self, records: list[Record]) -> None:
        self.began = self.began or time.perf_counter()
        for record in records:
            self.alerts += type(record) is Alert
            if type(record) is Event and record.listed and not record.ongoing:
                self.events, self.named = self.events + 1, self.named + bool(record.kind)
                if self.events % 200_000 == 0:
                    self.memory.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024)


def flood(folder: Path, seconds: float = 10, megahertz: float = 20, kinds: str | None = None) -> None:
    """Half a second of FSK bursts of 0.3 ms on 20 channels, again and again, as a replay and then live."""
    rng, path, step = np.random.default_rng(0), folder / f"flood_{megahertz * 1000:.0f}k.cf32", round(megahertz * 100)
    samples, slowly = white_noise(rng, 5000 * step), np.arange(3 * step) / 6
    reader = Reader(Fsk(index=0.7, bt=0.5).chunks(rng))
    # Even and odd channels take turns, so that none is used again at once.
    channels = np.concatenate([2 * rng.permutation(10) + turn % 2 for turn in range(500)])
    for number, channel in enumerate(channels[:4996]):
        burst = np.interp(slowly, np.arange(step), reader.take(step)) * oscillator((channel - 9.5) / 24, 0, 3 * step)
        samples[step * number + rng.integers(step) :][: 3 * step] += rng.uniform(0.7, 2) * burst
    (samples * np.float32(0.01)).tofile(path)
    gc.set_threshold(20_000)  # as the command does
    for live in (False, True):
        radio = {"loop": True, "duration": seconds, "realtime": live}
        job = {
            "source": str(path),
            "radio": radio,
            "alerts": {"learn": 1},
            "sensor": {"kinds": kinds},
        }
        wiring, count = Wiring(load(Job, job)), _Count()
        Run(wiring, extra=[count]).run()
        speed = wiring.feed.received / (time.perf_counter() - count.began) / 1e6
        print(
            f"{'live' if live else 'replay'}: {speed:.1f} MS/s, {wiring.feed.dropped} dropped; {count.events} events,"
            f" {count.named} named;"
            f" {len(wiring.memory.profiles)} emitters, {count.alerts} alerts; peak MB {count.memory}"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        arguments = (word if word == "none" else float(word) for word in sys.argv[2:])
        {"band": band, "newcomer": newcomer, "flood": flood}[sys.argv[1]](Path(scratch), *arguments)
