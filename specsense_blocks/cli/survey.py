"""`survey` and `report`."""

import contextlib
import os
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
from rich.console import Console

from specsense_blocks.cli import display
from specsense_blocks.cli.flags import take
from specsense_blocks.errors import CutShort, InputError
from specsense_blocks.report.options import ReportOptions
from specsense_blocks.units import format_duration

if TYPE_CHECKING:
    from specsense_blocks.config import SensorConfig
    from specsense_blocks.report.study import Study
    from specsense_blocks.survey.run import Progress

_LOG_S = 10.0  # between lines of progress, where there is no terminal


def run_report(histories: Sequence[Path], page: Path, flags: dict[str, Any], quiet: bool = False) -> None:
    from specsense_blocks.report.writing import write_report

    options = take(ReportOptions, flags)
    studies, exchange_files = write_report(histories, page, options)
    lines = [line for study in studies for line in _summary(study)]
    exported = f", and the tables in {options.export}" if options.export else ""
    lines.append(f"wrote {page} and {page.with_suffix('.csv')}{exported}")
    calibrated = all(study.view.calibrated for study in studies)
    lacking = {"--position": options.position, "--antenna": options.antenna, "--calibration": calibrated}
    if exchange_files and (missing := [name for name, given in lacking.items() if not given]):
        lines.append(f"The SM.1809 files are incomplete without {', '.join(missing)}.")
    if not quiet:
        print(*map(display.printable, lines), sep="\n")


def _summary(study: "Study") -> list[str]:
    from specsense_blocks.report.page import format_hour, format_moment, typical_limit

    view, coverage, band = study.view, study.coverage, [values[-1] for values in study.occupancy]
    start, stop = (format_moment(us / 1e6, zone=view.options.zone) for us in coverage[2:])
    observed = format_duration(study.sensor_observed_s)
    facts = [f"occupancy {display.percent(None if np.isnan(band[0]) else band[0])}"]
    facts += [] if np.isnan(band[3]) else [f"busy hour {format_hour(band[3])}"]
    gaps = "" if view.old_rows else f", with {display.counted(len(coverage.gaps), 'gap')}"
    lines = [f"{view.name}: {start} to {stop} {view.options.zone}; observed for {observed}{gaps}; {'; '.join(facts)}"]
    if view.out_of_reach:
        lines.append("The calibration does not reach these frequencies, so levels are in dBFS.")
    if limits := typical_limit(study):
        watched = float(np.median(study.watched))
        lines.append(display.limit_line(limits, view.unit, watched, "the period", len(view.channels) > 1))
    return lines


def run_survey(flags: dict[str, Any]) -> None:
    from dask.system import CPU_COUNT

    from specsense_blocks.calibration import Calibration
    from specsense_blocks.channels import load_channels
    from specsense_blocks.config import SensorConfig
    from specsense_blocks.outputs.destinations import check_destinations
    from specsense_blocks.recordings.options import ReadOptions
    from specsense_blocks.report.writing import check_report
    from specsense_blocks.survey.finding import find_recordings
    from specsense_blocks.survey.run import Survey
    from specsense_blocks.survey.sensing import Options

    page, quiet, console = flags["output"], flags["quiet"], display.console(stderr=True)
    check_destinations([(page, None)])
    history = flags["history"] or page.with_suffix(".sqlite")
    config, read = _anchored(take(SensorConfig, flags)), take(ReadOptions, flags)
    # These would fail for every file alike.
    if config.channels:
        load_channels(config.channels)
    if config.calibration:
        Calibration(config.calibration, read.gain_db)
    found = find_recordings(flags["paths"])
    inputs = [Path(name) for name in config.files if Path(name).is_file()]
    paths = sorted(set(found.recordings) - {path.resolve() for path in (*inputs, history)})
    if not paths:
        raise InputError(f"there are no recordings in {' '.join(flags['paths'])}: name the files, or check the path")
    if read.start_time and len(paths) > 1:
        raise InputError("--start-time would put every recording at the same time: give it with one file")
    check_destinations([(history, None), (page, None), (page.with_suffix(".csv"), None)], [*inputs, *paths])
    check_report([history, *inputs], page, take(ReportOptions, flags))

    def skipped(path: object, problem: str) -> None:
        named = problem if problem.startswith(str(path)) else f"{path}: {problem}"
        console.print(display.printable(f"specsense: skipped {named}"), soft_wrap=True)

    for error in found.unreadable:
        skipped(error.filename, error.strerror or "it cannot be listed")
    display.announce_compiling(console)
    for number in (signal.SIGINT, signal.SIGTERM):  # a shell makes its background jobs ignore the first
        signal.signal(number, signal.default_int_handler)
    with _progress(console, quiet) as on_progress:
        survey = Survey(Options(config, read), on_progress, skipped)
        try:
            survey.run(paths, history, flags["name"], flags["workers"] or CPU_COUNT, flags["cluster"])
        except KeyboardInterrupt:
            raise CutShort(f"stopped; what was done is in {history}, and the same command goes on from there") from None
    done = survey.progress
    if not done.sensed and not done.known:
        raise InputError("no file could be sensed, so there is no report")
    others = [
        path
        for path in found.others
        if path.parent != page.parent.resolve() or not path.stem.startswith((page.stem, history.stem))
    ]
    counts = {"sensed": done.sensed, "already counted": done.known, "skipped": len(done.skipped)}
    facts = [
        f"{display.counted(len(paths), 'recording')}: " + ", ".join(f"{n} {what}" for what, n in counts.items() if n)
    ]
    facts += [f"{done.trimmed} overlap another in time, and that time counts once"] * bool(done.trimmed)
    facts += [f"{display.counted(len(others), 'other file')} ignored, such as {others[0].name}"] if others else []
    if not quiet:
        print(display.printable("; ".join(facts)))
    run_report([history], page, flags, quiet)


def _anchored(config: "SensorConfig") -> "SensorConfig":
    """A cluster's workers have another working folder."""

    def anchor(name: str | None) -> Any:
        return str(path.absolute()) if name and os.path.isfile(path := Path(name).expanduser()) else name  # noqa: PTH113

    files = {key: anchor(getattr(config, key)) for key in ("noise", "channels", "calibration", "kinds")}
    return msgspec.structs.replace(config, detectors=config.detectors and tuple(map(anchor, config.detectors)), **files)


@contextlib.contextmanager
def _progress(console: Console, quiet: bool) -> Iterator[Callable[["Progress"], None]]:
    if console.is_terminal and not quiet:
        import rich.progress

        with rich.progress.Progress(console=console, transient=True, refresh_per_second=5) as bars:
            task = bars.add_task("Starting", total=None)

            def show(progress: "Progress") -> None:
                if not progress.done:
                    bars.reset(task, total=progress.total or None, description=progress.stage)
                bars.update(task, completed=progress.done)

            yield show
        return
    said_at = time.monotonic()

    def log(progress: "Progress") -> None:
        nonlocal said_at
        if not quiet and progress.total and time.monotonic() - said_at > _LOG_S:
            said_at = time.monotonic()
            console.print(f"{progress.stage}: {100 * progress.done // progress.total}%")

    yield log
