"""How well signals are named, through the whole sensor and random receivers.

    ./run python benchmarks/kinds.py simulated [TRIALS]    our own simulator, by SNR
    ./run python benchmarks/kinds.py gnuradio [TRIALS]     GNU Radio's modulators, which the network has never met

Each SNR is in the signal's own band, while it is on. A signal's name is that of its largest event.
"""

import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import soxr
from numpy.random import Generator

from specsense_blocks import Event, sense
from specsense_blocks.arrays import Samples
from specsense_blocks.kinds.model import KINDS
from specsense_blocks.settings import load
from specsense_blocks.simulation.faults import Receiver
from specsense_blocks.simulation.propagation import oscillator
from specsense_blocks.simulation.random_scenes import random_receiver
from specsense_blocks.simulation.scene import Emitter
from specsense_blocks.simulation.waveform import Reader, white_noise

RATE_HZ, LEAD = 1.024e6, 200_000
SNRS_DB = (0, 5, 10, 20, 30)


class Made(NamedTuple):
    samples: Samples
    rate_hz: float
    width_hz: float
    truth: dict[str, float]  # fields of an event


def ours(rng: Generator, kind: str, width_hz: float) -> Made:
    def one_of(*choices: Any) -> Any:
        return choices[rng.integers(len(choices))]

    tones = one_of(2, 2, 4)
    index = one_of(0.5, 1.0, 4.0) if tones == 2 else 0.81
    baud, pulse_s = width_hz / {"fsk": index + 0.8, "psk": 1.35}.get(kind, 2), 2 / width_hz
    sweep_s, period_s = one_of(128, 512) / width_hz, one_of(10, 25) * pulse_s
    shaping = {"roll_off": 0.2} if tones == 4 else one_of({}, {"bt": 0.5})
    keying = one_of({"kind": "ook"}, *({"kind": "pwm", "coding": c} for c in ("width", "position", "manchester")))
    table, truth = {
        "carrier": ({"kind": "tone"}, {}),
        "am": ({"kind": "am", "audio": width_hz / 2}, {}),
        "fm": ({"kind": "fm", "deviation": width_hz * 0.35, "audio": width_hz * 0.3, "voice": True}, {}),
        "ook": (keying | {"symbol_rate": baud}, {"symbol_rate_hz": baud}),
        "fsk": (
            {"kind": "fsk", "symbol_rate": baud, "index": index, "tones": tones} | shaping,
            {"symbol_rate_hz": baud, "fsk_shift_hz": index * baud},
        ),
        "psk": (
            {"kind": "qpsk", "symbol_rate": baud, "modulation": one_of("bpsk", "qpsk", "8psk")},
            {"symbol_rate_hz": baud},
        ),
        "ofdm": ({"kind": "ofdm", "cp_len": 16, "carriers": 52, "modulation": "qpsk", "rate": width_hz * 1.2}, {}),
        "chirp": (
            {"kind": "chirp", "width": width_hz, "sweep": sweep_s, "shape": one_of("up", "lora")},
            {"chirp_slope_hz_per_s": width_hz / sweep_s},
        ),
        "pulse": ({"kind": "radar", "pulse": pulse_s, "period": period_s}, {"pulse_period_s": period_s}),
        "noise": ({"kind": "noise", "width": width_hz}, {}),
    }[kind]
    waveform = load(Emitter, {"signal": table}).signal
    rate_hz = waveform.native_rate_hz or RATE_HZ
    seconds = min((one_of(1000, 4000) if kind != "noise" else 30_000) / width_hz, 1)
    samples = Reader(waveform.chunks(rng)).take(round(seconds * rate_hz))
    return Made(samples, rate_hz, 4e3 if kind == "carrier" else width_hz, truth)


def theirs(rng: Generator, name: str, width_hz: float) -> Made:
    from gnuradio import analog, blocks, digital, filter, gr

    def through(source: Any, *steps: Any, count: int) -> Samples:
        graph, sink = gr.top_block(), blocks.vector_sink_c()
        graph.connect(source, *steps, blocks.head(gr.sizeof_gr_complex, count), sink)
        graph.run()
        return np.array(sink.data(), np.complex64)

    def audio(rate_hz: float, highest_hz: float) -> tuple[Any, Any]:
        source = analog.noise_source_f(analog.GR_GAUSSIAN, 0.25 * (rate_hz / highest_hz / 2) ** 0.5, seed)
        return source, filter.fir_filter_fff(1, filter.firdes.band_pass(1, rate_hz, 300, highest_hz, 200))

    seed, data = int(rng.integers(1, 10**6)), blocks.vector_source_b(rng.integers(256, size=4000).tolist())
    bits = blocks.vector_source_f(rng.integers(2, size=4000).astype(float).tolist())
    if name in ("BPSK", "QPSK", "8PSK"):
        points = getattr(digital, f"constellation_{name.lower()}")().base()
        samples = through(data, digital.generic_mod(points, samples_per_symbol=4, excess_bw=0.35), count=8000)
        return Made(samples, 4 * width_hz / 1.35, width_hz, {"symbol_rate_hz": width_hz / 1.35})
    if name in ("GMSK", "GFSK", "CPFSK"):
        index = {"GMSK": 0.5, "GFSK": 1.0, "CPFSK": 3.0}[name]
        steps = {
            "GMSK": lambda: [digital.gmsk_mod(16, 0.3)],
            "GFSK": lambda: [digital.gfsk_mod(16, np.pi * index / 16, 0.5)],
            "CPFSK": lambda: [blocks.unpack_k_bits_bb(8), analog.cpfsk_bc(index, 1, 16)],
        }[name]()
        baud = width_hz / (index + 0.8)
        return Made(through(data, *steps, count=24_000), 16 * baud, width_hz, {"symbol_rate_hz": baud})
    if name == "OOK":
        samples = through(bits, blocks.repeat(gr.sizeof_float, 16), blocks.float_to_complex(), count=16_000)
        return Made(samples, 8 * width_hz, width_hz, {"symbol_rate_hz": width_hz / 2})
    if name == "OFDM":
        tagger = blocks.stream_to_tagged_stream(gr.sizeof_char, 1, 400, "length")
        samples = through(data, tagger, digital.ofdm_tx(packet_length_tag_key="length", bps_payload=2), count=6000)
        return Made(samples, width_hz * 64 / 53, width_hz, {})
    if name == "Chirp":
        ramp = analog.sig_source_f(512, analog.GR_SAW_WAVE, 1, 1, -0.5)
        samples = through(ramp, analog.frequency_modulator_fc(np.pi), count=8000)
        return Made(samples, 2 * width_hz, width_hz, {"chirp_slope_hz_per_s": width_hz**2 / 256})
    if name == "AM":
        steps = blocks.add_const_ff(1), blocks.float_to_complex()
        return Made(through(*audio(32e3, 3e3), *steps, count=16_000), 32e3, 6e3, {})
    if name == "NBFM":
        modulator = analog.nbfm_tx(16_000, 64_000, max_dev=2.5e3)
        return Made(through(*audio(16e3, 3e3), modulator, count=32_000), 64e3, 8e3, {})
    modulator = analog.wfm_tx(32_000, 640_000)
    return Made(through(*audio(32e3, 8e3), modulator, count=64_000), 640e3, 120e3, {})


