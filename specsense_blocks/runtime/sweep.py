"""Hops a tuner over a range wider than its rate."""

import bisect
import itertools
import math
from collections.abc import Callable
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta

from specsense_blocks.arrays import Floats, Samples
from specsense_blocks.channels import MAX_CHANNELS, Channel, channels_within
from specsense_blocks.errors import InputError
from specsense_blocks.frontend.conditioning import Clean
from specsense_blocks.frontend.flags import Flag
from specsense_blocks.frontend.spectrogram import spectrogram
from specsense_blocks.runtime.feed import Feed
from specsense_blocks.settings import Settings
from specsense_blocks.stream import Break
from specsense_blocks.units import format_hz, parse_ranges

USABLE = 0.65  # of the rate; the rest is filter edges and aliases
_PASSED = 0.9  # of a radio's filter, where that is narrower
MAX_HOPS = 4000
SPECTRUM_BINS = 256


class SweepConfig(Settings, frozen=True):
    range: tuple[str, ...]
    step_hz: Annotated[float, Meta(gt=0)] | None = None  # channel width, when there is no channel plan
    dwell_s: Annotated[float, Meta(gt=0, le=3600)] = 0.1
    count: Annotated[int, Meta(ge=0)] = 0  # sweeps; 0 goes on for ever


class Hop(NamedTuple):
    """A tuning, and the part of the range that is its own."""

    freq_hz: float
    lower_hz: float
    upper_hz: float
    channels: list[Channel]


def read_ranges(config: SweepConfig) -> list[tuple[float, float]]:
    """In order. Those that touch or overlap are joined, so that nothing is visited twice."""
    ranges = parse_ranges(config.range or [""])
    if ranges[0][0] < 0:
        raise InputError("cannot sweep below 0 Hz: write the range like 88M:108M")
    return ranges


def plan_hops(
    config: SweepConfig, rate_hz: float, channels: list[Channel] | None, bandwidth_hz: float | None = None
) -> list[Hop]:
    """Equal hops that tile each range. Each channel belongs to the hop that holds its centre."""
    ranges, passed_hz = read_ranges(config), min(bandwidth_hz or rate_hz, rate_hz)
    counts = [math.ceil((upper - lower) / min(USABLE * rate_hz, _PASSED * passed_hz)) for lower, upper in ranges]
    if sum(counts) > MAX_HOPS:
        raise InputError(f"that range needs {sum(counts)} hops, and {MAX_HOPS} is the limit: narrow it or raise --rate")
    hops: list[Hop] = []
    for (lower_hz, upper_hz), count in zip(ranges, counts, strict=True):
        edges = np.linspace(lower_hz, upper_hz, count + 1).tolist()
        hops += [Hop(round((a + b) / 2), a, b, []) for a, b in itertools.pairwise(edges)]
    for channel in channels or _steps(config, ranges, rate_hz):
        centre_hz = (channel.lower_hz + channel.upper_hz) / 2
        hop = hops[max(bisect.bisect_right(hops, centre_hz, key=lambda hop: hop.lower_hz) - 1, 0)]
        if hop.lower_hz <= centre_hz <= hop.upper_hz:
            if not channels_within([channel], hop.freq_hz - rate_hz / 2, hop.freq_hz + rate_hz / 2):
                raise InputError(f"channel {channel.name} is too wide to sweep at this rate: raise --rate")
            hop.channels.append(channel)
    if not any(hop.channels for hop in hops):
        raise InputError(f"no channel lies within {','.join(config.range)}: check --channels")
    return [hop for hop in hops if hop.channels]


def _steps(config: SweepConfig, ranges: list[tuple[float, float]], rate_hz: float) -> list[Channel]:
    widths = [upper_hz - lower_hz for lower_hz, upper_hz in ranges]
    step_hz = config.step_hz or 10 ** math.floor(math.log10(min(rate_hz / 10, *widths)))
    if sum(widths) / step_hz > MAX_CHANNELS:
        raise InputError(f"that range has over {MAX_CHANNELS} steps: raise --step")
    starts = (at for lower, upper in ranges for at in np.arange(lower, upper - step_hz * 1e-6, step_hz).tolist())
    return [Channel(format_hz(at + step_hz / 2, digits=10), at, at + step_hz) for at in starts]


