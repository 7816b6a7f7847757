"""Adds up decisions into the rows of a history. It touches no file, so a survey's workers each keep one."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from specsense_blocks.history.histograms import LEVEL_STEP_DB, length_class, packed
from specsense_blocks.history.method import Method
from specsense_blocks.history.transmissions import Key, Transmissions
from specsense_blocks.records import LIMIT_LENGTHS, Decision, Event, parse_time_ns
from specsense_blocks.totals import Totals

QUARTER_S = 900  # the integration time that ITU-R SM.2256 takes as usual
_MINUTE_US = 60_000_000
_LONGEST_VISIT_US = _MINUTE_US  # a fixed tuning's levels are stored this often
_LONGEST_RETUNE_US = 5e6  # a longer one is a gap
# A time may be this far from the expected one with no gap: a recording's are rounded, and a live clock is steered.
SLACK_US, _LIVE_SLACK_US = 2000, 25_000
_KEY = attrgetter("channel", "freq_lower_hz", "freq_upper_hz")


class Sums(NamedTuple):
    """A row of the table `quarters`. Every field adds."""

    busy_s: float = 0
    idle_s: float = 0
    unknown_s: float = 0
    clipped_s: float = 0
    decisions: float = 0  # that were observed
    transmissions: float = 0  # whole or not
    noise_s: float = 0  # the time for which the noise was known,
    noise_db_s: float = 0  # and the integral of its dBFS
    limit_s: float = 0  # the same for the detection limit's SNR, for each length of burst
    short_db_s: float = 0
    middle_db_s: float = 0
    long_db_s: float = 0
    levels: bytes = b""  # seconds in each class
    lengths: bytes = b""  # whole transmissions in each class


@dataclass
class Span:
    """A stretch of time that was observed, or that was `lost` for a known reason."""

    start_us: int
    stop_us: int
    lower_hz: float
    upper_hz: float
    lost: str


class Visit(NamedTuple):
    """An unbroken look at one tuning's channels."""

    start_us: int
    stop_us: int
    channels: tuple[Key, ...]
    levels: bytes  # float16: each one's mean power in dBFS, or NaN


@dataclass
class Sheet:
    """What is saved at one time."""

    method: Method
    minutes: list[tuple[int, Key, float | None, Sums]] = field(default_factory=list)  # with the offset to dBm
    spans: list[Span] = field(default_factory=list)
    visits: list[Visit] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)


@dataclass(slots=True)
class _Cell(Totals):
    """One channel in one minute. Its times are in seconds."""

    clipped: float = 0
    decisions: int = 0
    transmissions: int = 0
    levels: defaultdict[int, float] = field(default_factory=lambda: defaultdict(float))
    lengths: defaultdict[int, float] = field(default_factory=lambda: defaultdict(float))

    def sums(self) -> Sums:
        limit_s = sum(seconds for snrs_db, seconds in self.limits.items() if snrs_db)
        limits = [snr_db * limit_s for snr_db in self.limit_snr_db or [0] * len(LIMIT_LENGTHS)]
        counts = self.busy, self.idle, self.unknown, self.clipped, self.decisions, self.transmissions
        noise = sum(self.limits.values()), self.noise
        return Sums._make([*counts, *noise, limit_s, *limits, packed(self.levels), packed(self.lengths)])


