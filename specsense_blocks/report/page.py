"""The report as one HTML file. The words are in template.html, which escapes whatever it is given."""

import functools
import itertools
import math
import warnings
from collections.abc import Sequence
from datetime import UTC, datetime, tzinfo
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import msgspec
import numpy as np

from specsense_blocks.arrays import Floats
from specsense_blocks.dsp.smoothing import runs
from specsense_blocks.history.coverage import ABSENT, Gap
from specsense_blocks.records import LIMIT_LENGTHS, Event, parse_time_ns
from specsense_blocks.report import figures
from specsense_blocks.report.options import ReportOptions
from specsense_blocks.report.picture import draw_picture
from specsense_blocks.report.study import HOUR, Study, limits_of, noise_of
from specsense_blocks.report.tables import channel_table
from specsense_blocks.report.visits import read_revisit
from specsense_blocks.units import format_duration, format_hz, format_seconds

_MOST_ROWS = 2000  # in a table; the exported ones have all
_LONG_GAPS, _SIGNALS = 12, 50
_MOST_READ = 100_000  # events, in search of the latest that are listed
_CHANGED_DB = 3.0  # in the detection limit, which no receiver's warming explains
_DRAWN_S = 2 * 3600  # a shorter period has too few quarters of an hour for a chart
_CAUSES = {
    ABSENT: "no samples",
    "dropped": "samples lost",
    "warmup": "learning the noise",
    "settling": "retuning",
    "dead": "the samples stood still",
    "not_finite": "the samples were not finite",
}
_NONE = "\u2013"


class _Change(NamedTuple):
    start_s: float
    stop_s: float
    db: float


def render_page(studies: Sequence[Study], histories: Sequence[Path], options: ReportOptions) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {
        "percent": _known(_percent),
        "db": _known(lambda level, digits=1: f"{level:z.{digits}f}".replace("-", "\u2212")),
        "hz": _known(lambda hz, digits=9: format_hz(hz, digits=digits)),
        "seconds": _known(lambda seconds, digits=3: format_seconds(seconds, digits).replace("us", "\u00b5s")),
        "duration": _known(format_duration),
        "count": _known(lambda count: f"{count:,.0f}"),
        "hour": _known(format_hour),
        "moment": _known(functools.partial(format_moment, zone=options.zone)),
        "since_1970": lambda text: parse_time_ns(text) / 1e9 if text else None,
    }
    return environment.get_template("template.html").render(
        title=options.title or options.location,
        histories=", ".join(path.name for path in histories),
        options=options,
        sensors=[_facts(study) for study in studies],
        made_s=datetime.now(UTC).timestamp(),
        version=version("specsense"),
        most_rows=_MOST_ROWS,
    )


def _known(form: Any) -> Any:
    return lambda value, *more: _NONE if value is None or math.isnan(value) else form(value, *more)


def _percent(share: float) -> str:
    return f"{share:.2%}" if 0 < share < 0.0095 else f"{share:.1%}"


def format_hour(quarter: float) -> str:
    start, minutes = divmod(int(quarter), HOUR)
    return " to ".join(f"{hour % 24:02d}:{minutes * 60 // HOUR:02d}" for hour in (start, start + 1))


def format_moment(seconds: float, exact: bool = False, *, zone: tzinfo) -> str:
    moment = datetime.fromtimestamp(round(seconds, 3 * exact), zone)
    return moment.replace(tzinfo=None).isoformat(" ", "milliseconds" if exact else "seconds")


