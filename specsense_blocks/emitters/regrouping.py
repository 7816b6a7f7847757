"""What only several events show: that look-alikes on many channels are one hopper, or that one channel is shared."""

import itertools
import math
from collections.abc import Callable, Iterator

from specsense_blocks.emitters.habits import LENGTH, LEVEL_DB, PLACE, SETTLED, Sighting
from specsense_blocks.emitters.periods import find_rhythm
from specsense_blocks.emitters.profile import Profile

_FEWEST_CHANNELS, _FEWEST_HOPS = 3, 8
# With no clock to show, it takes this many channels; and either a few events on each, or three times as many.
_IRREGULAR = 8
_LATEST = 64  # hops that are judged


def alike(a: Sighting, b: Sighting) -> bool:
    """Whether two bursts could be one transmitter's, on different channels. Antennas are not flat."""
    return (
        abs(math.log(a.duration_s / b.duration_s)) < LENGTH
        and abs(a.power_dbfs - b.power_dbfs) < 2 * LEVEL_DB
        and abs(math.log(a.width_hz / b.width_hz)) < math.log(1.6)
        and (a.kind == b.kind or not (a.kind and b.kind))
    )


def one_hopper(twins: list[Profile]) -> list[Profile]:
    """Those of some look-alikes that take turns on one clock, or that have no clock and never send at once."""
    hops = sorted(((sighting, twin) for twin in twins for sighting in twin.recent[-_LATEST:]), key=_start)[-_LATEST:]
    if len(hops) < _FEWEST_HOPS or (len(twins) < _FEWEST_CHANNELS and not any(twin.hops for twin in twins)):
        return []
    rhythm = find_rhythm([sighting.start_s for sighting, _ in hops])
    if rhythm and rhythm.missed < 0.5 and not rhythm.repeats_s:
        votes = dict.fromkeys(twins, 0)
        for (a, of_a), (b, of_b) in itertools.pairwise(hops):
            periods = (b.start_s - a.start_s) / rhythm.period_s
            fits = abs(periods - max(round(periods), 1)) < 2 * rhythm.tolerance
            for twin in (of_a, of_b):
                votes[twin] += 1 if fits else -1
        # A transmitter that keeps this clock by itself does not hop.
        members = [twin for twin in twins if votes[twin] > 0 and (twin.hops or _has_room(twin, rhythm.period_s))]
        return members if len(members) >= _FEWEST_CHANNELS - any(twin.hops for twin in members) else []
    members = [twin for twin in twins if twin.hops or not twin.habits.rhythm]
    own = [sighting for sighting, twin in hops if twin in members]
    at_once = any(a.stop_s - b.start_s > a.duration_s / 2 for a, b in itertools.pairwise(own))
    enough = sum(twin.events for twin in members) >= 6 * len(members) or len(members) >= 3 * _IRREGULAR
    return members if len(members) >= _IRREGULAR and enough and not at_once else []


def _start(hop: tuple[Sighting, Profile]) -> float:
    return hop[0].start_s


def _has_room(twin: Profile, period_s: float) -> bool:
    return twin.events < SETTLED or twin.span_s > 1.5 * period_s * twin.events


def lodger(profile: Profile) -> list[Sighting]:
    """Sightings that stand apart from the others, and have a period that all together do not."""
    sightings, habits = profile.recent, profile.habits
    if len(sightings) < 2 * SETTLED or (habits.rhythm and habits.rhythm.strays < 0.1):
        return []
    traits: list[Callable[[Sighting], float]] = [
        lambda sighting: sighting.centre_hz / habits.usual.width_hz / PLACE,
        lambda sighting: math.log(sighting.duration_s) / LENGTH,
        lambda sighting: sighting.power_dbfs / LEVEL_DB,
    ]
    clusters = [cluster for trait in traits for cluster in _clusters(sightings, trait)]
    clusters += [
        [each for each in sightings if each.kind == kind] for kind in sorted({s.kind for s in sightings if s.kind})
    ]
    for cluster in clusters:
        # Bursts that collided stand apart too, but they came when they were due.
        punctual = habits.rhythm and all(habits.due(sighting, True) is not False for sighting in cluster)
        if SETTLED < len(cluster) < len(sightings) - 1 and not punctual:
            rhythm = find_rhythm([sighting.start_s for sighting in cluster])
            # One channel of a hopper keeps its clock too, but misses most of its ticks.
            if rhythm and rhythm.strays < 0.2 and rhythm.missed < 0.4:
                theirs = habits._replace(rhythm=rhythm)  # its bursts that were not named go with it
                moved = [each for each in sightings if each in cluster or (not each.kind and theirs.due(each, False))]
                return moved if len(moved) < len(sightings) - 1 else []
    return []


def _clusters(sightings: list[Sighting], trait: Callable[[Sighting], float]) -> Iterator[list[Sighting]]:
    """Parted wherever the trait jumps by more than 1."""
    ordered = sorted(sightings, key=trait)
    jumps = [n for n, (a, b) in enumerate(itertools.pairwise(map(trait, ordered)), 1) if b - a > 1]
    return (ordered[first:stop] for first, stop in itertools.pairwise([0, *jumps, len(ordered)]))
