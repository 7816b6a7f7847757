"""OFDM facts that the detectors and the simulator share."""

from typing import NamedTuple

import numpy as np

from specsense_blocks.arrays import Array, Samples


class Numerology(NamedTuple):
    """Symbol timing in samples. The prefix is fractional where it is uneven, as LTE's is."""

    fft_len: int
    cp_len: float

    @property
    def period(self) -> float:
        return self.fft_len + self.cp_len


def modulate(grid: Array, carriers: Array, fft_len: int, cp_len: int) -> Samples:
    """Turn (symbols, carriers) values into (symbols, cp_len + fft_len) samples; unit values give unit power."""
    spectrum = np.zeros((len(grid), fft_len), np.complex64)
    spectrum[:, carriers] = grid
    body = np.fft.ifft(spectrum) * (fft_len / np.sqrt(len(carriers)))
    return np.hstack([body[:, fft_len - cp_len :], body]).astype(np.complex64)


def around_dc(count: int) -> Array:
    """Indices of `count` carriers, half on each side of an empty centre."""
    return np.concatenate([np.arange(-(count // 2), 0), np.arange(count - count // 2) + 1])


def signs(text: str) -> Array:
    return np.array([{"+": 1, "-": -1}[sign] for sign in text])


def wifi_preamble() -> Samples:
    """The 320 samples of short and long training that open every 802.11a/g/n frame."""
    short = signs("+-+--+--++++") * (1 + 1j) / np.sqrt(2)
    long = signs("++--++-+-++++++--++-+-++++" + "+--++-+-+-----++--+-+-++++")
    short_body = modulate(short[None], 4 * around_dc(12), 64, 0)[0]
    long_body = modulate(long[None], around_dc(52), 64, 32)[0]
    return np.concatenate([np.resize(short_body, 160), long_body, long_body[32:]])
