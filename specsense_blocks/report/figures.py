"""The report's charts, as PNG images that a page can hold."""

import base64
import io
from datetime import datetime, tzinfo
from typing import Any

import numpy as np
from matplotlib import colormaps, dates
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, PercentFormatter

from specsense_blocks.arrays import Floats
from specsense_blocks.history.histograms import LENGTH_STEPS
from specsense_blocks.report.picture import Picture
from specsense_blocks.report.study import DAY, HOUR, Study, limits_of, noise_of
from specsense_blocks.units import format_hz, format_seconds

_WIDTH, _DPI = 10.0, 130  # inches, which print at about seven
_INK, _PALE, _ACCENT, _GAP = "#14667a", "#a9d3dc", "#c8571b", "#c9c9c9"
_BARS = 60  # more channels than this are drawn as a line


def _axes(height: float, width: float = _WIDTH) -> Axes:
    axes = Figure(figsize=(width, height), layout="constrained").subplots()
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_axisbelow(True)
    return axes


def _address(axes: Axes) -> str:
    figure: Any = axes.figure
    figure.savefig(picture := io.BytesIO(), format="png", dpi=_DPI)
    return f"data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}"


def _days(seconds: Any) -> Floats:
    """Matplotlib counts days from 1970."""
    days: Floats = np.divide(seconds, 86400)
    return days


def _time_axis(axes: Axes, study: Study) -> None:
    zone: tzinfo = study.view.options.zone
    locator: Any = dates.AutoDateLocator(zone, minticks=4, maxticks=9)  # type: ignore[no-untyped-call]
    formatter: Any = dates.ConciseDateFormatter(locator, zone)  # type: ignore[no-untyped-call]
    # For ticks that are years, months, days, hours, minutes or seconds apart.
    formatter.formats = ["%Y", "%b %Y", "%a %d %b", "%H:%M", "%H:%M", "%H:%M:%S" if study.period_s > 10 else "%S.%f"]
    formatter.zero_formats = ["%Y", "%b %Y", "%a %d %b", "%a %d %b", "%H:%M", "%H:%M:%S"]
    formatter.show_offset = False
    axes.xaxis.set(major_locator=locator, major_formatter=formatter)
    start = datetime.fromtimestamp(study.coverage.start_us / 1e6, zone)
    axes.set(xlim=_days(np.array(study.coverage[2:]) / 1e6), xlabel=f"Time ({zone}), from {start:%Y-%m-%d %H:%M}")


def _frequency_axis(axis: Any, centres_hz: Floats, most: int) -> None:
    """For places that count rows or channels."""
    places, steps_hz, ticks = np.arange(len(centres_hz)), np.diff(centres_hz), dict[float, float]()
    # Round frequencies are marked within each run of neighbours, or its middle if it has room for no more.
    apart = np.flatnonzero(steps_hz > 3 * np.minimum(np.append(steps_hz[1:], np.inf), np.append(np.inf, steps_hz[:-1])))
    for run in np.split(places, apart + 1 if len(places) > most else places[1:]):
        own_hz, room = centres_hz[run], most * len(run) // len(places)
        round_hz = np.asarray(MaxNLocator(max(room, 1), steps=[1, 2, 2.5, 5, 10]).tick_values(own_hz[0], own_hz[-1]))
        inside_hz = round_hz[(round_hz >= own_hz[0]) & (round_hz <= own_hz[-1])] if len(run) > 1 and room > 1 else []
        for freq_hz in inside_hz if len(inside_hz) else [own_hz.mean()]:
            if (place := float(np.interp(freq_hz, own_hz, run))) - max(ticks, default=-np.inf) > len(places) / most / 2:
                ticks[place] = freq_hz
    axis.set_ticks(list(ticks), [format_hz(round(freq_hz)) for freq_hz in ticks.values()])


def _centres_hz(study: Study) -> Floats:
    return np.array([(channel.lower_hz + channel.upper_hz) / 2 for channel in study.view.channels])


def _shade_gaps(axes: Axes, study: Study, edges_s: Floats, values: Floats) -> None:
    axes.stairs(np.isnan(values) * 1.0, _days(edges_s), fill=True, color=_GAP, transform=axes.get_xaxis_transform())
    _time_axis(axes, study)


def time_and_frequency(study: Study, picture: Picture) -> str:
    axes, rows = _axes(4.2), len(picture.shares)
    colours = colormaps["GnBu"].with_extremes(bad=_GAP)
    extent = _days(picture.edges_s[0]), _days(picture.edges_s[-1]), -0.5, rows - 0.5
    keywords: dict[str, Any] = {"origin": "lower", "aspect": "auto", "interpolation": "nearest", "extent": extent}
    image = axes.imshow(picture.shares, colours, PowerNorm(0.5, 0, 1), **keywords)
    ticks = [0, 0.01, 0.05, 0.2, 0.5, 1]
    axes.figure.colorbar(image, label="Occupancy", format=PercentFormatter(1, 0), ticks=ticks, aspect=30, pad=0.015)
    _time_axis(axes, study)
    _frequency_axis(axes.yaxis, picture.centres_hz, 16 if rows <= 16 else 10)
    return _address(axes)


