"""A sensor's figures over a report's period, with the terms of ITU-R SM.2256. docs/report.md gives the method."""

import math
from datetime import datetime
from typing import NamedTuple

import numpy as np

from specsense_blocks.arrays import Array, Floats
from specsense_blocks.history.histograms import LENGTH_STEPS, LEVEL_STEP_DB
from specsense_blocks.history.ledger import QUARTER_S
from specsense_blocks.report.view import SUMS, Histograms, View

DAY, HOUR = 86400 // QUARTER_S, 3600 // QUARTER_S  # in quarters
PERCENTILES = (10, 50, 90, 99)
LIMITS = ("short_db_s", "middle_db_s", "long_db_s")
_Z = 1.96  # for 95% confidence
_FEWEST_QUARTERS = 8  # whose scatter says anything
_STANDS_OUT = 0.01  # of the time, by which a busy hour must be above the mean
_ROWS, _COLUMNS = 500, 1400  # of the grid, at most
_LEVELS, _LENGTHS = range(-700, 300), range(-24 * LENGTH_STEPS, 24 * LENGTH_STEPS)  # the classes that are kept apart


class Occupancy(NamedTuple):
    """Arrays with a value for each channel, and then one for the band. They are NaN where nothing was observed."""

    share: Floats
    low: Floats  # the ends of the confidence interval
    high: Floats
    busy_hour: Floats  # the quarter of the day at which it starts; NaN if none stands out
    in_busy_hour: Floats


class Grid(NamedTuple):
    """Rows of neighbouring channels against time. NaN is where nothing was observed."""

    edges_s: Floats
    occupancy: Floats
    limit: Floats  # for the longest burst
    band: Floats  # its occupancy in each column


def ratio(numerator: Array, denominator: Array) -> Floats:
    shares: Floats = numerator / np.where(denominator > 0, denominator, np.nan)
    return shares


def noise_of(sums: Array) -> Floats:
    return ratio(sums["noise_db_s"], sums["noise_s"])


def limits_of(sums: Array) -> Floats:
    """(lengths, channels)."""
    return np.array([noise_of(sums) + ratio(sums[name], sums["limit_s"]) for name in LIMITS])


class _Scatter:
    """The variance of a ratio, from the differences between successive quarters, which a daily cycle hardly affects."""

    def __init__(self, count: int) -> None:
        self._last, self._seen, self._products = np.zeros((2, count)), np.zeros(count), np.zeros((3, count))

    def add(self, times: Floats) -> None:
        """`times` is the busy and the observed seconds."""
        present = times[1] > 0
        busy, observed = (times - self._last) * (present & (self._seen > 0))
        self._products += busy**2, busy * observed, observed**2
        self._last, self._seen = np.where(present, times, self._last), self._seen + present

    def variance(self, share: Floats, observed_s: Floats) -> Floats:
        squares = self._products[0] - 2 * share * self._products[1] + share**2 * self._products[2]
        return ratio(squares / 2 * self._seen * (self._seen >= _FEWEST_QUARTERS), (self._seen - 1) * observed_s**2)


