"""The noise floor as the rest of the sensor sees it."""

from dataclasses import dataclass

import numpy as np

from specsense_blocks.arrays import Floats
from specsense_blocks.dsp.shape import Steady, quantile, smooth, without_lines

DYNAMIC_RANGE = 10**3.5  # a stopband deeper than this holds rounding and leakage, not noise
LINE_MARGIN = 16.0  # spurs wander, so they are pushed this far under the noise
DC_MARGIN = 1e4  # and a DC level that drifts too fast to follow comes and goes


@dataclass(frozen=True, eq=False)
class Floor:
    """Arrays have one value for each bin, at a level of 0. A new object replaces it whenever it changes."""

    density: Floats  # what an idle bin holds, spurs included
    noise: Floats  # the same without spurs
    # Whitening divides by `divisor`. Where that is above `density`, made-up noise fills the share `fill`,
    # so that detectors still get white noise.
    divisor: Floats
    fill: Floats
    frames: Floats  # how many measured each bin; infinite if the floor was given
    passband: float  # the noise in a typical bin that the receiver's filter lets through
    steady: tuple[Steady, ...] = ()

    @classmethod
    def white(cls, power: float, size: int) -> "Floor":
        flat = np.full(size, power)
        return cls(flat, flat, flat, np.zeros(size), np.full(size, np.inf), power)

    @classmethod
    def measured(cls, spectrum: Floats, frames: Floats, steady: tuple[Steady, ...] = ()) -> "Floor":
        """From a mean spectrum. Bins with no frames behind them lie under a steady signal."""
        frames = np.where(frames > 0, frames, quantile(frames[frames > 0], 0.5))
        density = smooth(spectrum, frames)
        noise, lines = without_lines(density)
        for lower, upper, absorbed in steady:
            if absorbed:
                lines[lower:upper] = True
                noise[lower:upper] = np.minimum(
                    noise[lower:upper], noise[[max(lower - 1, 0), upper % len(noise)]].mean()
                )
        passband = quantile(noise, 0.8)
        divisor = np.maximum(np.where(lines, LINE_MARGIN * density, density), passband / DYNAMIC_RANGE)
        centre = slice(len(noise) // 2 - 1, len(noise) // 2 + 2)
        if density[centre].max() > 100 * noise[centre].mean():
            divisor[centre] *= DC_MARGIN
        return cls(density, noise, divisor, 1 - density / divisor, frames, passband, steady)
