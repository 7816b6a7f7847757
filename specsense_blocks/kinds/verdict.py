"""From the networks' probabilities to a name, with the measurements that suit it."""

from typing import Any, NamedTuple

import numpy as np

from specsense_blocks.arrays import Indices
from specsense_blocks.kinds.features import Clues
from specsense_blocks.kinds.model import OTHER, SURE, KindsModel

_PULSE_S = 1e-3  # a bare carrier that is briefer than this is a pulse
_PURE = 0.7  # a square wave has 0.81 of its power in its first harmonic, and a packet's preamble is far less of it
_ALIKE = 1.4  # runs within this factor of the shortest are one symbol long; codes use at least 1.5


class Name(NamedTuple):
    """The fields of an event that say what it is."""

    kind: str | None = None
    confidence: float | None = None
    symbol_rate_hz: float | None = None
    fsk_shift_hz: float | None = None
    chirp_slope_hz_per_s: float | None = None
    pulse_period_s: float | None = None
    pulse_width_s: float | None = None


UNNAMED = Name()


class Verdict(NamedTuple):
    """Of one stretch of a signal."""

    name: Name
    modulation: str | None  # the shipped kind, even if the name is one of the user's own
    carrier: float  # the probability that nothing is modulated
    gaussian: float  # and that it is noise or OFDM, which only a search for the prefix tells apart


def judge(clues: Clues, rate_hz: float, whole: bool, shipped: KindsModel, own: KindsModel | None) -> Verdict:
    """`whole` says that the clues cover all of the signal.

    A user's `own` kinds come first, but the modulation still decides what is measured.
    """
    shares = shipped.probabilities(clues.features)
    name = _surest(shares)
    if name.kind == "carrier" and whole and len(clues.edges) and clues.edges[-1] < _PULSE_S * rate_hz:
        name = name._replace(kind="pulse")
    name = _measured(name, clues, rate_hz) if _proven(name, clues) else UNNAMED
    modulation = name.kind
    if own and (theirs := _surest(own.probabilities(clues.features))).kind:
        name = name._replace(kind=theirs.kind, confidence=theirs.confidence)
    return Verdict(name, modulation, shares["carrier"], shares["noise"] + shares["ofdm"])


def _proven(name: Name, clues: Clues) -> bool:
    match name.kind:
        case "psk":  # it has a line at its symbol rate
            return bool(clues.envelope_rate)
        case "fsk":  # tones that only alternate are the same as FM by one tone
            return clues.tone < _PURE
        case "ofdm":  # only a plain prefix tells it from noise
            return (name.confidence or 0) >= 0.99
    return name.kind != "noise"


def _surest(shares: dict[str, float]) -> Name:
    kind = max(shares, key=shares.__getitem__)
    return Name(kind, round(shares[kind], 3)) if kind != OTHER and shares[kind] >= SURE else UNNAMED


def _measured(name: Name, clues: Clues, rate_hz: float) -> Name:
    edges = clues.edges
    match name.kind:
        case "fsk":
            values = {"symbol_rate_hz": clues.keying_rate * rate_hz, "fsk_shift_hz": clues.shift * rate_hz}
        case "psk":
            values = {"symbol_rate_hz": clues.envelope_rate * rate_hz}
        case "ook":
            # A threshold lengthens the pulses by as much as it shortens the gaps, or the other way round.
            shorter, longer = sorted(_shortest(np.diff(edges)[first:-1:2]) for first in (1, 2))
            values = {"symbol_rate_hz": rate_hz / ((shorter + longer) / 2 if longer < 1.7 * shorter else shorter)}
        case "chirp":
            values = {"chirp_slope_hz_per_s": clues.slope * rate_hz**2}
        case "pulse":
            values = {
                "pulse_period_s": _usual(np.diff(edges[::2])) / rate_hz,
                "pulse_width_s": _usual(np.diff(edges)[::2]) / rate_hz,
                "chirp_slope_hz_per_s": clues.slope * rate_hz**2,
            }
        case _:
            return name
    seen: dict[str, Any] = {key: float(f"{value:.4g}") for key, value in values.items() if 0 < abs(value) < np.inf}
    return name._replace(**seen)


def _usual(runs: Indices) -> float:
    """The mean of the runs that fill most of the time; noise makes many short ones. Infinite if there are none."""
    if not len(runs):
        return np.inf
    ordered = np.sort(runs)
    return _around(ordered, ordered[np.cumsum(ordered).searchsorted(ordered.sum() / 2)], 1.1)


def _shortest(runs: Indices) -> float:
    """The mean of the shortest runs that are common; noise breaks a few. Infinite if there are none."""
    if not len(runs):
        return np.inf
    ordered = np.sort(runs)
    return _around(ordered, ordered[len(ordered) // 6], _ALIKE)


def _around(ordered: Indices, run: int, factor: float) -> float:
    first, stop = ordered.searchsorted([run / factor - 1, run * factor + 1])
    return float(ordered[first:stop].sum() / (stop - first))
