"""Channel plans: a grid, a built-in name, or a CSV or TOML file."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from specsense_blocks.errors import InputError, unknown_name
from specsense_blocks.settings import Settings, load, read_text, read_toml
from specsense_blocks.units import format_hz, parse_hz

MAX_CHANNELS = 20_000
_COLUMNS = {
    "name": ("name", "label", "channel", "channel name", "alpha tag"),
    "freq": ("freq", "frequency", "centre", "center", "centre frequency", "center frequency"),
    "width": ("width", "bandwidth", "bw"),
    "lower": ("lower", "low", "start", "freq lower"),
    "upper": ("upper", "high", "stop", "end", "freq upper"),
}
_HEADING = re.compile(r"(.*?)[\s(\[]*(?:\b([kmg]?hz))?[)\]]?")


class Channel(NamedTuple):
    name: str
    lower_hz: float
    upper_hz: float

    @property
    def width_hz(self) -> float:
        return self.upper_hz - self.lower_hz


class _Grid(Settings, frozen=True):
    centres: str
    width_hz: float | None = None
    first: int = 1
    step: int = 1  # 0 names the channels by frequency


class _Entry(Settings, frozen=True):
    name: str | int | None = None
    freq_hz: float | None = None
    width_hz: float | None = None
    lower_hz: float | None = None
    upper_hz: float | None = None


class _PlanFile(Settings, frozen=True):
    width_hz: float | None = None  # for channels that give none
    grids: tuple[_Grid, ...] = ()
    channels: tuple[_Entry, ...] = ()


def load_channels(spec: str) -> list[Channel]:
    """The channels that `--channels` names."""
    path, shipped = Path(spec).expanduser(), read_toml(Path(__file__).parent / "data" / "channels.toml")
    if spec.lower() in shipped:
        plan = load(_PlanFile, shipped[spec.lower()])
    elif path.suffix.lower() == ".toml":
        plan = load(_PlanFile, read_toml(path), path)
    elif path.suffix.lower() in (".csv", ".tsv", ".txt"):
        plan = _PlanFile(channels=tuple(_read_csv(path)))
    elif ":" in spec:
        plan = _PlanFile(grids=(_Grid(centres=spec),))
    else:
        raise unknown_name("channel plan", spec, [*shipped, "FIRST:LAST:SPACING", "FILE.csv", "FILE.toml"])
    channels = [channel for grid in plan.grids[:100] for channel in _expand(grid)]
    channels += [_channel(entry, plan.width_hz, spec) for entry in plan.channels]
    if not 0 < len(channels) <= MAX_CHANNELS or len(plan.grids) > 100:
        raise InputError(f"{spec} must list from 1 to {MAX_CHANNELS} channels, in at most 100 grids")
    # Records tell channels apart by name, so a name that repeats gains its frequency.
    channels, uses = list(dict.fromkeys(channels)), Counter(channel.name for channel in set(channels))
    return [c._replace(name=f"{c.name} {_by_frequency(c)}") if uses[c.name] > 1 else c for c in channels]


def channels_within(channels: list[Channel], lower_hz: float, upper_hz: float) -> list[Channel]:
    slack = 1e-9 * (upper_hz - lower_hz)
    return [c for c in channels if c.lower_hz >= lower_hz - slack and c.upper_hz <= upper_hz + slack]


def _by_frequency(channel: Channel) -> str:
    return format_hz((channel.lower_hz + channel.upper_hz) / 2, digits=10)


def _expand(grid: _Grid) -> list[Channel]:
    parts = grid.centres.split(":")
    if len(parts) != 3:
        raise InputError(f"cannot read the grid {grid.centres!r}: write it like 446.00625M:446.19375M:12.5k")
    first, last, spacing = map(parse_hz, parts)
    if spacing <= 0 or not 0 <= (last - first) / spacing < MAX_CHANNELS:
        raise InputError(f"the grid {grid.centres} must run upwards, through at most {MAX_CHANNELS} channels")
    entries = (
        _Entry(name=grid.first + n * grid.step if grid.step else None, freq_hz=first + n * spacing)
        for n in range(int((last - first) / spacing + 1.001))
    )
    return [_channel(entry, grid.width_hz or spacing, grid.centres) for entry in entries]


def _channel(entry: _Entry, width_hz: float | None, origin: str) -> Channel:
    width_hz = width_hz if entry.width_hz is None else entry.width_hz
    label = entry.name or entry.freq_hz
    if entry.lower_hz is not None and entry.upper_hz is not None:
        channel = Channel("", entry.lower_hz, entry.upper_hz)
    elif entry.freq_hz is not None and width_hz is not None:
        channel = Channel("", entry.freq_hz - width_hz / 2, entry.freq_hz + width_hz / 2)
    else:
        raise InputError(f"{origin}: channel {label} needs a frequency and a width, or a lower and an upper edge")
    if not 0 < channel.width_hz < 1e12:
        raise InputError(f"{origin}: channel {label} has no width: check its edges and their units")
    return channel._replace(name=_by_frequency(channel) if entry.name in (None, "") else str(entry.name))


def _read_csv(path: Path) -> Iterator[_Entry]:
    lines = read_text(path).splitlines(keepends=True)
    start, delimiter, columns = _find_heading(path, lines)
    reader = csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            cells = {key: (row[index].strip(), unit) for key, (index, unit) in columns.items() if index < len(row)}
            name = cells.pop("name", ("",))[0]
            given = {key: cell for key, cell in cells.items() if cell[0]}
            if given and not row[0].lstrip().startswith("#"):
                yield load(_Entry, {"name": name} | {k: _hertz(*cell, delimiter) for k, cell in given.items()})
    except (InputError, csv.Error) as error:
        raise InputError(f"{path}, line {start + 1 + reader.line_num}: {error}") from None


def _find_heading(path: Path, lines: list[str]) -> tuple[int, str, dict[str, tuple[int, str]]]:
    """The heading's line, the delimiter, and each known column's position and unit. Titles may come first."""
    for number, line in enumerate(lines[:50]):
        for delimiter in ",;\t":
            columns: dict[str, tuple[int, str]] = {}
            for index, cell in enumerate(next(csv.reader([line[:10_000]], delimiter=delimiter), [])):
                parts = _HEADING.fullmatch(" ".join(cell[:80].lower().replace("_", " ").strip('#" ').split()))
                for key, names in _COLUMNS.items():
                    if parts and parts[1] in names and (key not in columns or parts[1] == key):
                        columns[key] = index, parts[2] or ""
            if {"freq", "width"} <= columns.keys() or {"lower", "upper"} <= columns.keys():
                return number, delimiter, columns
    raise InputError(f"{path} has no heading that names its columns: start it with a line like name,freq_mhz,width_khz")


def _hertz(text: str, unit: str, delimiter: str) -> float:
    # Where commas do not separate cells, a spreadsheet uses them as decimal points.
    if delimiter == ";" and text.count(",") == 1 and "." not in text and (unit != "hz" or len(text.split(",")[1]) != 3):
        text = text.replace(",", ".")
    bare = text[-1].isdigit()
    value = parse_hz(text + unit if bare else text)
    if bare and not unit and 0 < abs(value) < 1000:
        raise InputError(f"is {text} in Hz, kHz or MHz? Put the unit in the heading (freq_mhz) or after the number")
    return value
