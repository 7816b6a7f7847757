"""A picture of a run: the spectrogram with each event boxed, and each channel's occupancy beside it."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import PercentFormatter

from specsense_blocks.arrays import Samples
from specsense_blocks.errors import InputError
from specsense_blocks.outputs.destinations import PICTURE, writing
from specsense_blocks.outputs.tally import Tally
from specsense_blocks.outputs.waterfall import BINS, Waterfall
from specsense_blocks.records import Record
from specsense_blocks.runtime.ends import Output, Place

_MAX_BOXES, _MAX_LABELS = 2000, 30


def save_picture(figure: Figure, path: Path, dpi: int) -> None:
    """With a mark by which a later run knows that it may replace the file, in the formats that can carry one."""
    kind, mark = path.suffix[1:].lower(), PICTURE.mark.decode()
    keywords: dict[str, Any] = {}
    if kind in ("png", "svg", "pdf", "ps", "eps"):
        keywords["metadata"] = {"Software" if kind == "png" else "Creator": mark}
    elif kind in ("jpg", "jpeg", "tif", "tiff", "webp"):
        keywords["pil_kwargs"] = {"comment": mark, "software": mark, "xmp": PICTURE.mark}
    with writing(path) as draft:
        figure.savefig(draft, format=kind, dpi=dpi, **keywords)


class Plot(Output):
    def __init__(self, name: str, title: str, rate_hz: float, all_events: bool = False) -> None:
        self._path, self._title, self._rate_hz = Path(name).expanduser(), title, rate_hz
        if self._path.suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
            raise InputError(f"cannot tell what kind of picture {name} is: end it in .png, .svg or .pdf")
        self._waterfall, self._tally = Waterfall(BINS, 1200, scrolling=False), Tally(_MAX_BOXES, all_events)
        self._unwanted = False

    def see(self, chunk: Samples, place: Place) -> None:
        self._waterfall.see(chunk, place)

    def write(self, records: Sequence[Record]) -> None:
        self._tally.write(records)

    def abandon(self) -> None:
        self._unwanted = self._path.exists()

    def close(self) -> None:
        if self._unwanted or not (rows := self._waterfall.rows):
            return
        lower_hz, upper_hz = min(row.lower_hz for row in rows), max(row.upper_hz for row in rows)
        unit, hertz = ("MHz", 1e6) if max(-lower_hz, upper_hz) >= 2e6 else ("kHz", 1e3)
        time_unit, samples = ("s", self._rate_hz) if rows[-1].stop >= self._rate_hz / 2 else ("ms", self._rate_hz / 1e3)
        figure = Figure(figsize=(12, 6), layout="constrained")
        main, side = figure.subplots(1, 2, sharey=True, width_ratios=[6, 1])
        darkest, brightest = np.quantile([row.levels_db for row in rows], [0.25, 0.9995])
        for _, tuning in groupby(rows, lambda row: row.lower_hz):
            run = list(tuning)
            times = np.array([*(row.start for row in run), run[-1].stop]) / samples
            edges = np.linspace(run[0].lower_hz, run[0].upper_hz, BINS + 1) - self._rate_hz / BINS / 2
            levels = np.array([row.levels_db for row in run]).T
            mesh = main.pcolormesh(
                times,
                edges / hertz,
                levels,
                vmin=darkest,
                vmax=max(brightest, darkest + 12),
                cmap="magma",
                rasterized=True,
            )
        self._draw_events(main, samples, hertz)
        label = f"{'Frequency' if lower_hz + upper_hz else 'Offset'} ({unit})"
        main.set(
            xlabel=f"Time ({time_unit})", ylabel=label, ylim=(lower_hz / hertz, upper_hz / hertz), facecolor="0.35"
        )
        main.set_xlim(rows[0].start / samples, rows[-1].stop / samples)
        main.set_title(f"{self._title}: {self._tally.summary}", loc="left", parse_math=False)
        main.ticklabel_format(useOffset=False)
        self._draw_occupancy(side, hertz)
        figure.colorbar(mesh, ax=side, label="dBFS in a bin", aspect=40)
        save_picture(figure, self._path, dpi=110)

    def _draw_events(self, axes: Axes, samples: float, hertz: float) -> None:
        pad = 1.5 * self._rate_hz / BINS / hertz  # so that a box does not hide a narrow signal
        for event in self._tally.events:
            x, y = event.sample_start / samples, event.freq_lower_hz / hertz - pad
            height = (event.freq_upper_hz - event.freq_lower_hz) / hertz + 2 * pad
            colour, style = ("cyan" if event.listed else "silver"), (":" if "steady" in event.flags else "-")
            axes.add_patch(
                Rectangle((x, y), event.sample_count / samples, height, fill=False, ec=colour, ls=style, lw=0.9)
            )
            if len(self._tally.events) <= _MAX_LABELS and event.snr_db is not None:
                text = f"{event.snr_db:.0f} dB" + (
                    f", OFDM {event.ofdm.fft_len}/{event.ofdm.cp_len}"
                    if event.ofdm
                    else f", {event.kind}" * bool(event.kind)
                )
                label = axes.annotate(
                    text, (x, y + height), (1, 3), textcoords="offset points", color=colour, fontsize=8, clip_on=True
                )
                label.set_parse_math(False)  # a kind may be the user's text
                label.set_bbox({"facecolor": "black", "alpha": 0.8, "pad": 0.5, "linewidth": 0})

    def _draw_occupancy(self, axes: Axes, hertz: float) -> None:
        channels = list(self._tally.channels.values())
        lower, upper = (np.array([getattr(c, edge) for c in channels]) / hertz for edge in ("lower_hz", "upper_hz"))
        axes.barh((lower + upper) / 2, [c.share or 0 for c in channels], 0.9 * (upper - lower), color="teal")
        axes.set(xlim=(0, 1), xlabel="Occupancy", xticks=[0, 0.5, 1])
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.grid(axis="x", alpha=0.4)
