"""Keeps the noise floor true as the receiver drifts, without learning signals as noise."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from specsense_blocks.arrays import Floats, Mask
from specsense_blocks.dsp.conditioning import Clean
from specsense_blocks.dsp.floor import Floor
from specsense_blocks.dsp.kernel import kernel
from specsense_blocks.dsp.level import GAIN, Follower
from specsense_blocks.dsp.quiet import Wander, measure_wander
from specsense_blocks.dsp.shape import boxcar, dilated, find_steady, quantile, smooth
from specsense_blocks.dsp.spectrogram import noise_variance
from specsense_blocks.dsp.survey import Survey, survey

LEAST_VARIANCE = 0.0025**2  # no measured level is trusted beyond 0.01 dB
SHAPE_MEMORY = 64  # refreshes
DRIFT = 0.03  # a part of the band that rises by less than this, 0.13 dB, is followed as noise
_LASTING = 4  # refreshes
_FALL_CELLS = 6  # this many recent cells far under the floor call for a new survey
_UNSEEN_VARIANCE = 0.25**2  # of the floor under a signal that has never been off


class Timing(NamedTuple):
    """All but `cell_frames` are in samples."""

    size: int  # of a frame
    cell_frames: int
    startup: int
    refresh: int
    hold: int


class Estimate(NamedTuple):
    """The floor over one block of frames."""

    floor: Floor
    levels: Floats  # natural logarithm of each frame's noise power, against `floor`
    variance: float = 0.0  # of the level's error over one cell
    flutter: float = 0.0  # see Wander
    rebased: bool = False
    rough: bool = False  # see Wander


class FixedFloor:
    """A floor that the user gave. It never moves."""

    def __init__(self, floor: Floor, level: float, wander: Wander = Wander()) -> None:  # noqa: B008
        self.floor, self.follower, self._wander = floor, Follower.at(level, 0), wander

    def conclude(self, block: Clean, levels: Floats, dc_power: float) -> Estimate:
        return Estimate(self.floor, levels, *self._wander[:2])


class FloorTracker:
    """The level follows every quiet cell, and the shape every refresh. A step in either calls for a new survey."""

    def __init__(
        self, found: Survey, timing: Timing, channel_bins: float, dc_power: float, structured: Callable[[Clean], object]
    ) -> None:
        self._timing, self._channel_bins, self._structured = timing, channel_bins, structured
        self._cell_samples = timing.cell_frames * timing.size // 2
        self._history: deque[Clean] = deque()
        self._position = 0
        self._before_rise: float | None = None
        self._adopt(found, *self._separate(found, dc_power))

    def conclude(self, block: Clean, levels: Floats, dc_power: float) -> Estimate:
        """End a block whose frames `follower` has seen. The floor and the follower may then be new ones."""
        doubt = max(GAIN, 1 / (self._state["quiet_cells"] + 1)) * self.follower.spread**2
        variance = max(self._wander.variance, doubt) + LEAST_VARIANCE
        estimate = self.floor, levels, variance, self._wander.flutter, self._before_rise is not None
        self._position += len(block.samples)
        if self._position >= self._next_refresh and self._state["any_count"]:
            self._refresh()
        self._watch_for_step(block, dc_power)
        return Estimate(*estimate, self._wander.rough)

    def _separate(self, found: Survey, dc_power: float) -> tuple[Floor, Floats, Floats]:
        """The floor under a survey's steady signals, with the spectrum and frame counts that give it."""
        steady, noise = find_steady(smooth(found.spectrum, found.frames), self._channel_bins, dc_power)
        spectrum, frames = found.spectrum.copy(), found.frames.copy()
        for lower, upper, absorbed in steady:
            if not absorbed:
                spectrum[lower:upper], frames[lower:upper] = noise[lower:upper], 0
        if not frames.any():
            frames[:] = 1
        return Floor.measured(spectrum, frames, tuple(steady)), spectrum, frames

    def _adopt(self, found: Survey, floor: Floor, spectrum: Floats, frames: Floats) -> None:
        size = self._timing.size
        self.floor, self._spectrum, self._frames = floor, spectrum, frames
        self.follower = Follower.at(0.0, size)._replace(cell_frames=self._timing.cell_frames)
        self._state, self._lasting = self.follower.states[0], np.ones(size)
        self._state["quiet_cells"] = min(1 / GAIN, np.median(floor.frames) / self._timing.cell_frames)
        self._wander = found.wander
        self._trust(frames > 0)
        self._next_refresh = self._position + self._timing.refresh
        self._survey_at: int | None = None
        self._rest_until = 0

    def _trust(self, bins: Mask) -> None:
        """Measure the level on these bins only."""
        bins = bins & (self.floor.fill < 0.5)
        if bins.sum() < len(bins) / 16:
            bins = self.floor.fill < 0.5
        spread = float(np.sqrt(noise_variance(bins.sum(), self._timing.cell_frames)))
        swing = min(self._wander.variance, self._wander.ceiling**2) * self._wander.rough
        allowed = float(np.sqrt(spread**2 + swing + LEAST_VARIANCE))
        weights = (bins / self.floor.density / bins.sum()).astype(np.float32)
        self._trusted, self.follower = bins, self.follower._replace(weights=weights, spread=spread, allowed=allowed)

    def _refresh(self) -> None:
        quiet_count, any_count = int(self._state["quiet_count"]), int(self._state["any_count"])
        from_quiet = 10 * quiet_count >= any_count
        cells = quiet_count if from_quiet else any_count
        mean, count = self.follower.sums[0 if from_quiet else 1].astype(float) / cells, cells * self._timing.cell_frames
        ratio = mean / self.floor.density
        errors = np.roll(self.follower.errors, -int(self._state["cells"]))
        errors = errors[np.isfinite(errors)]
        if len(errors) >= 32 and quantile(errors, 0.02) < self.follower.allowed:
            ideal = self.follower.spread**2
            self._wander = measure_wander(errors, ideal, self._cell_samples, self._wander, centred=True)[1]
        # Against the quieter part of the band, so that a change of level hides no signal and makes none.
        base = quantile(boxcar(ratio, len(ratio) // 16), 0.25)
        base *= 1 + 0.67 * float(np.sqrt(noise_variance(len(ratio) // 16, count)))
        # A weak signal that stays on shows in the longer run, before it can seep into the floor.
        self._lasting += (np.minimum(ratio / base, 2) - self._lasting) / _LASTING
        loud = _stands_out(ratio / base, count, self.floor.frames, self._frames)
        loud |= _stands_out(self._lasting, (2 * _LASTING - 1) * count, self.floor.frames, self._frames)
        self._trust(~loud & (self._frames > 0))
        if from_quiet:
            share = np.where(loud, 0.0, count)
            total = self._frames + share
            self._spectrum = self._spectrum + (mean - self._spectrum) * share / np.maximum(total, 1e-9)
            self._frames = np.minimum(total, np.maximum(self._frames, SHAPE_MEMORY * count))
            steady = (s for s in self.floor.steady if s.absorbed or np.median(self._frames[s.lower : s.upper]) == 0)
            self.floor = Floor.measured(self._spectrum, self._frames, tuple(steady))
            self._trust(self._trusted)
        self.follower.sums[:], self._state["quiet_count"], self._state["any_count"] = 0, 0, 0
        self._next_refresh = self._position + self._timing.refresh

    def _watch_for_step(self, block: Clean, dc_power: float) -> None:
        timing = self._timing
        self._history.append(block)
        while (len(self._history) - 1) * len(block.samples) >= timing.startup:
            self._history.popleft()
        held = self._state["starved"] * self._cell_samples >= timing.hold
        if self._survey_at is None and self._position >= self._rest_until:
            if held:
                self._survey_at = self._position
            elif self._state["low"] >= _FALL_CELLS:
                self._survey_at = self._position + timing.startup
        if self._survey_at is not None and self._position >= self._survey_at:
            self._survey_at, self._rest_until = None, self._position + timing.hold // 2
            recent = Clean.join(self._history)
            if found := survey(recent, timing.size, timing.cell_frames):
                self._consider(found, recent, dc_power, held)

    def _consider(self, found: Survey, recent: Clean, dc_power: float, held: bool) -> None:
        """Adopt a floor that has fallen, or one that has risen evenly and stayed so for the hold."""
        floor, spectrum, frames = self._separate(found, dc_power)
        old = self.floor.noise * np.exp(self._state["level"])
        change_db = 10 * np.log10(floor.noise / old)[self.floor.fill < 0.5]
        least_db, typical_db, most_db = np.quantile(boxcar(change_db, len(old) // 32), [0.05, 0.5, 0.95])
        even = most_db - least_db < np.clip(typical_db / 2, 2, 6)
        if typical_db > 10 * np.log10(1 + 3 * self.follower.allowed):
            if not (held and even and least_db > typical_db / 2) or self._structured(recent):
                return
            self._before_rise = self._before_rise or float(np.median(old))
        elif not even and (held or most_db > 1):
            return
        elif self._before_rise and np.median(floor.noise) < 1.12 * self._before_rise:
            self._before_rise = None
        self._adopt(found, floor, spectrum, frames)


@kernel
def _stands_out(ratio: Floats, frames: int, floor_frames: Floats, seen_frames: Floats) -> Mask:
    """The bins in any stretch, narrow or wide, where a mean of `frames` is higher than noise explains."""
    loud, ratio = np.zeros(len(ratio), np.bool_), ratio.copy()
    for width in (1, 5, 17, 65):
        means, over, own = boxcar(ratio, width), np.zeros(len(ratio), np.bool_), noise_variance(width, frames)
        for n in range(len(means)):
            if means[n] > 1 + max(3.5 * np.sqrt(own), DRIFT):
                variance = own + noise_variance(width, floor_frames[n]) + _UNSEEN_VARIANCE * (seen_frames[n] == 0)
                over[n] = means[n] > 1 + 3.5 * np.sqrt(variance)
        for n, near in enumerate(dilated(over, width // 2 + 1)):
            if near:
                loud[n], ratio[n] = True, 1
    return loud
