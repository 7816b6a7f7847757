"""Wi-Fi, LTE, DVB-T and DAB with their guard bands, pilots and preambles, and random payloads.

Nothing here can be decoded: signalling and coding are replaced by random symbols.
"""

from collections.abc import Iterator
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta
from numpy.random import Generator

from specsense_blocks.arrays import Array, Samples
from specsense_blocks.dsp.ofdm import around_dc, modulate, signs, wifi_preamble
from specsense_blocks.simulation.waveform import Modulation, Waveform, symbols, unit_power


def shift_register(state: list[int], taps: tuple[int, ...], count: int) -> Array:
    """The first `count` bits of x[n] = xor of x[n - tap], starting with `state`."""
    bits = list(state)
    while len(bits) < count:
        bits.append(sum(bits[-tap] for tap in taps) % 2)
    return np.array(bits[:count])


class Wifi(Waveform, frozen=True, tag="wifi"):
    """Back-to-back 802.11a/g (52 carriers) and 802.11n (56) frames in a 20 MHz channel."""

    max_symbols: Annotated[int, Meta(ge=8, le=1400)] = 300

    @property
    def native_rate_hz(self) -> float:
        return 20e6

    @property
    def occupied(self) -> float:
        return 55 / 64

    def chunks(self, rng: Generator) -> Iterator[Samples]:
        preamble = wifi_preamble()
        polarity = 1 - 2 * shift_register([1] * 7, (4, 7), 134)[7:]
        modulations: list[Modulation] = ["bpsk", "qpsk", "16qam", "64qam"]
        while True:
            high_throughput = rng.random() < 0.5
            carriers = around_dc(56 if high_throughput else 52)
            count = int(rng.integers(8, self.max_symbols + 1))
            grid = symbols(rng, modulations[rng.integers(4)], count, len(carriers))
            # 802.11n rotates the pilot pattern by one carrier in every symbol.
            pattern = (np.arange(4) + high_throughput * np.arange(count)[:, None]) % 4
            pilots = signs("+++-")[pattern] * np.resize(polarity, count)[:, None]
            grid[:, np.isin(np.abs(carriers), (7, 21))] = pilots
            yield np.concatenate([preamble, modulate(grid, carriers, 64, 16).ravel()])


_LTE_FFT_LEN = {6: 128, 15: 256, 25: 512, 50: 1024, 75: 1536, 100: 2048}


class Lte(Waveform, frozen=True, tag="lte"):
    """An FDD downlink with the normal prefix and one antenna port."""

    resource_blocks: Literal[6, 15, 25, 50, 75, 100] = 6
    load: Annotated[float, Meta(ge=0, le=1)] = 1.0

    @property
    def native_rate_hz(self) -> float:
        return 15e3 * _LTE_FFT_LEN[self.resource_blocks]

    @property
    def occupied(self) -> float:
        return (12 * self.resource_blocks + 1) / _LTE_FFT_LEN[self.resource_blocks]

    def chunks(self, rng: Generator) -> Iterator[Samples]:
        fft_len, width = _LTE_FFT_LEN[self.resource_blocks], 12 * self.resource_blocks
        cell = int(rng.integers(504))
        # A cell's reference and secondary synchronisation symbols look random but repeat in every frame.
        references = symbols(rng, "qpsk", 20, 2, width // 6)
        secondary = symbols(rng, "bpsk", 2, 62)
        n = np.r_[0:31, 32:63]
        primary = np.exp(-1j * np.pi * (25, 29, 34)[cell % 3] * n * (n + 1) / 63)
        centre = slice(width // 2 - 31, width // 2 + 31)
        while True:
            used = rng.random((10, self.resource_blocks)) < self.load
            grid = symbols(rng, "16qam", 20, 7, width) * used.repeat(2, 0).repeat(12, 1)[:, None]
            grid[:, 0, cell % 6 :: 6] = references[:, 0]
            grid[:, 4, (cell + 3) % 6 :: 6] = references[:, 1]
            grid[::10, 5, centre], grid[::10, 6, centre] = secondary, primary
            rows = modulate(grid.reshape(140, width), around_dc(width), fft_len, fft_len * 10 // 128)
            # Only a slot's first symbol keeps the longer prefix.
            keep = np.ones(rows.shape, bool)
            keep[np.arange(140) % 7 > 0, : fft_len // 128] = False
            yield unit_power(rows[keep])


_DVBT_CONTINUAL = (
    *(0, 48, 54, 87, 141, 156, 192, 201, 255, 279, 282, 333, 432, 450, 483, 525, 531, 618, 636, 714, 759, 765),
    *(780, 804, 873, 888, 918, 939, 942, 969, 984, 1050, 1101, 1107, 1110, 1137, 1140, 1146, 1206, 1269, 1323),
    *(1377, 1491, 1683, 1704),
)


class Dvbt(Waveform, frozen=True, tag="dvbt"):
    """DVB-T in an 8 MHz channel."""

    fft_len: Literal[2048, 8192] = 8192
    guard: Literal[4, 8, 16, 32] = 4  # the prefix is this fraction of the symbol

    @property
    def native_rate_hz(self) -> float:
        return 64e6 / 7

    @property
    def occupied(self) -> float:
        return 1705 / 2048

    def chunks(self, rng: Generator) -> Iterator[Samples]:
        repeats = self.fft_len // 2048
        index = np.arange(1704 * repeats + 1)
        values = 4 / 3 * (1 - 2 * shift_register([1] * 11, (9, 11), len(index)))
        scattered = index % 12 == 3 * (np.arange(16)[:, None] % 4)
        is_pilot = scattered | np.isin(index % 1704, _DVBT_CONTINUAL)
        while True:
            grid = np.where(is_pilot, values, symbols(rng, "64qam", *is_pilot.shape))
            rows = modulate(grid, index - 852 * repeats, self.fft_len, self.fft_len // self.guard)
            yield unit_power(rows.ravel())


class Dab(Waveform, frozen=True, tag="dab"):
    """DAB mode I: a null, a fixed phase reference (not the standard's table) and 75 DQPSK symbols."""

    @property
    def native_rate_hz(self) -> float:
        return 2.048e6

    @property
    def occupied(self) -> float:
        return 1537 / 2048

    def chunks(self, rng: Generator) -> Iterator[Samples]:
        reference = symbols(np.random.default_rng(0), "qpsk", 1, 1536)
        while True:
            grid = np.cumprod(np.vstack([reference, symbols(rng, "qpsk", 75, 1536)]), axis=0)
            yield unit_power(np.r_[np.zeros(2656), modulate(grid, around_dc(1536), 2048, 504).ravel()])
