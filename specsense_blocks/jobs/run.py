"""Runs a job until its source ends or it is told to stop."""

import contextlib
import gc
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Literal

from specsense_blocks.errors import InputError, OutOfStep, SourceLost
from specsense_blocks.frontend.flags import Flag
from specsense_blocks.jobs.drivers import Driver, driver_for
from specsense_blocks.jobs.health import Health
from specsense_blocks.jobs.warmup import warm_up
from specsense_blocks.jobs.wiring import Wiring
from specsense_blocks.outputs.fanout import Problems
from specsense_blocks.outputs.lines import Policy
from specsense_blocks.runtime.ends import Consumer, Output
from specsense_blocks.runtime.live import LiveFeed
from specsense_blocks.stream import Stream

STATUS_EVERY_S = 1.0
STOP_DEADLINE_S = 0.7  # for a live source; a replay may be compiling, and is waited for
_TICK_S = 0.1
_RETRY_S = (0.5, 10.0)  # the first and the longest wait between attempts to reconnect


class Run:
    """The main thread only watches: for signals, for a silent radio, and for the time to say how things are.

    `log` gets problems, and `say` what a radio has been set to.
    """

    def __init__(
        self,
        wiring: Wiring,
        unattended: bool = False,
        extra: Sequence[Output] = (),
        log: Callable[[str], None] = lambda _: None,
        say: Callable[[str], None] = lambda _: None,
    ) -> None:
        self.wiring, self._unattended, self._say = wiring, unattended, say
        self.stopping, self.problems = threading.Event(), Problems(log)
        self.stuck = False  # a driver would not stop, so the process must end without waiting for it
        self.succeeded_by_another = False  # it is ending so that another run can take its place
        quota = wiring.job.outputs.file_quota_bytes if unattended and wiring.about.live else None
        self._timed = wiring.connect(Policy(wiring.about.live, self.stopping, self.problems, unattended, quota), extra)
        self._consumer: Consumer = self._timed
        self._live: tuple[LiveFeed, Health] | None = None
        self._driver: Driver | None = None
        self._next_status = self._began = 0.0
        self._signalled = False

    @property
    def cut_short(self) -> bool:
        """Whether a recording was stopped before its end."""
        about, feed = self.wiring.about, self.wiring.feed
        unread = feed.received < (about.sample_count or 0) and not feed.satisfied
        return bool(self.stopping.is_set() and about.paths and not about.live and unread)

    @property
    def connected(self) -> bool:
        return self._driver is not None

    def tune(self, freq_hz: float) -> None:
        if self._driver:
            self._driver.tune(freq_hz)
        self.wiring.about.freq_hz = freq_hz

    def make_way(self) -> None:
        self.succeeded_by_another = not self._signalled
        self.stopping.set()

    def run(self, on_tick: Callable[[], None] = lambda: None, after: "Run | None" = None) -> None:
        """Coming `after` another run, it goes on with that one's counts, and calls the time between unknown."""
        wiring, self._on_tick = self.wiring, on_tick
        if after and wiring.about.live:
            wiring.feed.count_on_from(after.wiring.feed)
        if wiring.sweeper:
            wiring.sweeper.tune = self.tune
        with self._signals(), contextlib.ExitStack() as ending:
            ending.callback(wiring.outputs.close)
            ending.push(lambda failure, *_: wiring.outputs.abandon() if failure or self.cut_short else None)
            if wiring.about.live:
                warm_up(wiring.sensor)
            if wiring.publisher:
                wiring.publisher.wait_for(wiring.job.outputs.wait_subscribers)
            self._began = time.monotonic()
            if wiring.about.live:
                # A thread that wants the GIL would otherwise wait 5 ms for it.
                sys.setswitchinterval(0.0005)
                gc.freeze()  # or a full collection would stop every thread for a tenth of a second
                ending.callback(gc.unfreeze)
                steady = None if wiring.sweeper else wiring.sensor  # a retune must not find old samples waiting
                self._consumer = live = LiveFeed(self._timed, wiring.about, steady)
                self._live = live, Health(wiring.feed, live, self._unattended)
                if after and after._live and (since := after._live[0].accounted_until):
                    live.account_from(since, Flag.WARMUP)
            ending.callback(lambda: self._status("reconnecting" if self.succeeded_by_another else "finished"))
            ending.callback(wiring.finish)
            ending.callback(self._consumer.close)
            self._next_status = time.monotonic() + STATUS_EVERY_S
            self._keep_connected()

    def _keep_connected(self) -> None:
        wait_s = _RETRY_S[0]
        while not self.stopping.is_set():
            observed = self.wiring.feed.observed_until
            try:
                return self._drive()
            except (SourceLost, InputError) as error:
                # A setting that has never worked is a mistake. One that has is being refused by another radio.
                mistake = isinstance(error, InputError) and (not self.wiring.feed.observed_until or self.wiring.stream)
                if mistake or self.stuck or not (self._unattended or isinstance(error, OutOfStep)):
                    raise
                wait_s = _RETRY_S[0] if self.wiring.feed.observed_until > observed else min(2 * wait_s, _RETRY_S[1])
                until = time.monotonic() + wait_s
                while time.monotonic() < until and not self.stopping.is_set():
                    self.problems.report(str(error))
                    self._tick("reconnecting")
                    self.stopping.wait(_TICK_S)

    def _drive(self) -> None:
        wiring = self.wiring
        source, radio = wiring.open_source()
        with contextlib.ExitStack() as ending:
            ending.callback(lambda: source.close() if isinstance(source, Stream) and not self.stuck else None)
            if not wiring.fits(source.about):
                return self.make_way()
            driver = driver_for(source, self._consumer, buffered=wiring.about.live or not wiring.sweeper)
            if radio:
                for hop in wiring.hops:
                    radio.check(hop.freq_hz)
                driver.tune(wiring.about.freq_hz or 0)
                self._say(f"{wiring.about.name}: {'; '.join(radio.settings)}")
            if self._live:
                self._live[0].restart(source.about)
                self._live[1].connected()
            self._driver = driver
            driver.start()
            ending.callback(self._stop, driver)
            while not driver.wait(_TICK_S) and not self.stopping.is_set() and not self._consumer.satisfied:
                self._tick("running")
                self._require_life(tunable=bool(radio))
            if not wiring.stream and not (self.stopping.is_set() or self._consumer.satisfied):
                raise SourceLost(f"{wiring.about.name} stopped sending: check the radio")

    def _stop(self, driver: Driver) -> None:
        self._driver, self.stuck = None, not driver.stop(STOP_DEADLINE_S if self._live else 600)

    def _require_life(self, tunable: bool) -> None:
        name, timeout_s = self.wiring.about.name, self.wiring.job.radio.timeout_s
        if self._live and time.monotonic() - self._live[0].last_arrival > timeout_s:
            raise SourceLost(f"{name} has sent nothing for {timeout_s:g} s: check the radio")
        if self._live and tunable and self._live[1].dead_s > timeout_s:
            raise SourceLost(f"{name} has sent the same samples for {timeout_s:g} s: check the radio")

    def _tick(self, state: Literal["running", "reconnecting"]) -> None:
        self._on_tick()
        if time.monotonic() >= self._next_status:
            self._next_status = max(self._next_status + STATUS_EVERY_S, time.monotonic())
            if self._live and state == "reconnecting":
                self._live[0].account_from(self._began)
                self._live[0].account_for_silence()
            for problem in self._live[1].problems() if self._live else ():
                if state == "running":
                    self.problems.report(problem)
            self._status(state)

    def _status(self, state: Literal["running", "reconnecting", "finished"]) -> None:
        self.wiring.monitor.write([self.wiring.feed.status(state, self.problems.current())])

    @contextlib.contextmanager
    def _signals(self) -> Iterator[None]:
        """The first Ctrl-C or SIGTERM stops in good order, and a second at once."""

        def stop(number: int, frame: object) -> None:
            self._signalled, self.succeeded_by_another = True, False
            self.stopping.set()
            signal.signal(number, signal.SIG_DFL)

        numbers = [signal.SIGINT, signal.SIGTERM]
        if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:  # its terminal has closed
            numbers.append(signal.SIGHUP)
        numbers *= threading.current_thread() is threading.main_thread()
        before = [signal.signal(number, stop) for number in numbers]
        try:
            yield
        finally:
            for number, handler in zip(numbers, before, strict=True):
                signal.signal(number, handler)