class Study:
    """It reads the history once, a quarter of an hour at a time, so its memory does not grow with the period."""

    def __init__(self, view: View) -> None:
        assert view.coverage
        self.view, self.coverage, count = view, view.coverage, len(view.channels)
        self.period_s = (self.coverage.stop_us - self.coverage.start_us) / 1e6
        self.sums = np.zeros(count, SUMS)
        self._levels, self._lengths = np.zeros((count, len(_LEVELS))), np.zeros((count, len(_LENGTHS)))
        widths = np.array([channel.width_hz for channel in view.channels])
        by_time_of_day, scatter, band = np.zeros((DAY, 2, count + 1)), _Scatter(count + 1), dict[int, Floats]()
        first, last = self.coverage.start_us // 10**6 // QUARTER_S, (self.coverage.stop_us - 1) // 10**6 // QUARTER_S
        step, rows = (
            max((last - first) // _COLUMNS + 1, math.ceil(self.cadence_s / QUARTER_S - 0.01)),
            np.arange(count) * min(count, _ROWS) // count,
        )
        cells = np.zeros(((last - first) // step + 1, 4, rows[-1] + 1))
        for start_s, sums, levels, lengths in view.quarters():
            self.sums.view(float)[:] += sums.view(float)
            _count(self._levels, _LEVELS, levels)
            _count(self._lengths, _LENGTHS, lengths)
            own = np.array([sums["busy_s"], sums["busy_s"] + sums["idle_s"]])
            times = np.column_stack([own, own @ widths / widths.sum()])
            local, number = datetime.fromtimestamp(start_s, view.options.zone), start_s // QUARTER_S
            by_time_of_day[HOUR * local.hour + local.minute * HOUR // 60] += times
            scatter.add(times)
            band[number] = times[:, -1].copy()
            limit = np.nan_to_num(limits_of(sums)[-1]) * sums["limit_s"]
            column = cells[min(max(number - first, 0) // step, len(cells) - 1)]
            column += [np.bincount(rows, values) for values in (*own, limit, sums["limit_s"])]
        self.time_of_day = ratio(by_time_of_day[:, 0, -1], by_time_of_day[:, 1, -1])
        self.occupancy = self._occupancy(by_time_of_day, scatter)
        self.busiest_hour = _busiest_hour(band) if self.period_s >= 3600 else None
        in_columns = np.zeros((len(cells), 2))
        np.add.at(in_columns, np.clip((np.array(list(band)) - first) // step, 0, len(cells) - 1), list(band.values()))
        edges_s = (first + step * np.arange(len(cells) + 1.0)) * QUARTER_S
        busy, observed, limit, limited = cells.transpose(1, 2, 0)
        self.grid = Grid(edges_s, ratio(busy, observed), ratio(limit, limited), ratio(*in_columns.T))

    @property
    def observed_s(self) -> Floats:
        seconds: Floats = self.sums["busy_s"] + self.sums["idle_s"]
        return seconds

    @property
    def sensor_observed_s(self) -> float:
        """The coverage of old rows is known only to the minute, so their best-watched channel says more."""
        covered_s = float(np.diff(self.coverage.observed).sum() / 1e6)
        return min(covered_s, float(self.observed_s.max())) if self.view.old_rows else covered_s

    @property
    def cadence_s(self) -> float:
        """The usual time from one recording to the next, if they are short and far apart; otherwise 0."""
        starts, stops = self.coverage.observed.T / 1e6
        sparse = len(starts) > 2 and np.median(np.diff(starts)) > 2 * np.median(stops - starts)
        return float(np.median(np.diff(starts))) if sparse else 0.0

    @property
    def watched(self) -> Floats:
        """Recordings that are dated by their files' times may overlap."""
        shares: Floats = np.minimum(self.observed_s / self.period_s, 1)
        return shares

    @property
    def levels(self) -> Floats:
        """(PERCENTILES and then the highest, channels)."""
        return _percentiles(self._levels, _LEVELS, (*PERCENTILES, 100)) * LEVEL_STEP_DB

    @property
    def lengths_s(self) -> Floats:
        """(the median, the 90th percentile and the longest; channels)."""
        return np.exp2(_percentiles(self._lengths, _LENGTHS, (50, 90, 100)) / LENGTH_STEPS)

    @property
    def length_counts(self) -> tuple[Floats, Floats]:
        """The middle of each class in seconds, and the whole transmissions in it, as (channels, classes)."""
        return np.exp2(np.array(_LENGTHS) / LENGTH_STEPS), self._lengths

    def _occupancy(self, by_time_of_day: Floats, scatter: _Scatter) -> Occupancy:
        busy_s, observed_s = by_time_of_day.sum(axis=0)
        share = ratio(busy_s, observed_s)
        decisions, transmissions = (np.append(self.sums[n], self.sums[n].sum()) for n in ("decisions", "transmissions"))
        # Decisions are not independent, so the interval is Wilson's for as many independent looks as would be as
        # precise. Traffic that comes and goes at random has the variance 2 p^2 (1 - p)^2 over its transmissions.
        spread = share * (1 - share)
        looks = np.fmin(
            ratio(transmissions, 2 * spread * (transmissions > 0)), ratio(spread, scatter.variance(share, observed_s))
        )
        looks = np.maximum(np.fmin(looks, np.where(decisions > 0, decisions, np.nan)), 1)
        middle, reach = share + _Z**2 / (2 * looks), _Z * np.sqrt(spread / looks + (_Z / looks) ** 2 / 4)
        low, high = (((middle + sign * reach) / (1 + _Z**2 / looks)).clip(0, 1) for sign in (-1, 1))
        start, peak = _busy_hours(by_time_of_day)
        stands_out = (peak >= share + _STANDS_OUT) & (np.count_nonzero(by_time_of_day[:, 1], axis=0) > HOUR)
        return Occupancy(share, low, high, np.where(stands_out, start, np.nan), np.where(stands_out, peak, np.nan))


def _count(histograms: Floats, classes: range, more: Histograms) -> None:
    places = (more.classes - classes.start).clip(0, len(classes) - 1)
    np.add.at(histograms.ravel(), more.channels * len(classes) + places, more.weights.astype(float))


def _percentiles(histograms: Floats, classes: range, percents: tuple[int, ...]) -> Floats:
    below = histograms.cumsum(axis=1)
    found = [(below >= below[:, -1:] * (percent / 100)).argmax(axis=1) for percent in percents]
    return np.where(below[:, -1] > 0, np.array(found) + classes.start, np.nan)


def _best_hours(hours: Floats, quarters_seen: Array, on_the_hour: Array) -> tuple[Floats, Floats]:
    """From (hours, busy and observed seconds, channels). An hour that was seen far less than others cannot win."""
    eligible = (quarters_seen == quarters_seen.max(axis=0)) & (hours[:, 1] > 0)
    shares = np.where(eligible, ratio(hours[:, 0], hours[:, 1]), -1)
    best = (shares + 1e-9 * on_the_hour[:, None]).argmax(axis=0)
    return best.astype(float), shares[best, np.arange(len(best))]


def _busy_hours(by_time_of_day: Floats) -> tuple[Floats, Floats]:
    shifted = [np.roll(by_time_of_day, -n, axis=0) for n in range(HOUR)]
    seen = np.sum([times[:, 1] > 0 for times in shifted], axis=0)
    return _best_hours(np.sum(shifted, axis=0), seen, np.arange(DAY) % HOUR == 0)


def _busiest_hour(band: dict[int, Floats]) -> tuple[int, float] | None:
    """When the band's busiest 60 minutes began, and its occupancy in them."""
    starts = np.array(sorted({number - back for number in band for back in range(HOUR)}))
    times = np.array([[band.get(start + n, (0, 0)) for n in range(HOUR)] for start in starts.tolist()])[..., None]
    best, share = _best_hours(times.sum(axis=1), (times[:, :, 1] > 0).sum(axis=1), starts % HOUR == 0)
    return (int(starts[int(best[0])]) * QUARTER_S, float(share[0])) if share[0] > 0 else None
