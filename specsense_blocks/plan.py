"""Turns a configuration and a tuning into sizes: intervals, frames, blocks, channels and their detectors."""

import bisect
import math
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from specsense_blocks.arrays import Indices
from specsense_blocks.channels import Channel, channels_within
from specsense_blocks.config import SensorConfig
from specsense_blocks.detectors.base import Detector, IntervalTooShort
from specsense_blocks.detectors.network import choose_device
from specsense_blocks.detectors.prefix import AnyPrefixDetector
from specsense_blocks.detectors.registry import Factory, Setting, build_detector, listening_rate_hz
from specsense_blocks.dsp import fft
from specsense_blocks.dsp.ofdm import Numerology
from specsense_blocks.errors import InputError
from specsense_blocks.frontend.channeliser import EDGE_BINS
from specsense_blocks.frontend.conditioning import CONTEXT
from specsense_blocks.frontend.level import HISTORY
from specsense_blocks.frontend.noise import Timing
from specsense_blocks.kinds.model import KindsModel
from specsense_blocks.profiles import find_profile
from specsense_blocks.units import format_hz, format_seconds, parse_ranges

STARTUP_SAMPLES = 1 << 17
MAX_STARTUP_SAMPLES = 1 << 22
LOOK_AHEAD_S = 10.0  # at most, in a replay
MAX_BLOCK = 1 << 19
MAX_FRAME = 1 << 17
MAX_OVERLAP = 64  # the channels' total width, in bands
BINS_PER_CHANNEL = 48
_MIN_INTERVAL = 8
_MIN_EPOCH = 1024  # samples
_PERIOD_S = 0.25  # between updates of the noise's shape, unless the start-up is longer
_SETTLE_S = 1.0  # for which a small flat rise is busy


class ChannelSet(NamedTuple):
    """Channels that share a rate, and so share one batch."""

    bins: int
    channels: tuple[int, ...]


class Assignment(NamedTuple):
    """A detector, and the channels that it hears."""

    name: str
    group: ChannelSet
    detector: Detector


