"""For the status record: how well each channel is heard now, and for how much of the last hour it was watched."""

from collections import Counter, deque
from collections.abc import Sequence
from operator import attrgetter

from specsense_blocks.records import Decision, Limit

_HOUR_S, _STEPS = 3600.0, 12
_KEY = attrgetter("channel", "freq_lower_hz")
_EXPECTED = {"settling", "masked"}  # reasons for `unknown` that are no fault of the receiver

Key = tuple[str, float]


class Watch:
    def __init__(self) -> None:
        self._latest: dict[Key, Decision] = {}
        self._seconds: deque[float] = deque([0.0], _STEPS + 1)  # that have passed in each step of the hour
        self._observed: deque[Counter[Key]] = deque([Counter()], _STEPS + 1)  # decisions
        self._position, self._deaf = 0, False

    def note(self, decisions: Sequence[Decision], rate_hz: float) -> None:
        observed, last = [decision for decision in decisions if decision.state != "unknown"], decisions[-1]
        keys = list(map(_KEY, observed))
        self._latest.update(zip(keys, observed, strict=True))
        self._observed[-1].update(keys)
        self._deaf = last.state == "unknown" and ((self._deaf and not keys) or _EXPECTED.isdisjoint(last.flags))
        self._seconds[-1] += (last.sample_start + last.sample_count - self._position) / rate_hz
        self._position = last.sample_start + last.sample_count
        if self._seconds[-1] >= _HOUR_S / _STEPS:
            self._seconds.append(0.0)
            self._observed.append(Counter())
            self._latest = {key: d for key, d in self._latest.items() if any(key in step for step in self._observed)}

    def limits(self, rate_hz: float, silent: bool) -> tuple[Limit, ...]:
        """A sensor that is `silent`, or whose latest samples were of no use, catches nothing."""
        counts, samples, limits = sum(self._observed, Counter()), sum(self._seconds) * rate_hz, []
        for key, latest in self._latest.items():
            snrs_db = None if silent or self._deaf else latest.limit_snr_db
            watched = counts[key] * latest.sample_count / samples
            limits.append(Limit.of(latest, rate_hz, latest.noise_dbfs, snrs_db, watched))
        return tuple(limits)