class Ledger:
    """Give it whole intervals, in order. Decisions without a time are left out."""

    def __init__(self, method: Method, live: bool = False) -> None:
        assert method.rate_hz and method.pfa
        self._method, self.rate_hz, self._slack_us = method, method.rate_hz, _LIVE_SLACK_US if live else SLACK_US
        self.transmissions = Transmissions(method.pfa)
        self._cells: dict[int, dict[Key, _Cell]] = {}
        self._spans: list[Span] = []
        self._visits: list[Visit] = []
        self.rows = 0  # that wait to be taken
        self.stop_us = 0
        self._observing = False
        self._visit: tuple[int, tuple[Key, ...], list[float], list[int]] | None = None

    def add(self, decisions: Iterable[Decision]) -> None:
        for _, group in itertools.groupby(decisions, attrgetter("sample_start")):
            if time := (interval := list(group))[0].time:
                self._add(interval, _minute_us(time[:16]) + round(float(time[17:-1]) * 1e6))

    def take(self, last: bool = False) -> Sheet:
        """All that has been added since the last call."""
        if last:
            self._end_visit()
        minutes = [
            (minute, key, (cell.last_observed or cell.last).offset_db, cell.sums())
            for minute, cells in self._cells.items()
            for key, cell in cells.items()
        ]
        sheet = Sheet(self._method, minutes, self._spans, self._visits)
        self._cells, self._spans, self._visits, self.rows = {}, [], [], 0
        return sheet

    def _add(self, interval: list[Decision], start_us: int) -> None:
        keys, sample_us = tuple(map(_KEY, interval)), 1e6 / self.rate_hz
        length_us, in_time = interval[0].sample_count * sample_us, abs(start_us - self.stop_us) <= self._slack_us
        for minute, seconds in _by_minute(start_us, length_us):
            cells = self._cells.setdefault(minute, {})
            self.rows -= len(cells)
            for key, decision in zip(keys, interval, strict=True):
                cell = cells.get(key) or cells.setdefault(key, _Cell(decision))
                cell.add(decision, seconds)
                if decision.power_dbfs is not None:
                    cell.levels[round(decision.power_dbfs / LEVEL_STEP_DB)] += seconds
                    cell.clipped += seconds * ("clipping" in decision.flags)
            self.rows += len(cells)
        observed = any(decision.state != "unknown" or "masked" in decision.flags for decision in interval)
        unbroken = bool(observed and in_time and self._visit and self._visit[1] == keys)
        if self._visit and (not unbroken or start_us - self._visit[0] >= _LONGEST_VISIT_US):
            self._end_visit()
        if observed:
            self._visit = self._visit or (start_us, keys, [0.0] * len(keys), [0] * len(keys))
            self._follow(interval, cells, start_us, unbroken)
        retune = "settling" in interval[0].flags and self._observing and in_time and length_us < _LONGEST_RETUNE_US
        begin_us = self.stop_us if in_time else start_us
        self._observing, self.stop_us = observed or retune, start_us + round(length_us)
        self._cover(keys, begin_us, in_time, "" if self._observing else ",".join(interval[0].flags) or "unknown")

    def _follow(self, interval: list[Decision], cells: dict[Key, _Cell], start_us: int, unbroken: bool) -> None:
        assert self._visit
        (_, keys, powers, counts), transmissions = self._visit, self.transmissions
        transmissions.began_us = transmissions.began_us or start_us
        for index, (key, decision) in enumerate(zip(keys, interval, strict=True)):
            if decision.power_dbfs is not None:
                powers[index] += 10 ** (decision.power_dbfs / 10)
                counts[index] += 1
                cells[key].decisions += 1
            if decision.state == "busy" or key in transmissions.open:
                begun, ended = transmissions.follow(key, decision, start_us, 1e6 / self.rate_hz, unbroken)
                cells[key].transmissions += begun
                for seconds in filter(None, [each.seconds for each in ended]):
                    cells[key].lengths[length_class(seconds)] += 1

    def _end_visit(self) -> None:
        if self._visit:
            (start_us, keys, powers, counts), self._visit = self._visit, None
            with np.errstate(all="ignore"):
                levels = (10 * np.log10(np.divide(powers, counts))).astype("<f2")
            self._visits.append(Visit(start_us, self.stop_us, keys, levels.tobytes()))
            self.rows += 1

    def _cover(self, keys: tuple[Key, ...], start_us: int, in_time: bool, lost: str) -> None:
        if not (in_time and self._spans and self._spans[-1].lost == lost):
            self._spans.append(Span(start_us, start_us, np.inf, -np.inf, lost))
            self.rows += 1
        span, (_, lowers, uppers) = self._spans[-1], zip(*keys, strict=True)
        span.stop_us, span.lower_hz, span.upper_hz = (
            self.stop_us,
            min(span.lower_hz, *lowers),
            max(span.upper_hz, *uppers),
        )


@functools.lru_cache(maxsize=16)
def _minute_us(minute: str) -> int:
    return parse_time_ns(minute) // 1000


def _by_minute(start_us: int, length_us: float) -> Iterator[tuple[int, float]]:
    """Each minute since 1970 that a decision falls in, and its seconds there."""
    minute, into_us = divmod(start_us, _MINUTE_US)
    while True:
        yield minute, min(length_us, _MINUTE_US - into_us) / 1e6
        if (length_us := length_us - (_MINUTE_US - into_us)) < 1:  # times are rounded to this
            return
        minute, into_us = minute + 1, 0
