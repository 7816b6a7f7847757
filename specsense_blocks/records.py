"""What the sensor says. docs/records.md describes every field."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, Literal

import msgspec
import numpy as np

from specsense_blocks.arrays import Floats, Indices
from specsense_blocks.frontend.flags import Flag

SCHEMA = 1
State = Literal["busy", "idle", "unknown"]
LIMIT_LENGTHS = (0.05, 0.2, 1.0)  # of the bursts that a detection limit is stated for, in intervals
UNLISTED = frozenset({"spur", "ghost", "ignored"})  # flags of events; the first two arise in the receiver


class DetectorResult(msgspec.Struct, gc=False):
    statistic: float
    p_value: float


class Decision(msgspec.Struct, gc=False):
    """Whether one channel was in use during one interval."""

    topic: ClassVar[str] = "decision"
    schema: int
    sample_start: int
    sample_count: int
    time: str | None
    channel: str
    freq_lower_hz: float
    freq_upper_hz: float
    state: State
    p_value: float | None
    snr_db: float | None
    power_dbfs: float | None
    noise_dbfs: float | None
    flags: tuple[str, ...]
    detectors: dict[str, DetectorResult]
    on_air: tuple[tuple[int, int], ...] | None = None  # from `sample_start`, if it was busy for only a part
    limit_snr_db: tuple[float, ...] | None = None  # for each of LIMIT_LENGTHS
    power_dbm: float | None = None
    noise_dbm: float | None = None

    @property
    def on_air_share(self) -> float:
        """Of the interval."""
        if self.on_air is None:
            return float(self.state == "busy")
        return sum([stop - start for start, stop in self.on_air]) / self.sample_count

    @property
    def offset_db(self) -> float | None:
        """From dBFS to dBm."""
        return None if self.noise_dbm is None or self.noise_dbfs is None else round(self.noise_dbm - self.noise_dbfs, 2)


class Ofdm(msgspec.Struct, frozen=True):
    fft_len: int
    cp_len: int
    subcarrier_spacing_hz: float
    cp_s: float


class Event(msgspec.Struct, kw_only=True):
    """One signal, bounded in time and frequency."""

    topic: ClassVar[str] = "event"
    schema: int = SCHEMA
    id: int
    ongoing: bool
    sample_start: int
    sample_count: int
    time: str | None
    duration_s: float
    freq_lower_hz: float
    freq_upper_hz: float
    p_value: float | None
    snr_db: float | None
    power_dbfs: float | None
    flags: tuple[str, ...]
    ofdm: Ofdm | None
    parent: int | None = None  # the id of the signal that a ghost comes from
    kind: str | None = None
    confidence: float | None = None
    symbol_rate_hz: float | None = None
    fsk_shift_hz: float | None = None
    chirp_slope_hz_per_s: float | None = None
    pulse_period_s: float | None = None
    pulse_width_s: float | None = None
    power_dbm: float | None = None

    @property
    def listed(self) -> bool:
        """Whether it is worth showing to a person: on the air, and not in a range that is ignored."""
        return not self.flags or UNLISTED.isdisjoint(self.flags)


class Limit(msgspec.Struct, gc=False):
    """The weakest burst of each length that one channel would catch nine times in ten."""

    channel: str
    freq_lower_hz: float
    freq_upper_hz: float
    watched_share: float
    lengths_s: tuple[float, ...]
    power_dbfs: tuple[float, ...] | None
    power_dbm: tuple[float, ...] | None

    @classmethod
    def of(
        cls, like: Decision, rate_hz: float, noise_dbfs: float | None, snrs_db: Sequence[float] | None, watched: float
    ) -> "Limit":
        """`like` gives the channel, the interval and the calibration."""
        lengths_s = tuple(float(f"{share * like.sample_count / rate_hz:.3g}") for share in LIMIT_LENGTHS)
        dbfs, dbm = (
            tuple(round(noise_dbfs + snr_db + offset_db, 1) for snr_db in snrs_db)
            if snrs_db and noise_dbfs is not None and offset_db is not None
            else None
            for offset_db in (0, like.offset_db)
        )
        return cls(
            like.channel, like.freq_lower_hz, like.freq_upper_hz, round(min(watched, 1), 4), lengths_s, dbfs, dbm
        )


class Status(msgspec.Struct, kw_only=True):
    """A sensor's health over the last second."""

    topic: ClassVar[str] = "status"
    schema: int = SCHEMA
    time: str
    state: Literal["running", "reconnecting", "finished"]
    rate_hz: float
    freq_hz: float | None
    received_hz: float
    observed_share: float | None
    samples: int
    dropped_samples: int
    overflows: int
    noise_dbfs: float | None
    clipping_share: float | None
    provider: str | None
    problems: tuple[str, ...] = ()
    noise_dbm: float | None = None
    limits: tuple[Limit, ...] = ()


