"""`sense --prove-limit`."""

import numpy as np

from specsense_blocks.arrays import Samples
from specsense_blocks.cli import display
from specsense_blocks.jobs.wiring import Wiring
from specsense_blocks.records import Limit
from specsense_blocks.runtime.ends import Output, Place
from specsense_blocks.units import format_seconds

_MOST_SAMPLES = 1 << 22
_FEWEST_BURSTS = 30


class FirstSamples(Output):
    """A copy of the first unbroken stretch, or of a later one if that was too short to learn the noise from."""

    def __init__(self, least: int) -> None:
        self._least, self._count = least, 0
        self._next: tuple[int, float | None] | None = None
        self.chunks: list[Samples] = []

    def see(self, chunk: Samples, place: Place) -> None:
        if (at := (place.clock.sample, place.freq_hz)) != self._next and self._count < self._least:
            self.chunks, self._count, self._next = [], 0, at
        if at == self._next and self._count < _MOST_SAMPLES:
            self.chunks.append(chunk[: _MOST_SAMPLES - self._count].copy())
            self._count, self._next = self._count + len(chunk), (at[0] + len(chunk), at[1])


def describe_proof(wiring: Wiring, first: FirstSamples) -> list[str]:
    from specsense_blocks.runtime.planting import prove_limit  # SciPy's optimiser is slow to import

    about, sensor = wiring.about, wiring.sensor
    samples = np.concatenate([np.empty(0, np.complex64), *first.chunks])
    proof = prove_limit(samples, sensor.config, full_scale=about.full_scale, gain_db=wiring.gain_db, looped=True)
    if proof is None or proof.bursts < _FEWEST_BURSTS:
        return ["The limit cannot be proved: that needs ed or tf, and a few idle intervals near the start."]
    stated, measured = (
        Limit.of(proof.like, sensor.plan.rate_hz, proof.noise_dbfs, snrs_db, 1)
        for snrs_db in (proof.stated_snr_db, proof.measured_snr_db)
    )
    (said, unit), (found, _) = display.limit_levels(stated), display.limit_levels(measured)
    where = "the band" if sensor.plan.whole_band else f"channel {proof.like.channel}"
    length = format_seconds(len(samples) / sensor.plan.rate_hz, 3)
    return [
        f"Of {proof.bursts} bursts of each length, planted in {where} in copies of {length}, 90% were caught at:",
        *(
            f"  {format_seconds(length_s, 3)}: {level:.1f} {unit}, where {limit:.1f} {unit} was stated"
            for length_s, level, limit in zip(stated.lengths_s, found, said, strict=True)
        ),
    ]
