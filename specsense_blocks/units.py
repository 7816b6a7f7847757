"""Frequencies, durations and sizes as people type and read them."""

import itertools
import math
import re
from collections.abc import Iterable
from decimal import Decimal

from specsense_blocks.errors import InputError

_NUMBER = re.compile(r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?)\s*(\S*)\s*")
_PREFIXES = {"": "1", "k": "1e3", "m": "1e6", "g": "1e9"}
_HERTZ = {p + unit: scale for p, scale in _PREFIXES.items() for unit in ("", "hz", "sps", "s/s")}
_BYTES = {p + unit: scale for p, scale in (_PREFIXES | {"t": "1e12"}).items() for unit in ("", "b")}
_SECONDS = {"": "1", "ns": "1e-9", "us": "1e-6", "\u03bcs": "1e-6", "ms": "1e-3", "s": "1"} | {
    "min": "60",
    "h": "3600",
    "d": "86400",
}


def _parse(text: str | float, scales: dict[str, str], example: str) -> float:
    match = _NUMBER.fullmatch(str(text).replace("\u2212", "-"))
    if match and match[2].casefold() in scales:
        # Decimal, so that 446.00625M is exactly 446006250.
        value = float(Decimal(match[1]) * Decimal(scales[match[2].casefold()]))
        if math.isfinite(value):
            return value
    raise InputError(f"cannot read {text!r} as {example}")


def parse_number(text: str) -> float:
    """Read a plain number, such as `.05` or `+3`."""
    return _parse(text, {"": "1"}, "a number")


def parse_hz(text: str | float) -> float:
    """Read a frequency or a sample rate, such as `433.92M`, `250 kHz` or `2.4e6`."""
    return _parse(text, _HERTZ, "a frequency: write it like 433.92M, 250k or 2.4e6")


def parse_ranges(texts: Iterable[str]) -> list[tuple[float, float]]:
    """Read ranges such as `88M:108M`, in order. Those that touch or overlap are joined."""
    given = []
    for text in texts:
        edges = text.split(":")
        if len(edges) != 2 or not parse_hz(edges[0]) < parse_hz(edges[1]):
            raise InputError(f"cannot read the range {text!r}: write it like 88M:108M")
        given.append((parse_hz(edges[0]), parse_hz(edges[1])))
    return joined_ranges(given)


def joined_ranges(given: Iterable[tuple[float, float]]) -> list[tuple[float, float]]:
    ranges: list[tuple[float, float]] = []
    for lower_hz, upper_hz in sorted(given):
        if ranges and lower_hz <= ranges[-1][1]:
            lower_hz, upper_hz = ranges[-1][0], max(upper_hz, ranges.pop()[1])
        ranges.append((lower_hz, upper_hz))
    return ranges


def parse_seconds(text: str | float) -> float:
    """Read a duration, such as `7.2us`, `1ms` or `30d`."""
    return _parse(text, _SECONDS, "a duration: write it like 7.2us, 1ms, 0.5s or 10min")


def parse_bytes(text: str | float) -> int:
    """Read a size, such as `500M` or `2GB`."""
    return round(_parse(text, _BYTES, "a size: write it like 500M or 2G"))


def _with_prefix(value: float, prefixes: dict[str, float], unit: str, digits: int) -> str:
    value = float(f"{value:.{digits}g}")  # rounding may reach the next prefix
    prefix = next((p for p, scale in prefixes.items() if abs(value) >= scale), "")
    return f"{value / prefixes[prefix]:.{max(digits, 3)}g} {prefix}{unit}"


def format_hz(value: float, unit: str = "Hz", digits: int = 9) -> str:
    return _with_prefix(value, {"G": 1e9, "M": 1e6, "k": 1e3, "": 1}, unit, digits)


def format_seconds(value: float, digits: int = 4) -> str:
    return _with_prefix(value, {"": 1, "m": 1e-3, "u": 1e-6, "n": 1e-9}, "s", digits)


def format_duration(seconds: float) -> str:
    """Such as `27 ms` or `3 d 4 h`, in the two largest units."""
    if seconds < 59.95:
        return format_seconds(seconds, 3)
    units = (("d", 86400), ("h", 3600), ("min", 60), ("s", 1))
    (large, large_s), (small, small_s) = next(
        pair for pair in itertools.pairwise(units) if round(seconds) >= pair[0][1]
    )
    whole, rest_s = divmod(round(seconds / small_s) * small_s, large_s)
    return f"{whole} {large}" + f" {rest_s // small_s} {small}" * bool(rest_s)


def from_db(level_db: float) -> float:
    """The power ratio of a level in decibels."""
    return float(10 ** (level_db / 10))