def _facts(study: Study) -> dict[str, Any]:
    view, occupancy, table = study.view, study.occupancy, channel_table(study)
    rows = [dict(zip(table, values, strict=True)) for values in zip(*table.values(), strict=True)]
    busiest = sorted(range(len(rows)), key=lambda n: -np.nan_to_num(occupancy.share[n]))
    picture, long_enough, (limit, changes) = draw_picture(study), study.period_s >= _DRAWN_S, _limit_over_time(study)
    whole, several = study.length_counts[1].sum(), len(rows) > 1
    charts = {
        "picture": figures.time_and_frequency(study, picture),
        "band": long_enough and figures.band_over_time(study),
        "day": long_enough and figures.time_of_day(study),
        "channels": several and figures.by_channel(study),
        "levels": several and np.isfinite(noise_of(study.sums)).any() and figures.levels(study),
        "limit": long_enough and np.isfinite(limit).any() and figures.limit_over_time(study, limit),
        "lengths": whole and figures.lengths(study),
    }
    events = map(msgspec.json.Decoder(Event).decode, view.latest_events(_MOST_READ))
    listed = (event for event in events if event.listed and view.touches(event.freq_lower_hz, event.freq_upper_hz))
    files = view.files()
    gaps, intervals_s = study.coverage.gaps, sorted(set(filter(None, view.intervals_s)))
    longest = sorted(gaps, key=lambda gap: gap.start_us - gap.stop_us)
    emitters = view.emitters()
    kept = {each.id for each in sorted(emitters, key=lambda e: -e.events * e.duration_s)[:_MOST_ROWS]}
    return {
        "view": view,
        "start_s": study.coverage.start_us / 1e6,
        "stop_s": study.coverage.stop_us / 1e6,
        "period_s": study.period_s,
        "observed_s": study.sensor_observed_s,
        "overlapping": study.observed_s.max() > 1.02 * study.sensor_observed_s + 0.1,
        "offsets": any(method.offsets for method in view.methods),
        "watched": float(np.median(study.watched)),
        "band": type(occupancy)(*(values[-1] for values in occupancy)),
        "busiest_hour": study.busiest_hour,
        "busiest": [rows[n] for n in busiest[:3] if occupancy.share[n] >= 0.01],
        "channels": [rows[n] for n in sorted(busiest[:_MOST_ROWS])],
        "typical": typical_limit(study),
        "bursts_s": [share * intervals_s[0] for share in LIMIT_LENGTHS] if len(intervals_s) == 1 else None,
        "changes": changes,
        "clipped": study.sums["clipped_s"].sum() / max(study.observed_s.sum(), 1e-9),
        "uncalibrated": view.calibrated and (study.sums["noise_s"] < 0.99 * study.observed_s).any(),
        "transmissions": whole,
        "revisit": read_revisit(view),
        "gap_count": len(gaps),
        "long_gaps": [_gap(gap, intervals_s) for gap in longest[:_LONG_GAPS]],
        "other_gaps": [_gap(gap, intervals_s) for gap in sorted(longest[_LONG_GAPS:_MOST_ROWS])],
        "emitters": [each for each in emitters if each.id in kept],
        "signals": list(itertools.islice(listed, _SIGNALS)),
        "files": files,
        "charts": charts,
        "of_events": picture.of_events,
    }


def typical_limit(study: Study) -> list[tuple[float, float]]:
    """Each length of burst and its level, in the median channel."""
    limits = limits_of(study.sums)
    if not len(stated := np.flatnonzero(np.isfinite(limits[-1]))):
        return []
    median = stated[limits[-1, stated].argsort()[len(stated) // 2]]
    interval_s = study.view.intervals_s[median] or 0
    return [(share * interval_s, level) for share, level in zip(LIMIT_LENGTHS, limits[:, median].tolist(), strict=True)]


def _limit_over_time(study: Study) -> tuple[Floats, list[_Change]]:
    """Each row is held against its own median, so that a change of tuning is not taken for a change of sensitivity."""
    grid = study.grid
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # of times that were not observed
        usual = np.nanmedian(grid.limit, axis=1, keepdims=True)
        change, typical = np.nanmedian(grid.limit - usual, axis=0), np.nanmedian(usual)
    seen = np.flatnonzero(np.isfinite(change))  # a time that was not observed ends no change
    changes = [
        _Change(grid.edges_s[seen[first]], grid.edges_s[seen[stop - 1] + 1], float(np.median(change[seen[first:stop]])))
        for sign in (1, -1)
        for first, stop in runs(sign * change[seen] > _CHANGED_DB)
    ]
    return typical + change, sorted(changes)


def _gap(gap: Gap, intervals_s: list[float]) -> dict[str, Any]:
    length_s = (gap.stop_us - gap.start_us) / 1e6
    cause = ", ".join(_CAUSES[flag] for flag in gap.causes if flag in _CAUSES)
    if gap.causes == (ABSENT,) and length_s < max(intervals_s, default=0):
        cause = "less than one interval"
    return {"start_s": gap.start_us / 1e6, "stop_s": gap.stop_us / 1e6, "length_s": length_s, "cause": cause}
