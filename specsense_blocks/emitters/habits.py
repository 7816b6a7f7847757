"""What is usual for a transmitter, and how far one event departs from that."""

import itertools
import math
from collections import Counter
from collections.abc import Sequence
from statistics import median_low
from typing import NamedTuple

from specsense_blocks.emitters.periods import Rhythm, find_rhythm
from specsense_blocks.records import Event, parse_time_ns

# Departures add up. One is allowed, because bursts fade, collide and are misnamed, but two are another transmitter.
ANOTHER = 2.0
SETTLED = 4  # events before a transmitter's own spread is trusted
LENGTH, LEVEL_DB, PLACE = 0.12, 3.0, 0.3  # what any transmitter may vary by: as a logarithm, in dB, and in widths
_WIDER, _FAR_WIDER = math.log(2), math.log(6)
_RATE = math.log(1.15)
_DRIFT = 2.0  # widths that a cheap oscillator may move between two bursts


class Sighting(NamedTuple):
    """What matters here of an event. Times count from 1970 if they are known, and else from the first sample."""

    start_s: float
    duration_s: float
    centre_hz: float
    width_hz: float
    power_dbfs: float
    snr_db: float
    kind: str | None
    symbol_rate_hz: float | None
    pulse_period_s: float | None

    @classmethod
    def of(cls, event: Event) -> "Sighting":
        sample_s = event.duration_s / event.sample_count
        return cls(
            parse_time_ns(event.time) / 1e9 if event.time else event.sample_start * sample_s,
            event.duration_s,
            (event.freq_lower_hz + event.freq_upper_hz) / 2,
            max(event.freq_upper_hz - event.freq_lower_hz, 0.1),
            event.power_dbfs or 0.0,
            event.snr_db or 0.0,
            event.kind,
            event.symbol_rate_hz,
            event.pulse_period_s,
        )

    @property
    def stop_s(self) -> float:
        return self.start_s + self.duration_s


class Habits(NamedTuple):
    usual: Sighting  # medians
    seen: int  # sightings
    length_spread: float
    level_spread_db: float
    place_spread_hz: float
    rhythm: Rhythm | None

    @classmethod
    def of(cls, sightings: Sequence[Sighting], timed: bool) -> "Habits":
        """Unless the sensor listens all the time, sightings are not `timed`: their rhythm would be its own."""
        if len(sightings) == 1:
            return cls(sightings[0], 1, 0, 0, 0, None)
        starts, durations, centres, widths, powers, snrs, kinds, rates, pulses = zip(*sightings, strict=True)
        kind, votes = (Counter(filter(None, kinds)).most_common(1) or [(None, 0)])[0]
        usual = Sighting(
            starts[-1],
            median_low(durations),
            median_low(centres[-3:]),
            median_low(widths),
            median_low(powers),
            median_low(snrs),
            kind if 3 * votes >= 2 * sum(map(bool, kinds)) else None,
            _agreed(rates),
            _agreed(pulses),
        )
        return cls(
            usual,
            len(sightings),
            _spread([math.log(duration / usual.duration_s) for duration in durations]),
            _spread([power - usual.power_dbfs for power in powers]),
            _spread([later - earlier for earlier, later in itertools.pairwise(centres)]),
            find_rhythm(starts) if timed else None,
        )

    def due(self, sighting: Sighting, loosely: bool) -> bool | None:
        """Whether it starts on time; or `loosely`, touches a burst that does. None if there is no telling."""
        if not (offset := self.rhythm and self.rhythm.offset(sighting.start_s)):
            return None
        assert self.rhythm
        late_s, slack_s = offset
        early_s, longer_s = (sighting.duration_s, self.usual.duration_s) if loosely else (0, 0)
        return -slack_s - min(early_s, 4 * longer_s) <= late_s <= self.rhythm.repeats_s + longer_s + slack_s

    def departure(self, sighting: Sighting, ongoing: bool) -> float:
        """In everything but frequency and time. Small differences count a little, to choose between equals."""
        usual, settled = self.usual, self.seen >= SETTLED
        longer = math.log(sighting.duration_s / usual.duration_s)
        length = max(longer, 0) if ongoing else abs(longer)
        level_db, wider = abs(sighting.power_dbfs - usual.power_dbfs), abs(math.log(sighting.width_hz / usual.width_hz))
        margin = 2 + 8 / self.seen  # a spread from few events may be too small
        unusual = (length > LENGTH + margin * self.length_spread) + (
            level_db > LEVEL_DB + margin * self.level_spread_db
        )
        total = (unusual if settled else 0.2 + unusual / 2) + (wider > _WIDER) + (wider > _FAR_WIDER)
        if sighting.kind and usual.kind and sighting.kind != usual.kind:
            total += 1.5
        elif sighting.symbol_rate_hz and usual.symbol_rate_hz:
            total += abs(math.log(sighting.symbol_rate_hz / usual.symbol_rate_hz)) > _RATE
        return total + min(0.05 * length + 0.005 * level_db, 0.1)

    def displacement(self, sighting: Sighting, due: bool | None) -> float:
        """The departure in frequency. Beyond its own band, only one that is new or is due can have drifted."""
        usual = self.usual
        apart_hz, width_hz = abs(sighting.centre_hz - usual.centre_hz), max(sighting.width_hz, usual.width_hz)
        if apart_hz > (sighting.width_hz + usual.width_hz) / 2:
            return 1.5 if apart_hz < _DRIFT * width_hz and (due or self.seen < SETTLED) else math.inf
        return (apart_hz > PLACE * width_hz + 2 * self.place_spread_hz) + 0.1 * apart_hz / width_hz


def _spread(deviations: list[float]) -> float:
    """What three in four stay within."""
    return sorted(map(abs, deviations))[len(deviations) * 3 // 4]


def _agreed(measurements: Sequence[float | None]) -> float | None:
    """The median, if most are near it."""
    if not (values := list(filter(None, measurements))):
        return None
    middle = median_low(values)
    return middle if _spread([math.log(value / middle) for value in values]) < _RATE else None
