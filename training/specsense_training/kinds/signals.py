"""Random signals of each kind, over the ranges that transmitters use. Only ratios matter, so rates are nominal."""

from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from specsense_blocks.simulation.analogue import Am, Fm, Noise, Tone
from specsense_blocks.simulation.narrowband import Fsk, Ook, Qpsk
from specsense_blocks.simulation.ofdm import Ofdm
from specsense_blocks.simulation.pulsed import Chirp, Pwm, Radar
from specsense_blocks.simulation.standards import Lte, Wifi
from specsense_blocks.simulation.waveform import Waveform


class Drawn(NamedTuple):
    waveform: Waveform
    shortest: float  # samples that still show the kind


def spread(rng: Generator, low: float, high: float) -> float:
    """Uniform in its logarithm."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def random_signal(rng: Generator, kind: str) -> Drawn:
    def one_of(*choices: Any) -> Any:
        return choices[rng.integers(len(choices))]

    def lasting(waveform: Waveform, seconds: float) -> Drawn:
        return Drawn(waveform, seconds * (waveform.native_rate_hz or 1))

    data: dict[str, Any] = {
        "word": one_of(None, None, int(spread(rng, 32, 300))),
        "zeros": one_of(0, 0, rng.uniform(0, 0.5)),
    }
    match kind, rng.random():
        case "carrier", _:
            return Drawn(Tone(), 0)
        case "am", _:
            return lasting(Am(audio_hz=1, depth=rng.uniform(0.25, 1), voice=one_of(True, True, False)), 40)
        case "fm", _:
            pilot = one_of(None, None, spread(rng, 0.02, 1.3))
            voice = one_of(True, True, True, False)
            return lasting(Fm(deviation_hz=spread(rng, 0.5, 16), audio_hz=1, voice=voice, pilot_hz=pilot), 30)
        case "ook", luck if luck < 0.2:
            return lasting(Ook(symbol_rate_hz=1), 16)
        case "ook", _:
            coding = one_of("width", "width", "position", "position", "manchester")
            ratio, sync = spread(rng, 1.5, 8 if coding == "position" else 4), one_of(0, 1, 1, spread(rng, 1, 24))
            bits, gap = int(spread(rng, 12, 80)), spread(rng, 2, 40)
            pwm = Pwm(symbol_rate_hz=1, coding=coding, ratio=ratio, bits=bits, sync=sync, gap=gap)
            return lasting(pwm, 16 + 6 * ratio)
        case "fsk", luck if luck < 0.3:
            shaping = one_of({"roll_off": rng.uniform(0.15, 0.4)}, {"roll_off": 0.2}, {"bt": spread(rng, 0.4, 4)})
            return lasting(Fsk(symbol_rate_hz=1, tones=4, index=spread(rng, 0.6, one_of(1, 3)), **shaping, **data), 60)
        case "fsk", luck:
            index = spread(rng, 0.3, 1.2) if luck < 0.6 else spread(rng, 1, 32)
            coded: dict[str, Any] = data | {
                "manchester": rng.random() < 0.2,
                "preamble": one_of(0, 8, 32, int(spread(rng, 8, 200))),
            }
            return lasting(Fsk(symbol_rate_hz=1, index=index, bt=one_of(None, 0.5, spread(rng, 0.3, 8)), **coded), 16)
        case "psk", _:
            modulation = one_of("bpsk", "bpsk", "qpsk", "qpsk", "8psk", "16qam")
            return Drawn(Qpsk(samples_per_symbol=4, roll_off=rng.uniform(0.15, 1), modulation=modulation), 200)
        case "ofdm", luck if luck < 0.4:
            return Drawn(one_of(Wifi(max_symbols=40), Wifi(), Lte(load=rng.uniform(0, 1))), 400)
        case "ofdm", _:
            size = one_of(32, 64, 64, 128, 256, 512)
            layout = {"cp_len": size // one_of(4, 4, 8, 16), "carriers": int(size * rng.uniform(0.2, 0.45)) * 2}
            return Drawn(Ofdm(fft_len=size, modulation=one_of("bpsk", "qpsk", "16qam"), **layout), 4 * size)
        case "chirp", _:
            sweep, shape = spread(rng, 24, 2048), one_of("up", "down", "triangle", "lora", "lora")
            return lasting(Chirp(width_hz=1, sweep_s=sweep, shape=shape), 0.7 * sweep)
        case "pulse", _:
            period, chirp = spread(rng, 5, 60), one_of(0, 0, spread(rng, 2, 30))
            return lasting(Radar(pulse_s=1, period_s=period, chirp_hz=chirp), 4 * period)
        case _:
            return Drawn(Noise(), 0)