class Plan:
    """Everything that can be refused is refused here, before any sample arrives."""

    def __init__(
        self,
        config: SensorConfig,
        channels: list[Channel] | None,
        freq_hz: float | None,
        custom: Mapping[str, Factory],
        sample_count: int | None = None,
    ) -> None:
        if config.rate_hz is None:
            raise InputError("the sample rate is not known: give it with --rate, such as --rate 2.4M")
        self.config, self.rate_hz, self.freq_hz = config, config.rate_hz, freq_hz
        self.profile = find_profile(config.profile, config.numerology)
        self._custom, self._ignored, self._sample_count = custom, parse_ranges(config.ignore), sample_count
        self.naming_device = choose_device(config.device)  # for one signal at a time
        own = config.kinds not in (None, "none")
        self.own_kinds = KindsModel(Path(config.kinds or "").expanduser(), self.naming_device) if own else None
        self.whole_band = channels is None
        self.white = self.whole_band and config.noise_db is not None  # such a band only needs scaling
        self.lower_hz = (freq_hz or 0) - self.rate_hz / 2
        self.channels = self._inside(channels)
        narrowest_hz = min(channel.width_hz for channel in self.channels)
        self.interval = self._interval(narrowest_hz)
        self.size = self._frame_size(narrowest_hz)
        edges = (np.array([channel[1:] for channel in self.channels]) - self.lower_hz) * self.size / self.rate_hz
        self.lower, self.upper = np.clip(np.ceil(edges.T - 1e-6), 0, self.size).astype(np.int64)
        self.centres: Indices = np.round(edges.mean(axis=1)).astype(np.int64)
        self.block = self._block()
        # A replay's chunks are powers of two. They then end where a block's context does, and need no copying.
        self.first_block = self.block - CONTEXT * (not config.live)
        self.patience = min(self.rate_hz / 2, 1 << 21)  # samples whose decisions a replay may hold back
        self.timing = self._timing()
        # Where the most that can be held lasts under a second, looking far ahead would reveal little.
        held = MAX_STARTUP_SAMPLES if self.rate_hz < MAX_STARTUP_SAMPLES else 4 * STARTUP_SAMPLES
        self.look_ahead = 0 if config.live else min(round(LOOK_AHEAD_S * self.rate_hz), held)
        self.assignments = [assignment for name in self._names() for assignment in self._assign(name)]
        if not self.assignments:
            self.assignments = self._assign("ed")

    @property
    def blind(self) -> bool:
        """Whether `cp` should look for its own numerology in the start-up samples."""
        wanted = "cp" in (self.config.detectors or ["cp"])
        return wanted and self.whole_band and not (self.config.profile or self.config.ofdm)

    def ignores(self, lower_hz: float, upper_hz: float) -> bool:
        """Whether at least half of a signal's width lies in the ranges that are to be left out."""
        first = max(bisect.bisect(self._ignored, (lower_hz,)) - 1, 0)
        near = self._ignored[first : bisect.bisect(self._ignored, (upper_hz,))]
        return 2 * sum(max(min(b, upper_hz) - max(a, lower_hz), 0) for a, b in near) >= upper_hz - lower_hz > 0

    def assignments_for(self, found: Numerology | None) -> list[Assignment]:
        """The assignments, with `cp` on a numerology that the blind search found."""
        try:
            if found is None:
                return self.assignments
            locked = Assignment("cp", ChannelSet(self.size, (0,)), AnyPrefixDetector(self.interval, [found]))
        except IntervalTooShort:
            return self.assignments
        return list(({assignment.name: assignment for assignment in self.assignments} | {"cp": locked}).values())

    def energy_sets(self) -> list[ChannelSet]:
        return self._sets("ed")

    def _names(self) -> list[str]:
        if self.config.detectors:
            return list(dict.fromkeys(self.config.detectors))
        known = self.config.profile or self.config.ofdm
        return [name for name in self.profile.detectors if known or name != "cp"]

    def _inside(self, channels: list[Channel] | None) -> list[Channel]:
        band = Channel("band", self.lower_hz, self.lower_hz + self.rate_hz)
        if channels is None:
            return [band]
        inside = channels_within(channels, band.lower_hz, band.upper_hz)
        if not inside:
            remedy = "check --channels" if self.freq_hz is not None else "give the centre frequency with --freq"
            raise InputError(
                f"no channel lies wholly within {format_hz(band.lower_hz)} to {format_hz(band.upper_hz)}: {remedy}"
            )
        if sum(channel.width_hz for channel in inside) > MAX_OVERLAP * self.rate_hz:
            raise InputError(f"the channels cover the band over {MAX_OVERLAP} times: check their widths' units")
        return inside

    def _interval(self, narrowest_hz: float) -> int:
        """By default a round time of at least 1 ms, 1,000 samples of every channel and 4 symbols."""
        seconds = self.config.interval_s
        if seconds is None:
            symbol_hz = self.profile.listening_rate_hz(narrowest_hz)
            symbols_s = [4 * n.period / symbol_hz for n in self.profile.numerologies(symbol_hz)]
            least = max(1e-3, 1000 / narrowest_hz, *symbols_s) * (1 - 1e-9)
            seconds = next(s for e in range(-3, 7) for m in (1, 2, 5) if (s := m * 10.0**e) >= least)
        if round(seconds * narrowest_hz) < _MIN_INTERVAL:
            least_s = format_seconds(_MIN_INTERVAL / narrowest_hz)
            raise InputError(f"{format_seconds(seconds)} holds too few samples: raise --interval to {least_s} or more")
        return round(seconds * self.rate_hz)

    def _timing(self) -> Timing:
        hop, bins = self.size // 2, self.upper - self.lower
        startup = min(max(STARTUP_SAMPLES, 32 * self.size, 4 * self.interval), MAX_STARTUP_SAMPLES)
        # An epoch holds as many samples as a decision on the widest channel does, and so is as precise.
        epoch = round(max(self.interval * int(bins.max()) / self.size, _MIN_EPOCH, self.size) / hop)
        period = max(startup, min(round(self.rate_hz * _PERIOD_S), MAX_STARTUP_SAMPLES)) // hop
        epochs_hz = self.rate_hz / (epoch * hop)
        hold = self.config.hold_s * epochs_hz if self.config.hold_s else math.inf
        settle = min(max(_SETTLE_S * epochs_hz, 8), HISTORY / 4, hold)
        return Timing(
            self.size,
            startup,
            epoch,
            max(period, epoch),
            settle,
            hold,
            float(bins.min()),
            bool(8 * bins.max() <= self.size),
        )

    def _block(self) -> int:
        """Each has a fixed cost. But its spectra should stay in the cache, and its summaries wait together."""
        longest = min(self.rate_hz / 3, MAX_BLOCK, max(1024 * self.interval, 1 << 16))
        if self.config.live:
            longest = min(longest, self.rate_hz * 0.008)
        return max(self.size, 1024, 1 << int(math.log2(max(longest, 1))))

    def _frame_size(self, narrowest_hz: float) -> int:
        """Fine enough for the narrowest channel, and such that the rates that detectors need are whole bins."""
        least = max(BINS_PER_CHANNEL * self.rate_hz / narrowest_hz, min(max(self.rate_hz / 250, 256), 1024))
        if least > MAX_FRAME:
            finest = format_hz(BINS_PER_CHANNEL * self.rate_hz / MAX_FRAME, digits=3)
            raise InputError(f"at this rate a channel must be at least {finest} wide: widen it or lower the rate")
        widths = {round(channel.width_hz, 3) for channel in self.channels}
        rates = {self._rate_for(name, width) for name in self._names() for width in widths}
        shares = np.array([rate / self.rate_hz / 2 for rate in rates if rate])
        power_of_two = 1 << math.ceil(math.log2(least))
        sizes = [power_of_two, *filter(fft.is_fast, range(math.ceil(least / 64) * 64, 4 * power_of_two, 64))]
        return min(sizes, key=lambda n: np.abs(np.round(n * shares) / (n * shares) - 1).max(initial=1e-5))

    def _rate_for(self, name: str, width_hz: float) -> float | None:
        if name in self._custom:
            return self.profile.listening_rate_hz(width_hz)
        return listening_rate_hz(name, self.profile, width_hz)

    def _sets(self, name: str) -> list[ChannelSet]:
        by_width: dict[float, list[int]] = {}
        for index, channel in enumerate(self.channels):
            by_width.setdefault(round(channel.width_hz, 3), []).append(index)
        by_bins: dict[int, list[int]] = {}
        for width_hz, indices in by_width.items():
            rate_hz = self._rate_for(name, width_hz)
            if rate_hz and rate_hz > 2.01 * width_hz:
                raise InputError(
                    f"{name} listens at {format_hz(rate_hz, 'S/s', 4)}, and the channel is only"
                    f" {format_hz(width_hz, digits=4)} wide: check --rate, or choose another profile or model"
                )
            bins = 2 * round((rate_hz or width_hz) / self.rate_hz * self.size / 2)
            if rate_hz is None and bins < self.size:
                # The filter's edges stay inside the channel, or lose one faint bin each for a faster transform.
                bins -= 2 * EDGE_BINS
                bins = next(n for n in range(bins + 2 * (not fft.is_fast(bins)), 0, -2) if fft.is_fast(n, 13))
            by_bins.setdefault(max(bins, 4 * EDGE_BINS), []).extend(indices)
        return [ChannelSet(bins, tuple(sorted(indices))) for bins, indices in by_bins.items()]

    def _assign(self, name: str) -> list[Assignment]:
        label = Path(name).stem if name.lower().endswith(".onnx") else name
        assignments = []
        for group in self._sets(name):
            interval, rate_hz = self.interval * group.bins // self.size, self.rate_hz * group.bins / self.size
            batch = self.block * len(group.channels) * group.bins // self.size
            try:
                setting = Setting(interval, rate_hz, self.profile, self.config.device, batch, self._sample_count)
                detector = self._custom[name](setting) if name in self._custom else build_detector(name, setting)
            except IntervalTooShort as error:
                if self.config.detectors:
                    raise InputError(f"{label} {error}") from None
                return []
            assignments.append(Assignment(label, group, detector))
        return assignments
