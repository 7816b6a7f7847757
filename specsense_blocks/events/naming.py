"""Names each track from its own samples, within a budget of work."""

from collections.abc import Sequence

import numpy as np

from specsense_blocks.arrays import Samples
from specsense_blocks.events.pages import Excerpt, Page
from specsense_blocks.events.tracks import Looks, Track
from specsense_blocks.kinds.baseband import LONGEST, SHORTEST, Band, Baseband, band_of, cut_out
from specsense_blocks.kinds.features import examine
from specsense_blocks.kinds.model import SHIPPED, SURE, KindsModel
from specsense_blocks.kinds.verdict import UNNAMED, Name, Verdict, judge
from specsense_blocks.plan import Plan

_MAX_SAMPLES = 1 << 21  # in one look
# A box may hold only the carrier of a voice. So a cut is at least as wide as the window's main lobe, and as a voice
# channel unless the bins are so fine that narrower channels are meant.
_LEAST_BINS, _VOICE_HZ, _VOICE_BINS = 5, 6e3, 24
# Work is counted in the samples that could have been sensed instead: for a look, for each reciprocal width in it,
# and for each sample that it filters.
_FOR_LOOK, _FOR_CYCLE, _FOR_SAMPLE = 5000, 7.0, 0.12
# Naming may take this share of the work, and this much more a second: half a percent of a core.
_SHARE, _EACH_SECOND = 0.07, 300_000
_CREDIT = 8e6  # at most. Its lower half is kept for frequencies at which nothing has been named for a second.
_DROWNED = 6.0  # times a track's mean power; its own keying and fading stay under this
# The tones of FSK differ in energy by less than this factor, and lie within this many of their widths.
_UNEVEN, _FAR = 8.0, 8
_OPPOSITE = 0.5  # the correlation of their envelopes is below minus this
_MAX_OTHERS = 64
_NEVER = 1 << 62


