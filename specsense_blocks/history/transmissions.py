"""Follows each channel's time on the air from decision to decision, to find how long its transmissions last."""

import msgspec

from specsense_blocks.records import Decision

Key = tuple[str, float, float]  # a channel's name and edges

_PAUSE = 64  # samples of the channel, which is four slices of its envelope; a shorter pause ends no transmission
_SURE = 1e-3  # of the false-alarm probability, so that false alarms do not count as transmissions


class Transmission(msgspec.Struct, array_like=True, eq=False):
    """Times are microseconds since 1970."""

    start_us: float
    stop_us: float
    whole: bool  # no gap has hidden any of it
    sure: bool = False
    at_begin: bool = False  # it was on when the first decision began

    @property
    def seconds(self) -> float | None:
        """None if it should not be counted."""
        return (self.stop_us - self.start_us) / 1e6 if self.whole and self.sure and not self.at_begin else None


class Transmissions:
    def __init__(self, pfa: float) -> None:
        self._sure = pfa * _SURE
        self.open: dict[Key, Transmission] = {}
        self._first: dict[Key, Transmission] = {}
        self.began_us = 0  # the start of the first interval that was observed

    def follow(
        self, key: Key, decision: Decision, start_us: float, sample_us: float, unbroken: bool
    ) -> tuple[int, list[Transmission]]:
        """Take a decision that is busy, or whose channel is `open`. It is `unbroken` if it follows the last at once.

        Returns how many transmissions have become sure, and those that have ended.
        """
        current, begun, ended = self.open.pop(key, None), 0, []
        if current and not (unbroken and decision.state != "unknown"):
            current.whole, current.stop_us = False, start_us  # if it is still on, it is taken to be the same one
        pause_us = _PAUSE * 1e6 / (key[2] - key[1])
        for start, stop in (decision.on_air or [(0, decision.sample_count)]) if decision.state == "busy" else ():
            if current is None or start_us + start * sample_us - current.stop_us > pause_us:
                ended += [current] if current else []
                current = Transmission(start_us + start * sample_us, 0, whole=unbroken or start > 0)
                if current.start_us == self.began_us:
                    current.whole = current.at_begin = True
                    self._first[key] = current
            current.stop_us = start_us + stop * sample_us
            if not current.sure and (decision.p_value or 0) < self._sure:
                current.sure, begun = True, begun + 1
        waits = current and start_us + decision.sample_count * sample_us - current.stop_us <= pause_us
        if current and (waits or decision.state == "unknown"):
            self.open[key] = current
        elif current:
            ended.append(current)
        return begun, ended

    def cut(self) -> list[tuple[Key, Transmission, bool]]:
        """The whole ones that were on at the very start or are still on, each with whether it is still on."""
        ended = [(key, each, False) for key, each in self._first.items() if each is not self.open.get(key)]
        return [row for row in (*ended, *((key, each, True) for key, each in self.open.items())) if row[1].whole]
