"""`daemon`."""

import sys
import threading
from pathlib import Path

import msgspec

from specsense_blocks.cli.display import printable, unblocking
from specsense_blocks.cli.lines import AlertLines
from specsense_blocks.cli.sense import describe, ending
from specsense_blocks.errors import InputError
from specsense_blocks.jobs.job import Job, read_job
from specsense_blocks.jobs.run import Run
from specsense_blocks.jobs.wiring import Wiring
from specsense_blocks.outputs.lines import Pipe
from specsense_blocks.recordings.opening import is_pipe


def run_daemon(path: Path, check: bool, reload: threading.Event) -> None:
    job = read_job(path)
    if check:
        print(*map(printable, describe(Wiring(job, also_read=path))), f"{path} is in order", sep="\n")
        return
    with unblocking(sys.stderr) as log:
        _Daemon(path, job, reload, log).serve()


class _Daemon:
    """One run after another, for as long as the configuration is reloaded."""

    def __init__(self, path: Path, job: Job, reload: threading.Event, log: Pipe) -> None:
        self._path, self._reload, self._pipe = path, reload, log
        self._job = self._next = self._proven = job  # the last is the one to go back to
        self._last: Run | None = None

    def serve(self) -> None:
        while True:
            self._job, run = self._next, None
            try:
                wiring = Wiring(self._job, "welcome", self._path)
                wiring.memory = self._last.wiring.memory if self._last else wiring.memory
                run = Run(wiring, True, [AlertLines(self._log)], log=self._log, say=self._log)
                self._run(run)
                if not run.succeeded_by_another:
                    return
            except InputError as error:
                # Some things show only once the old run has let go of the radio, the ports and the history.
                if self._job is self._proven or (run and run.wiring.feed.observed_until):
                    raise
                self._log(f"not reloaded: {error}")
                self._next = self._proven

    def _run(self, run: Run) -> None:
        for line in describe(run.wiring):
            self._log(line)
        with ending(run, self._pipe):
            run.run(lambda: self._reload_if_asked(run), self._last)
        self._last = run
        if run.wiring.feed.observed_until:
            self._proven = self._job

    def _reload_if_asked(self, run: Run) -> None:
        if not self._reload.is_set():
            return
        self._reload.clear()
        try:
            wanted = read_job(self._path)
            if not run.wiring.about.live or any(is_pipe(Path(job.source)) for job in (self._job, wanted)):
                raise InputError("a replay or a pipe cannot be started again: restart the daemon")
            checked = Wiring(wanted, also_read=self._path)
            if checked.stream:
                checked.stream.close()
            if run.connected and self._only_retunes(wanted, checked, run.wiring):
                run.wiring.sensor.plan_at(checked.about.freq_hz)
                run.tune(checked.about.freq_hz or 0)
                self._job = self._next = wanted
                self._log(f"tuned to {checked.about.freq_hz:.0f} Hz")
            else:
                self._next = wanted
                self._log(f"reloading {self._path}")
                run.make_way()
        except InputError as error:
            self._log(f"not reloaded: {error}")

    def _only_retunes(self, wanted: Job, checked: Wiring, running: Wiring) -> bool:
        """Then the run can go on, with its count of samples and what it has learnt."""
        replace, old_hz = msgspec.structs.replace, self._job.sensor.freq_hz
        same = replace(wanted, sensor=replace(wanted.sensor, freq_hz=old_hz)) == self._job
        tunable = not (running.stream or running.hops or wanted.source.startswith("zmq:"))
        return same and tunable and wanted.sensor.freq_hz != old_hz and checked.channels == running.channels

    def _log(self, message: str) -> None:
        self._pipe.say(printable(message))