class Namer:
    """It outlives gaps, so that a sensor that is losing samples is not given a new budget after each."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._credit, self._seconds = plan, _CREDIT, 0.0
        self._named_at = np.full(plan.size, -np.inf)
        self._shipped: KindsModel | None = None  # loading ONNX Runtime takes longer than a short, empty recording
        self._least_width = max(_LEAST_BINS, min(_VOICE_HZ * plan.size / plan.rate_hz, _VOICE_BINS)) / plan.size

    def earn(self, samples: int) -> None:
        self._seconds += samples / self._plan.rate_hz
        self._credit = min(self._credit + samples * (_SHARE + _EACH_SECOND / self._plan.rate_hz), _CREDIT)

    def update(self, track: Track, page: Page, ended: bool, due: bool, others: Sequence[Track]) -> Track | None:
        """Collect the track's samples from a page, and look at them once there are enough or it has ended.

        If it is `due` to be reported before that, it gets a name for the time being. Returns one of the `others`
        if the two prove to be the tones of one FSK signal.
        """
        hop, bins = self._plan.size // 2, track.upper - track.lower
        if track.ofdm:
            return None
        if not self._affordable(track):
            if track.looks:  # what it has would not join up with the next page
                track.looks.excerpt = Excerpt(max(track.looks.excerpt.begin, page.stop * hop))
            return None
        if track.looks is None or bins > 2 * track.looks.bins:  # it was only a part that has been looked at
            track.looks, track.name = Looks(bins, Excerpt(round((track.start - 0.5) * hop))), UNNAMED
        looks, last, twin = track.looks, round((track.stop + 0.5) * hop), None
        end = last if ended else page.stop * hop
        while looks.excerpt.begin < end and self._credit > 0:
            band = self._band(track)
            wanted = min(round(LONGEST / band.width), _MAX_SAMPLES)
            stop = looks.excerpt.collect(page, wanted, end)
            full = stop - looks.excerpt.begin >= wanted
            if full or ended or (due and not looks.length):
                parts = looks.excerpt.first(min(wanted, last - looks.excerpt.begin))
                length = sum(map(len, parts))
                # If its start could not be afforded, all that is left may be its last symbol, which is a carrier.
                span = (track.stop - track.start) * hop
                sliver = ended and not looks.length and 4 * length < min(span, wanted)
                if not sliver and (verdict := self._look(track, parts, band, ended and length >= span)):
                    if verdict.modulation in ("ook", None) and (pair := self._twin(track, looks.excerpt, others)):
                        twin, verdict = pair
                        looks.bins = max(track.upper, twin.upper) - min(track.lower, twin.lower)
                    track.name = _together(looks, verdict, length) if full or ended else verdict.name
            if not full:
                break
            # A signal may start with a bare carrier, or with silence. Later looks come ever more rarely.
            settled = track.name.kind not in (None, "carrier") or looks.gaussian >= SURE
            looks.excerpt = Excerpt(_NEVER if settled else stop + 2 * max(stop - wanted - round(track.start * hop), 0))
        return twin

    def _affordable(self, track: Track) -> bool:
        fresh = self._seconds - self._named_at[(track.lower + track.upper) // 2] > 1
        return bool(self._credit > (0 if fresh else _CREDIT / 2))

    def _band(self, track: Track) -> Band:
        size = self._plan.size
        centre, width = band_of(track.energy, (track.lower - 0.5) / size - 0.5, 1 / size)
        return Band(centre, min(max(width, self._least_width), 1))

    def _look(self, track: Track, parts: list[Samples], band: Band, whole: bool) -> Verdict | None:
        plan, length, bins = self._plan, sum(map(len, parts)), track.upper - track.lower
        # Known white noise has been scaled to unit power by now.
        density = float(track.noise[track.lower : track.upper].sum()) / bins
        scale = 1 / density if plan.white else 1.0
        power = scale * (float(track.energy.sum()) / max(track.stop - track.start, 1) + density * bins) / plan.size
        # A stronger neighbour may lie in the margins of the cut. If it drowns the box itself, there is no telling.
        for cut in (band, Band((track.lower + track.upper - 1) / 2 / plan.size - 0.5, 0.8 * bins / plan.size)):
            if length * cut.width < SHORTEST / 2:
                return None
            self._credit -= _FOR_LOOK + length * (_FOR_CYCLE * cut.width + _FOR_SAMPLE)
            self._named_at[track.lower : track.upper] = self._seconds
            baseband = cut_out(parts, cut, scale * density, plan.rate_hz)
            if baseband.power < _DROWNED * power:
                self._shipped = self._shipped or KindsModel(SHIPPED, plan.naming_device)
                return judge(examine(baseband), baseband.rate_hz, whole, self._shipped, plan.own_kinds)
        return None

    def _twin(self, track: Track, excerpt: Excerpt, others: Sequence[Track]) -> tuple[Track, Verdict] | None:
        """Tones that take turns faster than frames do are two boxes, each of which is keyed on and off."""
        plan, hop = self._plan, self._plan.size // 2
        for other in others[:_MAX_OTHERS]:
            shared = min(track.stop, other.stop) - max(track.start, other.start)
            if other is track or other.successor or shared < 0.7 * max(t.stop - t.start for t in (track, other)):
                continue
            apart = max(track.lower, other.lower) - min(track.upper, other.upper)
            near = 0 <= apart < _FAR * max(t.upper - t.lower for t in (track, other))
            if not (near and other.energy.sum() < _UNEVEN * track.energy.sum() < _UNEVEN**2 * other.energy.sum()):
                continue
            both = Track(track.start, track.stop, track.lower, track.upper, track.energy, track.noise)
            both.absorb(Track(other.start, other.stop, other.lower, other.upper, other.energy, other.noise))
            band, tones = self._band(both), (self._band(track), self._band(other))
            width = min(max(tone.width for tone in tones), abs(tones[0].centre - tones[1].centre))
            parts = excerpt.first(round(min(LONGEST / band.width, track.stop * hop - excerpt.begin)))
            self._credit -= _FOR_LOOK + 2 * _FOR_SAMPLE * (length := sum(map(len, parts)))
            if length * width > SHORTEST and _take_turns(
                *(cut_out(parts, Band(t.centre, width), 1, plan.rate_hz) for t in tones)
            ):
                verdict = self._look(both, parts, band, False)
                return (other, verdict) if verdict else None
        return None


def _take_turns(a: Baseband, b: Baseband) -> bool:
    """Whether one is on while the other is off. The silence around them would hide that."""
    ours, theirs = (np.abs(each.samples[len(each.samples) // 8 : -len(each.samples) // 8]) for each in (a, b))
    ours, theirs = ours - ours.mean(), theirs - theirs.mean()
    return bool(ours @ theirs < -_OPPOSITE * np.sqrt(float(ours @ ours) * float(theirs @ theirs)))


def _together(looks: Looks, verdict: Verdict, length: int) -> Name:
    """One sure look at a modulation settles it, but a carrier must be bare throughout."""
    looks.length += length
    looks.carrier += (verdict.carrier - looks.carrier) * length / looks.length
    looks.gaussian += (verdict.gaussian - looks.gaussian) * length / looks.length
    if verdict.name.kind not in (None, "carrier"):
        return verdict.name
    return Name("carrier", round(looks.carrier, 3)) if looks.carrier >= SURE else UNNAMED


def name_of(track: Track) -> Name:
    """With what the search for a prefix has found."""
    if track.ofdm:
        return Name("ofdm", 1.0)
    if track.name.kind is None and track.no_prefix and track.looks and track.looks.gaussian >= SURE:
        return Name("noise", round(track.looks.gaussian, 3))
    return track.name
