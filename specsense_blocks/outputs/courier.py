"""Takes alerts to one receiver, in order, from a thread of its own. A receiver that is down never holds up sensing."""

import threading
from collections import deque
from collections.abc import Sequence

import msgspec

from specsense_blocks.errors import SpecsenseError
from specsense_blocks.outputs.lines import Policy
from specsense_blocks.outputs.receivers import Receiver, Refused
from specsense_blocks.records import Alert, Record
from specsense_blocks.runtime.ends import Output

MAX_WAITING = 1000  # alerts; beyond that the oldest are dropped
_RETRY_S = (0.5, 4.0)  # the first and the longest wait, which is short enough to keep the problem in the status
_TRIES = 3  # of an alert that is refused, and of any once the run has ended
_PATIENCE_S = 2.0  # at the end of a live run


class Courier(Output):
    def __init__(self, receiver: Receiver, sensor: str, policy: Policy) -> None:
        self._receiver, self._sensor, self._policy = receiver, sensor, policy
        self._waiting: deque[Alert] = deque()
        self._changed, self._closing, self._given_up = threading.Condition(), False, threading.Event()
        self._accepted = self._delivered = 0
        self._thread = threading.Thread(target=self._run, name="specsense-alerts", daemon=True)
        self._thread.start()

    def write(self, records: Sequence[Record]) -> None:
        for alert in [record for record in records if type(record) is Alert]:
            with self._changed:
                if len(self._waiting) >= MAX_WAITING:
                    self._waiting.popleft()
                    self._policy.problems.report(f"alerts for {self._receiver.label} are piling up, and being dropped")
                self._waiting.append(alert)
                self._accepted += 1
                self._changed.notify()

    def close(self) -> None:
        with self._changed:
            self._closing = True
            self._changed.notify()
        while self._thread.is_alive() and not self._policy.live and not self._policy.stopping.is_set():
            self._thread.join(0.1)
        self._thread.join(_PATIENCE_S)
        self._given_up.set()
        if lost := self._accepted - self._delivered:
            message = f"{lost} alert{'s' * (lost != 1)} did not reach {self._receiver.label}"
            if not self._policy.live:
                raise SpecsenseError(message)
            self._policy.problems.report(message)

    def _run(self) -> None:
        while not self._given_up.is_set():
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._closing)
                if not self._waiting:
                    return
                alert = self._waiting.popleft()
            self._deliver(alert)

    def _deliver(self, alert: Alert) -> None:
        body = msgspec.json.encode({"sensor": self._sensor} | msgspec.to_builtins(alert))
        wait_s, tries = _RETRY_S[0], 0
        while not self._given_up.is_set():
            try:
                self._receiver.send(alert, body)
                self._delivered += 1
                return
            except OSError as error:
                self._policy.problems.report(
                    f"cannot send an alert to {self._receiver.label}: {error.strerror or error}"
                )
                tries += isinstance(error, Refused) or self._closing
                if tries >= _TRIES:
                    return None if isinstance(error, Refused) else self._given_up.set()
            self._given_up.wait(_RETRY_S[0] if self._closing else wait_s)
            wait_s = min(2 * wait_s, _RETRY_S[1])
