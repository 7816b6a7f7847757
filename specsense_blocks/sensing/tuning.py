"""What the sensor has learnt about one tuning of the receiver. It outlives gaps, and a sweep's other hops."""

import functools
from collections import deque

import numpy as np

from specsense_blocks.arrays import Floats, Mask, Samples
from specsense_blocks.dsp.blind import Found, find_ofdm
from specsense_blocks.dsp.conditioning import CONTEXT, GROUP, UNUSABLE, Clean, Conditioner
from specsense_blocks.dsp.floor import Floor
from specsense_blocks.dsp.survey import MIN_SAMPLES, survey
from specsense_blocks.dsp.tracker import FixedFloor, FloorTracker
from specsense_blocks.errors import InputError
from specsense_blocks.sensing.empirical import EmpiricalNull
from specsense_blocks.sensing.events.numerology import Identifier
from specsense_blocks.sensing.plan import Listener, Plan
from specsense_blocks.units import from_db

_BLIND_SAMPLES = 1 << 18
_HEADROOM = 1 << 15  # lets detectors hear a block of known white noise without a copy, after its predecessor's tail


class Tuning:
    def __init__(self, plan: Plan, reference: Samples | None, full_scale: float | None) -> None:
        config = plan.config
        self.plan = plan
        self.conditioner = Conditioner(full_scale, config.blank_impulses, _HEADROOM * plan.white)
        # Against an uncertain reference, only a signal above the highest possible noise is a signal.
        self.level_offset = float(np.log(from_db(config.noise_uncertainty_db)))
        self.floor: FixedFloor | FloorTracker | None = None
        if config.noise_db is not None:
            self.floor = FixedFloor(Floor.white(from_db(config.noise_db), plan.size), self.level_offset)
        elif reference is not None:
            self.floor = self._from_reference(reference)
        elif config.noise_uncertainty_db:
            raise InputError("--noise-uncertainty-db qualifies a reference: add --noise or --noise-db")
        # As of the last block that was filed. The tracker is ahead of that, on another thread.
        self.shape = self.floor.floor if self.floor else None
        self.ofdm: Found | None = None
        # With a reference, ED hears OFDM that never stops, so start-up is only worth it if `cp` was asked for.
        self.ready = self.floor is not None and not (plan.blind and config.detectors)
        self.steady_listed = False
        self.identifier = Identifier(plan.size, plan.rate_hz)
        self._empirical: EmpiricalNull | None = None
        self._startup: deque[Clean] = deque()

    def learn(self, block: Clean) -> None:
        """Take in a start-up block, and become `ready` once there are enough."""
        if (block.flags & UNUSABLE == 0).any():
            self._startup.append(block)
        if sum(len(held.samples) for held in self._startup) >= self.plan.timing.startup:
            self.conclude()

    def conclude(self) -> None:
        """Make the best of the start-up samples so far."""
        if not self._startup:
            return
        plan, held = self.plan, Clean.join(self._startup)
        usable = np.cumsum(held.flags & UNUSABLE == 0)
        held = held.head(GROUP * (1 + int(usable.searchsorted(plan.timing.startup // GROUP))))
        self._startup.clear()
        if self.floor is None and (found := survey(held, plan.size, plan.timing.cell_frames)):
            channel_bins = float((plan.upper - plan.lower).min())
            structured = functools.partial(_ofdm_in, plan.rate_hz)
            self.floor = FloorTracker(found, plan.timing, channel_bins, self.conditioner.dc_power, structured)
            self.shape = self.floor.floor
        self.ready = self.floor is not None
        if self.ready and plan.blind:
            self.ofdm = _ofdm_in(plan.rate_hz, held)

    def corrected(self, log_p: Floats, usable: Mask, rough: bool) -> Floats:
        """The detectors' p-values after `EmpiricalNull`. A reference is taken at its word."""
        if not isinstance(self.floor, FloorTracker):
            return log_p
        self._empirical = self._empirical or EmpiricalNull(len(log_p), len(self.plan.channels))
        return self._empirical.correct(log_p, usable, rough)

    @property
    def listeners(self) -> list[Listener]:
        return self.plan.listeners_for(self.ofdm and self.ofdm.numerology)

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(listener.name for listener in self.listeners))

    def _from_reference(self, reference: Samples) -> FixedFloor:
        found = None
        if len(reference) >= MIN_SAMPLES:
            padded = np.pad(reference[: len(reference) // GROUP * GROUP], CONTEXT, "reflect")
            cleaned = Conditioner(None, self.plan.config.blank_impulses).clean(padded)
            found = survey(cleaned, self.plan.size, self.plan.timing.cell_frames)
        if found is None:
            raise InputError(f"the noise reference has too few usable samples: give at least {2 * MIN_SAMPLES}")
        return FixedFloor(Floor.measured(found.spectrum, found.frames), self.level_offset, found.wander)


def _ofdm_in(rate_hz: float, block: Clean) -> Found | None:
    return find_ofdm(block.samples[-_BLIND_SAMPLES:], rate_hz)
