"""Writing SigMF metadata."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from specsense_blocks.outputs.destinations import writing
from specsense_blocks.records import Event, timestamps

GENERATOR = "specsense"

Table = dict[str, Any]


def new_metadata(datatype: str, rate_hz: float | None, freq_hz: float | None, time_ns: int | None) -> Table:
    capture: Table = {"core:sample_start": 0}
    if freq_hz is not None:
        capture["core:frequency"] = freq_hz
    if time_ns is not None:
        capture["core:datetime"] = timestamps(np.array([time_ns]))[0]
    core = {"core:datatype": datatype, "core:version": "1.2.0", "core:sample_rate": rate_hz}
    return {"global": core, "captures": [capture], "annotations": []}


def annotation(start: int, count: int, lower_hz: float, upper_hz: float, label: str) -> Table:
    edges = {"core:freq_lower_edge": lower_hz, "core:freq_upper_edge": upper_hz}
    return {"core:sample_start": start, "core:sample_count": count, **edges, "core:label": label}


def event_annotation(event: Event) -> Table:
    label = f"OFDM {event.ofdm.fft_len}/{event.ofdm.cp_len}" if event.ofdm else event.kind or "signal"
    made = annotation(event.sample_start, event.sample_count, event.freq_lower_hz, event.freq_upper_hz, label)
    named = f" ({label})" * (label == event.kind)  # so that a label which the user has changed can be told
    comment = ", ".join([f"event {event.id}{named}", f"SNR {event.snr_db} dB", *event.flags])
    return made | {"core:comment": comment, "core:generator": GENERATOR}


def write_metadata(path: Path, metadata: Table, annotations: Iterable[Table]) -> None:
    ordered = sorted(annotations, key=lambda made: int(made.get("core:sample_start", 0)))
    with writing(path) as draft:
        text = json.dumps(metadata | {"annotations": ordered}, indent=2, ensure_ascii=False)
        draft.write_text(text + "\n", "utf-8", "backslashreplace")
