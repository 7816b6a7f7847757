"""Signal families, as data: numerology, channel width, default detectors and models."""

import functools
from pathlib import Path
from typing import Literal

from specsense_blocks.dsp.ofdm import Numerology
from specsense_blocks.errors import unknown_name
from specsense_blocks.settings import Settings, load, read_toml


class Profile(Settings, frozen=True):
    description: str = ""
    rate_hz: float | None = None
    rate_step_hz: float | None = None
    width_hz: float | None = None
    symbols_s: tuple[tuple[float, float], ...] = ()
    symbols_in_samples: tuple[tuple[int, int], ...] = ()
    preamble: Literal["wifi"] | None = None
    detectors: tuple[str, ...] = ("ed", "tf", "cp")
    models: dict[str, str] = {}  # noqa: RUF012 - msgspec copies it

    def listening_rate_hz(self, channel_hz: float) -> float:
        """The rate at which this family's detectors want a channel of that width."""
        if self.rate_step_hz:
            return max(1, round(channel_hz / self.rate_step_hz)) * self.rate_step_hz
        return self.rate_hz or channel_hz

    def numerologies(self, rate_hz: float) -> list[Numerology]:
        timed = []
        for useful_s, prefix_s in self.symbols_s:
            fft_len = round(useful_s * rate_hz)
            # The period stays exact, so that the fold does not drift over a long interval.
            timed.append(Numerology(fft_len, round((useful_s + prefix_s) * rate_hz - fft_len, 4)))
        return timed + [Numerology(*symbol) for symbol in self.symbols_in_samples]


@functools.cache
def profiles() -> dict[str, Profile]:
    tables = read_toml(Path(__file__).parent / "data" / "profiles.toml")
    return {name: load(Profile, table, f"profile {name}") for name, table in tables.items()}


def find_profile(name: str | None, ofdm: tuple[int, int] | None = None) -> Profile:
    """The named family. With no name, the family of that FFT and prefix length, or of anything."""
    if name is None:
        return Profile(symbols_in_samples=(ofdm,) if ofdm else ())
    if name not in profiles():
        raise unknown_name("profile", name, profiles())
    return profiles()[name]