class Emitter(msgspec.Struct, kw_only=True):
    """The events that seem to come from one transmitter. Its figures are typical of the latest ones."""

    topic: ClassVar[str] = "emitter"
    schema: int = SCHEMA
    name: str | None
    id: int
    state: Literal["present", "missing", "merged", "forgotten"]
    merged_into: int | None
    freq_lower_hz: float
    freq_upper_hz: float
    width_hz: float  # of one event, which for a hopper is less than its range
    hopping: bool
    kind: str | None
    symbol_rate_hz: float | None
    snr_db: float
    power_dbfs: float
    duration_s: float
    events: int
    first_seen: str | None = None
    last_seen: str | None = None
    first_seen_s: float
    last_seen_s: float
    duty: float | None
    period_s: float | None
    power_dbm: float | None = None

    @property
    def gone(self) -> bool:
        return self.state in ("merged", "forgotten")


def by_frequency(emitters: Iterable[Emitter]) -> list[Emitter]:
    return sorted(emitters, key=lambda emitter: (emitter.freq_lower_hz, emitter.id))


AlertKind = Literal["new", "missing", "jammed", "dead"]


class Alert(msgspec.Struct, kw_only=True):
    """It is sent once as it begins, and once more, under the same `id`, as it ends."""

    topic: ClassVar[str] = "alert"
    schema: int = SCHEMA
    kind: AlertKind
    id: int
    ongoing: bool
    time: str | None
    time_s: float
    message: str = ""
    freq_lower_hz: float
    freq_upper_hz: float
    emitter: Emitter | None


Record = Decision | Event | Status | Emitter | Alert
RECORD_TYPES: dict[str, type[Record]] = {kind.topic: kind for kind in (Decision, Event, Status, Emitter, Alert)}


def json_schema() -> dict[str, Any]:
    """One schema that any record satisfies, with each kind under `$defs`."""
    kinds, definitions = msgspec.json.schema_components(RECORD_TYPES.values())
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", "anyOf": list(kinds), "$defs": definitions}


@functools.cache
def flag_names(bits: int) -> tuple[str, ...]:
    return tuple(str(flag.name).lower() for flag in Flag(bits))


def timestamps(times_ns: Indices) -> list[str]:
    """UTC in RFC 3339, to the microsecond."""
    return [text + "Z" for text in np.datetime_as_string(times_ns.view("datetime64[ns]"), "us").tolist()]


def timestamp(seconds: float) -> str:
    """Of a time since 1970."""
    return timestamps(np.array([round(seconds * 1e6) * 1000]))[0]


def parse_time_ns(text: str) -> int:
    """The inverse of `timestamps`."""
    return int(np.datetime64(text.removesuffix("Z"), "ns").astype(np.int64))


def decibels(powers: Floats) -> list[float | None]:
    """Rounded to 0.01 dB; None for what is not positive."""
    known = (powers > 0) & np.isfinite(powers)
    levels = np.round(10 * np.log10(np.where(known, powers, 1)), 2)
    values: list[float | None] = levels.tolist()
    for index in np.flatnonzero(~known).tolist():
        values[index] = None
    return values
