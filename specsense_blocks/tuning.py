"""What the sensor has learnt about one tuning of the receiver. It outlives gaps, and a sweep's other hops."""

from collections.abc import Sequence

import numpy as np

from specsense_blocks.arrays import Samples
from specsense_blocks.dsp.blind import Found, Map, find_ofdm
from specsense_blocks.errors import InputError
from specsense_blocks.events.naming import Namer
from specsense_blocks.events.numerology import Identifier
from specsense_blocks.frontend.conditioning import CONTEXT, MAX_REPEAT, Clean, Conditioner
from specsense_blocks.frontend.fitting import MIN_SAMPLES
from specsense_blocks.frontend.flags import GROUP, UNUSABLE
from specsense_blocks.frontend.floor import Floor
from specsense_blocks.frontend.noise import NoiseModel
from specsense_blocks.plan import Assignment, Plan
from specsense_blocks.units import from_db

_BLIND_SAMPLES = 1 << 18
_HEADROOM = 1 << 15  # lets detectors hear a block of known white noise without a copy, after its predecessor's tail
_LONGEST_BUFFER_S = 0.15  # what repeats more slowly is a recording that is being looped
_TRANSIENT_S = 0.01  # in which a receiver's gain and DC level settle after it starts


class Tuning:
    def __init__(self, plan: Plan, reference: Samples | None, full_scale: float | None, looped: bool) -> None:
        self.plan, config = plan, plan.config
        repeat = 0 if looped else min(MAX_REPEAT, round(_LONGEST_BUFFER_S * plan.rate_hz))
        self.conditioner = Conditioner(full_scale, config.blank_impulses, _HEADROOM * plan.white, repeat)
        # Against an uncertain reference, only a signal above the highest possible noise is a signal.
        self.level_offset = float(np.log(from_db(config.noise_uncertainty_db)))
        self.noise: NoiseModel | None = None
        if config.noise_db is not None:
            self.noise = NoiseModel(plan.timing, Floor.white(from_db(config.noise_db), plan.size), self.level_offset)
        elif reference is not None:
            self.noise = self._from_reference(reference)
        elif config.noise_uncertainty_db:
            raise InputError("--noise-uncertainty-db qualifies a reference: add --noise or --noise-db")
        self.fixed = self.noise is not None
        # As of the last block that was decided. The model is ahead of that, on other threads.
        self.floor = self.noise.floor if self.noise else None
        self.ofdm: Found | None = None
        # With a reference, ED hears OFDM that never stops, so start-up is only worth it if `cp` was asked for.
        self.ready = self.noise is not None and not (plan.blind and config.detectors)
        self.steady_listed = False
        self.identifier = Identifier(plan.size, plan.rate_hz)
        self.namer = None if config.kinds == "none" else Namer(plan)

    def start(self, blocks: Sequence[Clean], each: Map = map) -> None:
        """Learn from a stream's first blocks, and become `ready` if they were enough. `each` may run in parallel."""
        plan = self.plan
        usable = np.cumsum(np.concatenate([block.flags for block in blocks]) & UNUSABLE == 0)
        begin, end = (GROUP * int(n) for n in usable.searchsorted([1, plan.timing.startup // GROUP]))
        needed = int(np.cumsum([len(block.samples) for block in blocks]).searchsorted(end)) + 1
        first = Clean.join(blocks[:needed]).part(begin, end + GROUP)
        if self.noise is None:
            settled = first.part(min(round(_TRANSIENT_S * plan.rate_hz), len(first.samples) // 8), end + GROUP)
            ahead = blocks if plan.look_ahead else []
            self.noise = NoiseModel.from_start(plan.timing, settled, ahead, self.conditioner.dc_power)
        if self.noise:
            self.ready, self.floor = True, self.noise.floor
            self.ofdm = find_ofdm(first.samples[-_BLIND_SAMPLES:], plan.rate_hz, each=each) if plan.blind else None
            self.identifier.expect(self.ofdm)

    @property
    def assignments(self) -> list[Assignment]:
        return self.plan.assignments_for(self.ofdm and self.ofdm.numerology)

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(assignment.name for assignment in self.assignments))

    def _from_reference(self, reference: Samples) -> NoiseModel:
        model = None
        if len(reference) >= MIN_SAMPLES:
            padded = np.pad(reference[: len(reference) // GROUP * GROUP], CONTEXT, "reflect")
            cleaned = Conditioner(None, self.plan.config.blank_impulses).clean(padded)
            model = NoiseModel.from_reference(self.plan.timing, cleaned, self.level_offset)
        if model is None:
            raise InputError(f"the noise reference has too few usable samples: give at least {2 * MIN_SAMPLES}")
        return model
