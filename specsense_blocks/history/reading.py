"""Occupancy by the minute or the hour, as the daemon's page shows it."""

from pathlib import Path

import msgspec

from specsense_blocks.history.file import query


class Period(msgspec.Struct):
    """One channel's totals over an hour or a minute."""

    start: str
    channel: str
    freq_lower_hz: float
    freq_upper_hz: float
    busy_s: float
    idle_s: float
    unknown_s: float

    @property
    def occupancy(self) -> float | None:
        return self.busy_s / (self.busy_s + self.idle_s) if self.busy_s + self.idle_s else None


def read_periods(path: Path, hourly: bool, last_minutes: int | None = None) -> list[Period]:
    """All, or the `last_minutes` up to the newest row that is not dated far into the future."""
    newest = "(SELECT max(minute) FROM occupancy WHERE minute < strftime('%Y-%m-%dT%H:%M', 'now', '+1 day'))"
    recent = f"WHERE minute <= {newest} AND minute > strftime('%Y-%m-%dT%H:%M', {newest}, ?)" if last_minutes else ""
    totals = f"""
        SELECT substr(minute, 1, ?) || ? AS start, channel, freq_lower_hz, max(freq_upper_hz),
               sum(busy_s), sum(idle_s), sum(unknown_s)
        FROM occupancy {recent} GROUP BY start, freq_lower_hz, channel ORDER BY start, freq_lower_hz, channel
    """
    cut = (13, ":00:00Z") if hourly else (16, ":00Z")
    return [Period(*row) for row in query(path, totals, *cut, *[f"-{last_minutes} minutes"] * bool(last_minutes))]