class Sweeper:
    """A `Consumer` that dwells on each hop, then has the radio retuned and waits for the break that says so.

    `on_hop` gets each hop's number and its mean power in SPECTRUM_BINS bins across the tuner's band.
    """

    def __init__(self, feed: Feed, hops: list[Hop], config: SweepConfig, on_hop: Callable[[int, Floats], None]) -> None:
        self._feed, self._hops, self._sweeps, self._on_hop = feed, hops, config.count, on_hop
        self.tune: Callable[[float], None] = lambda freq_hz: None
        self._visits = self._seen = self._passed = 0
        self._tuned = True
        self._sums, self._frames = np.zeros(SPECTRUM_BINS), 0
        plan = feed.sensor.plan
        self._dwell = max(1, round(config.dwell_s * plan.rate_hz / plan.interval)) * plan.interval

    @property
    def hop(self) -> Hop:
        return self._hops[self._visits % len(self._hops)]

    @property
    def satisfied(self) -> bool:
        return self._feed.satisfied or 0 < self._sweeps * len(self._hops) <= self._visits

    def samples(self, chunk: Samples) -> None:
        settling = self._feed.settling
        used = chunk[: settling + self._dwell - self._seen] if self._tuned and not self.satisfied else chunk[:0]
        self._feed.samples(used)
        self._feed.received += len(chunk) - len(used)
        self._passed += len(chunk) - len(used)
        self._measure(used[settling:])
        if self._seen == self._dwell:
            self._leave()

    def interrupt(self, at: Break) -> None:
        # A correction and its inverse round a frequency.
        here = isinstance(at.freq_hz, float | int) and abs(at.freq_hz - self.hop.freq_hz) < 1
        if here and not self._tuned:
            arrived = Break(0, self.hop.freq_hz, lost=self._passed, reason=Flag.SETTLING, stale=at.stale)
            self._tuned, self._passed = True, 0
            self._feed.interrupt(arrived)
        elif here:  # the radio was connected afresh
            self._feed.interrupt(at._replace(freq_hz=self.hop.freq_hz))
        elif self._tuned:
            self._feed.interrupt(at._replace(freq_hz=...))
        else:
            self._passed += at.lost

    def retime(self, time_ns: int) -> None:
        self._feed.retime(time_ns - round(self._passed * 1e9 / self._feed.sensor.plan.rate_hz))

    def close(self) -> None:
        self._feed.close()

    def _measure(self, samples: Samples) -> None:
        self._seen += len(samples)
        whole = samples[: len(samples) // 64 * 64]
        if len(whole) >= 2 * SPECTRUM_BINS:
            powers = spectrogram(Clean(whole, np.zeros(len(whole) // 64, np.uint8)), SPECTRUM_BINS).powers[1:]
            self._sums += np.nan_to_num(powers, nan=0, posinf=0).sum(axis=0)
            self._frames += len(powers)

    def _leave(self) -> None:
        number = self._visits % len(self._hops)
        self._visits += 1
        if len(self._hops) > 1 and not self.satisfied:
            self._tuned = False
            self.tune(self.hop.freq_hz)
        if len(self._hops) > 1 or self.satisfied:
            self._feed.close()
        self._on_hop(number, self._flattened(self._sums / max(self._frames, 1) / SPECTRUM_BINS))
        self._sums, self._frames, self._seen = np.zeros(SPECTRUM_BINS), 0, 0

    def _flattened(self, spectrum: Floats) -> Floats:
        """Without the receiver's own DC and passband, which would show as a seam at every hop."""
        centre = SPECTRUM_BINS // 2
        spectrum[centre - 1 : centre + 2] = spectrum[[centre - 2, centre + 2]].mean()
        if (floor := self._feed.sensor.floor) is None:
            return spectrum
        shape = np.interp(
            np.arange(SPECTRUM_BINS), np.arange(len(floor.noise)) * SPECTRUM_BINS / len(floor.noise), floor.noise
        )
        flat: Floats = spectrum / shape * np.median(shape)
        return flat