THEIRS = dict.fromkeys(["BPSK", "QPSK", "8PSK"], "psk") | dict.fromkeys(["GMSK", "GFSK", "CPFSK"], "fsk")
THEIRS |= {"OOK": "ook", "OFDM": "ofdm", "Chirp": "chirp", "AM": "am", "NBFM": "fm", "WBFM": "fm"}


def heard(rng: Generator, made: Made, snr_db: float) -> Event | None:
    pairs = soxr.resample(made.samples.view(np.float32).reshape(-1, 2), made.rate_hz, RATE_HZ)
    burst = np.ascontiguousarray(pairs).view(np.complex64).ravel()
    powers = np.abs(burst) ** 2
    on = np.mean(powers) if np.quantile(powers, 0.3) > 0.05 * np.mean(powers) else (powers @ powers) / powers.sum()
    offset_hz, air = rng.choice([-1, 1]) * rng.uniform(0.1, 0.28) * RATE_HZ, white_noise(rng, len(burst) + 2 * LEAD)
    amplitude = np.sqrt(10 ** (snr_db / 10) * made.width_hz / RATE_HZ / on)
    air[LEAD:-LEAD] += np.float32(amplitude) * burst * oscillator(offset_hz / RATE_HZ, 0, len(burst))
    while (faults := random_receiver(int(rng.integers(10**4, 10**6)))).bandwidth_hz:
        pass  # a channel filter would shut the signal out
    samples = Receiver(faults, RATE_HZ, len(air), rng).receive(air, 0) * np.float32(0.01)
    events = [
        event
        for event in sense(samples, rate=RATE_HZ)
        if isinstance(event, Event) and event.listed and not event.ongoing and event.sample_start > LEAD / 2
        if event.freq_lower_hz < offset_hz + made.width_hz / 2 and event.freq_upper_hz > offset_hz - made.width_hz / 2
    ]
    return max(events, key=lambda e: e.duration_s * (e.freq_upper_hz - e.freq_lower_hz), default=None)


def trials(
    make: Callable[[Generator, str, float], Made], name: str, snr_db: float, count: int
) -> Iterator[tuple[Made, Event | None]]:
    rng = np.random.default_rng([round(snr_db), *name.encode()])
    for _ in range(count):
        made = make(rng, name, float(np.exp(rng.uniform(np.log(3e4 if name == "noise" else 6e3), np.log(120e3)))))
        yield made, heard(rng, made, snr_db)


def main() -> None:
    make, kinds = (theirs, THEIRS) if sys.argv[1] == "gnuradio" else (ours, dict(zip(KINDS, KINDS, strict=True)))
    count, errors = int(sys.argv[2]) if sys.argv[2:] else 30, defaultdict[str, list[float]](list)
    print("| Sent |", " | ".join(f"{snr_db} dB" for snr_db in SNRS_DB), "|\n|" + "---|" * (1 + len(SNRS_DB)))
    for name, kind in kinds.items():
        cells = []
        for snr_db in SNRS_DB:
            said = Counter[str | None]()
            for made, event in trials(make, name, snr_db, count):
                said[event and event.kind] += 1
                for field, true in made.truth.items() if event and event.kind == kind and snr_db >= 10 else ():
                    errors[f"`{field}` of `{kind}`"].append(abs((getattr(event, field) or np.nan) / true - 1))
            wrong = [f"{100 * n / count:.0f} {other}" for other, n in said.most_common() if other not in (kind, None)]
            cells.append(f"{100 * said[kind] / count:.0f}" + f" ({', '.join(wrong)})" * bool(wrong))
        print(f"| {name} |", " | ".join(cells), "|", flush=True)
    print("\n| Measurement | Given | Median error | Within 10% |\n|---|---|---|---|")
    for what, found in errors.items():
        given = np.array(found)[~np.isnan(found)]
        print(f"| {what} | {len(given) / len(found):.0%} | {np.median(given):.2%} | {np.mean(given < 0.1):.0%} |")


if __name__ == "__main__":
    main()