def band_over_time(study: Study) -> str:
    axes, grid = _axes(2.3), study.grid
    axes.stairs(np.nan_to_num(grid.band), _days(grid.edges_s), fill=True, color=_INK)
    axes.set(ylabel="Band occupancy", ylim=(0, 1.1 * np.nanmax(grid.band, initial=0.01)))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    _shade_gaps(axes, study, grid.edges_s, grid.band)
    return _address(axes)


def time_of_day(study: Study) -> str:
    axes, hours, shares = _axes(2.3), np.arange(DAY) / HOUR, study.time_of_day
    in_busy_hour = (np.arange(DAY) - study.occupancy.busy_hour[-1]) % DAY < HOUR
    axes.bar(hours, np.nan_to_num(shares), 0.85 / HOUR, align="edge", color=np.where(in_busy_hour, _ACCENT, _INK))
    axes.stairs(np.isnan(shares) * 1.0, [*hours, 24], fill=True, color=_GAP, transform=axes.get_xaxis_transform())
    axes.set(xlim=(0, 24), xlabel=f"Time of day ({study.view.options.zone})", ylabel="Band occupancy")
    axes.set(ylim=(0, 1.1 * np.nanmax(shares, initial=0.01)))
    axes.set_xticks(range(0, 25, 3), [f"{hour:02d}:00" for hour in range(0, 25, 3)])
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return _address(axes)


def by_channel(study: Study) -> str:
    axes, (share, low, high, _, peak) = _axes(2.6), (values[:-1] for values in study.occupancy)
    places = np.arange(len(share))
    if len(share) <= _BARS:
        axes.bar(places, share, color=_PALE, label="Whole period")
        axes.vlines(places, low, high, color="black", label="95% confidence")
    else:
        axes.stairs(np.nan_to_num(share), np.arange(len(share) + 1) - 0.5, fill=True, color=_INK, label="Whole period")
    if np.isfinite(peak).any():
        axes.plot(
            places,
            peak,
            "_" if len(share) <= _BARS else ".",
            ms=10 if len(share) <= _BARS else 2,
            color=_ACCENT,
            label="Its busy hour",
        )
    axes.set(ylabel="Occupancy", ylim=(0, max(axes.get_ylim()[1], 0.01)), xlim=(-0.6, len(share) - 0.4))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return _by_frequency(axes, study)


def levels(study: Study) -> str:
    axes, (_, median, high, _, highest) = _axes(3.0), study.levels
    edges = np.arange(len(median) + 1) - 0.5
    axes.stairs(highest, edges, baseline=None, color=_PALE, lw=1.5, label="Highest")
    axes.stairs(high, edges, baseline=None, color=_INK, lw=1.5, label="90th percentile")
    axes.stairs(median, edges, baseline=None, color="black", label="Median")
    axes.stairs(noise_of(study.sums), edges, baseline=None, color="0.5", ls=":", label="Noise")
    if np.isfinite(limit := limits_of(study.sums)[-1]).any():
        axes.stairs(limit, edges, baseline=None, color=_ACCENT, ls="--", label="Detection limit, longest burst")
    axes.set(ylabel=f"Channel power ({study.view.unit})", xlim=edges[[0, -1]])
    return _by_frequency(axes, study)


def _by_frequency(axes: Axes, study: Study) -> str:
    _frequency_axis(axes.xaxis, _centres_hz(study), 8)
    axes.grid(axis="y", alpha=0.3)
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=5, frameon=False, borderaxespad=0)
    return _address(axes)


def limit_over_time(study: Study, limit: Floats) -> str:
    axes = _axes(2.1)
    axes.stairs(limit, _days(study.grid.edges_s), baseline=None, color=_ACCENT, lw=1.5)
    axes.set(ylabel=f"Limit ({study.view.unit})", ylim=(np.nanmin(limit) - 3, np.nanmax(limit) + 3))
    axes.grid(axis="y", alpha=0.3)
    _shade_gaps(axes, study, study.grid.edges_s, limit)
    return _address(axes)


def lengths(study: Study) -> str:
    axes, (middles_s, counts), group = _axes(2.3), study.length_counts, LENGTH_STEPS // 4
    totals = counts.sum(axis=0).reshape(-1, group).sum(axis=1)
    edges_s = np.append(middles_s[::group], middles_s[-group] * 2**0.25) * 2 ** (-0.5 / LENGTH_STEPS)
    used = np.flatnonzero(totals)
    axes.stairs(totals, edges_s, fill=True, color=_INK)
    axes.set(
        xscale="log", xlim=(edges_s[used[0]] / 3, edges_s[used[-1] + 1] * 3), xlabel="Length", ylabel="Transmissions"
    )
    axes.xaxis.set(
        major_formatter=FuncFormatter(lambda value, _: format_seconds(value)),
        minor_formatter=FuncFormatter(lambda *_: ""),
    )
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    return _address(axes)
