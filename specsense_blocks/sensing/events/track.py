"""A signal being followed, and the rules for when two tracks are really one signal."""

from dataclasses import dataclass, field

import numpy as np

from specsense_blocks.arrays import Floats, Samples
from specsense_blocks.records import Ofdm

_KEPT_FRAMES = 512


@dataclass(eq=False)
class Track:
    """Frames [first, stop) and bins [lower, upper)."""

    first: int
    stop: int
    lower: int
    upper: int
    sums: Floats  # of power over the floor, for each of its bins
    envelope: Floats  # the mean over its bins in its first frames,
    ending: Floats  # and in its last
    blur: int = 1  # frames by which its start and stop are uncertain
    least_level: float = 1.0  # or a faint track would sink into the noise and follow that for ever
    deficit: float = 0.0
    unsure: Floats | float = 0.0  # sums over the frames since `stop`, which count if the signal goes on
    flags: int = 0  # only ever CLIPPING
    id: int | None = None
    reported_at: int = 0
    samples: list[Samples] = field(default_factory=list)
    sampled_to: int = 0
    ofdm: Ofdm | None = None
    searched: bool = False

    @property
    def frames(self) -> int:
        return self.stop - self.first

    @property
    def bins(self) -> int:
        return self.upper - self.lower

    def __post_init__(self) -> None:
        self.set_sums(self.sums)

    def set_sums(self, sums: Floats) -> None:
        self.sums, self.level = sums, float(sums.sum()) / (self.bins * self.frames)

    def extend(self, stop: int, sums: Floats, along: Floats) -> None:
        if len(self.envelope) == self.frames < _KEPT_FRAMES:
            silence = np.ones(stop - self.stop - len(along))
            self.envelope = np.concatenate([self.envelope, silence, along])[:_KEPT_FRAMES]
        self.stop, sums, self.unsure = stop, self.sums + self.unsure + sums, 0.0
        self.set_sums(sums)
        self.ending = np.concatenate([self.ending, along])[-3:]

    def absorb(self, other: "Track") -> None:
        lower, upper = min(self.lower, other.lower), max(self.upper, other.upper)
        self.first, self.stop = min(self.first, other.first), max(self.stop, other.stop)
        sums = np.full(upper - lower, float(self.frames))
        for track in (self, other):
            sums[track.lower - lower : track.upper - lower] += track.sums - (track is other) * other.frames
        sums[self.lower - lower : self.upper - lower] -= self.frames
        self.lower, self.upper, self.unsure = lower, upper, 0.0
        self.set_sums(np.maximum(sums, 1))
        self.flags |= other.flags


def _distance(a: Track, b: Track) -> int:
    """The bins between two bands; negative where they overlap."""
    return max(a.lower, b.lower) - min(a.upper, b.upper)


def _overlap(a: Track, b: Track) -> int:
    return min(a.stop, b.stop) - max(a.first, b.first)


def _ratio(strong: Track, weak: Track) -> float:
    return (strong.level - 1) / max(weak.level - 1, 1e-3)


def is_part(part: Track, whole: Track, gap_frames: float) -> bool:
    """Whether two boxes are pieces of one signal, of like strength."""
    if not 0.1 < _ratio(whole, part) < 10:
        return False
    narrower, wider = sorted((part.bins, whole.bins))
    together = _overlap(part, whole) > 0.7 * max(part.frames, whole.frames)
    if _overlap(part, whole) >= -gap_frames and -_distance(part, whole) > 0.3 * wider:
        return True
    if together and _distance(part, whole) <= (0 if narrower > wider / 4 else 2):
        return True
    # The tones of wide FSK take turns: when one is up, the other is down.
    shared = min(len(part.envelope), len(whole.envelope)) - 2
    if together and abs(part.first - whole.first) <= 1 and shared >= 12 and _distance(part, whole) < 12 * wider:
        begin = max(part.first, whole.first) + 2
        a, b = (track.envelope[begin - track.first :][: shared - 3] for track in (part, whole))
        a, b = a - a.mean(), b - b.mean()
        return bool(a @ b < -max(0.3, 3.5 / np.sqrt(shared)) * np.sqrt((a @ a) * (b @ b)))
    return False


def is_side_effect(weak: Track, strong: Track, size: int, clipped: bool) -> bool:
    """Whether a track is another's skirt, splash, image or distortion."""
    ratio = _ratio(strong, weak)
    # A signal across the centre pulls the DC estimate along, which takes a moment to come back.
    on_centre = weak.bins <= 8 and max(weak.lower, strong.lower) <= size // 2 < min(weak.upper, strong.upper)
    if ratio >= 10 and on_centre and abs(weak.first - strong.stop) <= 4 * weak.blur:
        return True
    beside = _distance(weak, strong) <= 3 and _overlap(weak, strong) > 0.8 * weak.frames
    if ratio > 2 and beside and 8 * weak.bins < strong.bins:
        return True
    faint = weak.level < 3 and _overlap(weak, strong) > 0.3 * weak.frames
    if ratio >= 10 and faint and _distance(weak, strong) <= max(3, strong.bins // 2):
        return True
    if ratio < 10 or _overlap(weak, strong) + 4 * weak.blur < 0.8 * weak.frames:
        return False
    slack = 3 + strong.frames // 20
    starts_with, stops_with = abs(weak.first - strong.first) <= slack, abs(weak.stop - strong.stop) <= slack
    if _distance(weak, strong) <= max(3, strong.bins // 4) or clipped:
        return True
    if weak.frames <= 4 and (starts_with or stops_with or _distance(weak, strong) <= 2 * strong.bins + 8):
        return True
    mirrored = max(weak.lower, size - strong.upper) < min(weak.upper, size + 1 - strong.lower)
    far_weaker = ratio * strong.bins / weak.bins > 3000 and _distance(weak, strong) <= 4 * strong.bins + 8
    return (mirrored and ratio > 60) or far_weaker or (starts_with and stops_with and ratio > 3000)
