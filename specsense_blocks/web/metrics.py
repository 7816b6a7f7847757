"""/metrics, for Prometheus."""

import math
from collections.abc import Iterator, Sequence

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from specsense_blocks.records import Limit
from specsense_blocks.web.state import LiveState

_GAUGES = {
    "received_hz": "Samples a second that arrived lately",
    "observed_share": "Share of the last second's samples that were sensed",
    "clipping_share": "Share of the last second's intervals that clipped",
    "noise_dbfs": "Noise power in the first channel",
    "noise_dbm": "The same, with a calibration",
}
_COUNTERS = {
    "samples": "Samples received",
    "dropped_samples": "Samples lost",
    "overflows": "Times that samples were lost",
}


class _Metrics(Collector):
    def __init__(self, state: LiveState) -> None:
        self._state = state

    def collect(self) -> Iterator[Metric]:
        state, status = self._state, self._state.status
        yield GaugeMetricFamily("specsense_healthy", "1 if /healthz is ok", not state.faults())
        yield CounterMetricFamily("specsense_events", "Signals that have ended", state.tally.event_count)
        for family, fields in ((GaugeMetricFamily, _GAUGES), (CounterMetricFamily, _COUNTERS)):
            for field, meaning in fields.items():
                if (value := getattr(status, field, None)) is not None:
                    yield family(f"specsense_{field}", meaning, value)
        seconds = CounterMetricFamily(
            "specsense_channel_seconds", "Time in each state", labels=["channel", "lower_hz", "state"]
        )
        with state.lock:
            channels = list(state.tally.channels.items())
        for (name, lower_hz), channel in channels if status else ():
            for kind in ("busy", "idle", "unknown"):
                seconds.add_metric(
                    [name, f"{lower_hz:.0f}", kind], getattr(channel, kind) / (status.rate_hz if status else 1)
                )
        yield seconds
        yield from _limits(status.limits if status else ())


def _limits(limits: Sequence[Limit]) -> Iterator[Metric]:
    labels = ["channel", "lower_hz"]
    watched = GaugeMetricFamily("specsense_watched_share", "Share of the last hour that was observed", labels=labels)
    meaning = "The weakest burst that is caught nine times in ten; +Inf if there is none"
    dbfs, dbm = (
        GaugeMetricFamily(f"specsense_detection_limit_{unit}", meaning, labels=[*labels, "burst_s"])
        for unit in ("dbfs", "dbm")
    )
    for limit in limits:
        watched.add_metric(channel := [limit.channel, f"{limit.freq_lower_hz:.0f}"], limit.watched_share)
        for family, levels in ((dbfs, limit.power_dbfs or [math.inf] * len(limit.lengths_s)), (dbm, limit.power_dbm)):
            for length_s, level in zip(limit.lengths_s, levels or (), strict=False):
                family.add_metric([*channel, f"{length_s:g}"], level)
    yield from (watched, dbfs, dbm)


def render_metrics(state: LiveState) -> bytes:
    return generate_latest(_Metrics(state))  # type: ignore[arg-type,unused-ignore]
