"""From conditioned blocks to the whitened streams that detectors hear, one block after another."""

from typing import NamedTuple

import numpy as np

from specsense_blocks.arrays import Array, Floats, Samples
from specsense_blocks.dsp.conditioning import UNUSABLE, Clean
from specsense_blocks.dsp.kernel import kernel
from specsense_blocks.dsp.level import Follower, follow_level
from specsense_blocks.dsp.spectrogram import Cutter, Frames, Spectrogram, analyse
from specsense_blocks.dsp.taps import Bank, Tap, Taps, synthesise
from specsense_blocks.dsp.tracker import Estimate
from specsense_blocks.sensing.plan import TapSpec
from specsense_blocks.sensing.tuning import Tuning


class Whitened(NamedTuple):
    frames: Frames  # with powers only if events are wanted
    estimate: Estimate
    reach: int  # the samples so far that the estimate covers
    streams: list[Samples]  # for each tap, (channels, lead + n)


class Whitener:
    """`leads` says how many samples to leave unset in front of each tap's stream."""

    def __init__(self, tuning: Tuning, leads: dict[TapSpec, int]) -> None:
        plan = tuning.plan
        assert tuning.floor is not None
        self._floor, self._leads, self._events = tuning.floor, leads, plan.config.events
        self._scale = np.float32((self._floor.floor.noise[0] * np.exp(tuning.level_offset)) ** -0.5)
        self._tapped = [spec for spec in leads if not (plan.white and spec.bins == plan.size)]
        edges = np.array([plan.centres, plan.lower, plan.upper])
        taps = [Tap(plan.size, spec.bins, *edges[:, list(spec.channels)]) for spec in self._tapped]
        self._taps = Taps(taps, [leads[spec] for spec in self._tapped])
        self._spectrogram = Spectrogram(plan.size, self._taps.margin) if taps or self._events else None

    @property
    def light(self) -> bool:
        """Whether it is too little work to hand to another thread."""
        return self._spectrogram is None

    def push(self, block: Clean, dc_power: float, position: int) -> Whitened:
        floor, streams = self._floor, {}
        if spectrogram := self._spectrogram:
            first, flags, cutter = spectrogram.cut(block)
            bank, tapped = self._taps.prepare(floor.floor, max(0, len(flags) - (first == 0)))
            powers = np.empty((len(flags) if self._events else 1, spectrogram.size), np.float32)
            levels = _through(cutter, floor.follower, bank, first, flags, powers)
            frames, reach = Frames(first, powers, flags), (first + len(flags) - 1) * spectrogram.hop
            streams = dict(zip(self._tapped, tapped, strict=True))
        else:
            frames, reach = Frames(0, np.empty((1, 0), np.float32), block.flags[:1]), position
            levels = floor.follower.states["level"].copy()
        ordered = [streams[spec] if spec in streams else self._scaled(block, n) for spec, n in self._leads.items()]
        return Whitened(frames, floor.conclude(block, levels, dc_power), reach, ordered)

    def _scaled(self, block: Clean, lead: int) -> Samples:
        """In place, because nothing that comes later depends on the block's scale."""
        whole = block.whole
        if len(whole) < lead + len(block.samples):
            whole = np.concatenate([np.empty(lead, np.complex64), block.samples])
        values = whole[len(whole) - len(block.samples) :].view(np.float32)
        values *= self._scale
        return whole[None, len(whole) - len(block.samples) - lead :]


@kernel
def _through(cutter: Cutter, follower: Follower, bank: Bank, first: int, flags: Array, powers: Floats) -> Floats:
    """Take each frame through every step while it is in the cache. Returns the frames' levels."""
    levels = np.empty(len(flags))
    for index in range(len(flags)):
        row = powers[index % len(powers)]
        analyse(cutter, index, row)
        levels[index] = follow_level(follower, row, flags[index])
        spoilt = flags[index] & UNUSABLE != 0
        synthesise(bank, cutter.padded, first + index, len(flags) - index, levels[index], spoilt)
    return levels
