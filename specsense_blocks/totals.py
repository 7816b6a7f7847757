"""What a channel's decisions add up to: its time in each state, its noise and its detection limit."""

from dataclasses import dataclass, field

from specsense_blocks.records import LIMIT_LENGTHS, Decision, Limit


@dataclass(slots=True)
class Totals:
    """Times are in samples. A decision is `busy` only for as long as its signal was on the air."""

    last: Decision
    busy: float = 0
    idle: float = 0
    unknown: float = 0
    noise: float = 0  # the sum of dBFS times samples
    limits: dict[tuple[float, ...] | None, float] = field(default_factory=dict)  # the time at each `limit_snr_db`
    last_observed: Decision | None = None

    @property
    def lower_hz(self) -> float:
        return self.last.freq_lower_hz

    @property
    def upper_hz(self) -> float:
        return self.last.freq_upper_hz

    @property
    def observed(self) -> float:
        return self.busy + self.idle

    @property
    def share(self) -> float | None:
        """The occupancy, of the time that was observed."""
        return self.busy / self.observed if self.observed else None

    def add(self, decision: Decision, samples: float) -> None:
        """Count so many of a decision's samples."""
        self.last = decision
        if decision.state == "unknown":
            self.unknown += samples
            return
        if decision.state == "idle":
            self.idle += samples
        else:
            on = samples * decision.on_air_share
            self.busy, self.idle = self.busy + on, self.idle + samples - on
        if decision.noise_dbfs is not None:
            self.noise, self.last_observed = self.noise + samples * decision.noise_dbfs, decision
            self.limits[decision.limit_snr_db] = self.limits.get(decision.limit_snr_db, 0) + samples

    @property
    def noise_dbfs(self) -> float | None:
        """The mean, in decibels."""
        return self.noise / sum(self.limits.values()) if self.limits else None

    @property
    def limit_snr_db(self) -> list[float] | None:
        """The mean for each length of burst."""
        stated = [(snrs, samples) for snrs, samples in self.limits.items() if snrs]
        total = sum(samples for _, samples in stated)
        return (
            [sum(snrs[n] * samples for snrs, samples in stated) / total for n in range(len(LIMIT_LENGTHS))]
            if stated
            else None
        )

    def limit(self, rate_hz: float, watched_share: float) -> Limit:
        return Limit.of(self.last_observed or self.last, rate_hz, self.noise_dbfs, self.limit_snr_db, watched_share)
