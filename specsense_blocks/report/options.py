"""What a report covers, and what it says of the site."""

import functools
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Annotated
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from msgspec import Meta

from specsense_blocks.errors import InputError
from specsense_blocks.history.coverage import EVER
from specsense_blocks.history.ledger import QUARTER_S
from specsense_blocks.settings import Settings
from specsense_blocks.units import parse_number, parse_ranges

_Line = Annotated[str, Meta(max_length=500)]


class ReportOptions(Settings, frozen=True, dict=True):
    since: str | None = None
    until: str | None = None
    channel: tuple[str, ...] = ()
    range: tuple[str, ...] = ()
    sensor: tuple[str, ...] = ()
    timezone: str = "UTC"
    title: _Line | None = None
    location: _Line | None = None
    position: str | None = None
    antenna: _Line | None = None
    export: str | None = None  # a folder
    force: bool = False

    def __post_init__(self) -> None:
        _ = self.degrees, parse_ranges(self.range)
        if self.period_us[0] >= self.period_us[1]:
            raise InputError("--to must come after --from")

    @functools.cached_property
    def zone(self) -> tzinfo:
        try:
            return UTC if self.timezone.upper() == "UTC" else ZoneInfo(self.timezone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise InputError(f"unknown time zone {self.timezone!r}: write it like Europe/Lisbon") from None

    @functools.cached_property
    def period_us(self) -> tuple[int, int]:
        """Widened to whole quarters of an hour, which is how figures are stored."""
        start = self._seconds(self.since, "--from") // QUARTER_S * QUARTER_S * 10**6 if self.since else EVER[0]
        stop = -(-self._seconds(self.until, "--to") // QUARTER_S) * QUARTER_S * 10**6 if self.until else EVER[1]
        return start, stop

    @property
    def degrees(self) -> tuple[float, float] | None:
        if self.position is None:
            return None
        try:
            latitude, longitude = map(parse_number, self.position.split(","))
        except ValueError:
            latitude = longitude = float("nan")
        if not (abs(latitude) <= 90 and abs(longitude) <= 180):
            raise InputError(f"cannot read --position {self.position!r}: give degrees north and east, like 38.71,-9.14")
        return latitude, longitude

    def _seconds(self, text: str, flag: str) -> int:
        """A date alone stands for the whole day."""
        text = text.strip().upper().replace(" UTC", "Z")
        try:
            if len(text) <= len("2027-01-04"):
                moment = datetime.combine(date.fromisoformat(text), time()) + timedelta(days=flag == "--to")
            else:
                moment = datetime.fromisoformat(text)
            return int(moment.replace(tzinfo=moment.tzinfo or self.zone).timestamp())
        except (ValueError, OverflowError):
            raise InputError(f"cannot read {flag} {text!r}: write it like 2027-01-04 or 2027-01-04T16:30") from None
