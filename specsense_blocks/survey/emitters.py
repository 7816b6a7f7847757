"""Groups a survey's new events into emitters, in the order of their times."""

import sqlite3

import msgspec
import numpy as np

from specsense_blocks.emitters.grouping import Emitters
from specsense_blocks.emitters.profile import Profile
from specsense_blocks.history.coverage import observed_spans
from specsense_blocks.history.emitters import EmitterTables
from specsense_blocks.history.ledger import SLACK_US
from specsense_blocks.records import Event, timestamp
from specsense_blocks.survey.parts import share_a_band

_RUNS = "SELECT run FROM parts WHERE sensor = ? AND grouped <= ?"
_EVENTS = f"FROM events WHERE run IN ({_RUNS})"


def group_emitters(database: sqlite3.Connection, sensor: str) -> None:
    """If some events are older than those already grouped, all are grouped afresh, and the names are handed on."""
    if not database.execute(_RUNS, (sensor, 0)).fetchone():
        return
    tables, decode = EmitterTables(database, sensor), msgspec.json.Decoder(Event).decode
    known, spans = {profile.id: profile for profile in tables.memory.profiles}, observed_spans(database, sensor) / 1e6
    [(earliest,)] = database.execute(f"SELECT min(time) {_EVENTS}", (sensor, 0))
    afresh = bool(earliest) and any(timestamp(profile.last_s - SLACK_US / 1e6) > earliest for profile in known.values())
    emitters = Emitters([] if afresh else known.values(), tables.memory.last_emitter)
    events = database.execute(f"SELECT record {_EVENTS} ORDER BY time, run, id", (sensor, afresh))
    for number, (text,) in enumerate(events):
        event = decode(text)
        event.id = number  # each part counts from 1
        emitters.add(event)
        for gone in emitters.gone.values():
            if gone.id in known:
                tables.note(gone)
        emitters.gone.clear()
    for old in known.values() if afresh else ():
        if heir := _heir(old, emitters) if old.name else None:
            tables.note(old.record("merged", heir.id))
        elif not old.name:
            tables.note(old.record("forgotten"))
    lengths = np.diff(spans).ravel()
    observed = np.stack([lengths.cumsum() - lengths, lengths.cumsum()], axis=1).ravel()
    for profile in emitters.profiles.values() if len(spans) else ():
        # Only the time that was recorded counts towards a duty, and the recorder's own schedule is no period.
        first, last = np.interp([profile.first_s, profile.last_s], spans.ravel(), observed)
        profile.span_s = float(max(last - first - profile.recent[-1].duration_s, 0)) if len(profile.recent) > 1 else 0.0
        if profile.habits.rhythm and profile.habits.rhythm.period_s > lengths.max() / 2:
            profile.habits = profile.habits._replace(rhythm=None)
    profiles = list(emitters.profiles.values())
    tables.remember(msgspec.structs.replace(tables.memory, profiles=profiles, last_emitter=emitters.last_id))
    database.execute("UPDATE parts SET grouped = 1 WHERE sensor = ?", (sensor,))
    tables.save()  # in the same transaction


def _heir(old: Profile, emitters: Emitters) -> Profile | None:
    near = (profile for profile in emitters.profiles.values() if share_a_band(profile.band, old.band))
    return min(near, key=lambda profile: profile.habits.departure(old.habits.usual, False), default=None)
