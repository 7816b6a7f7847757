"""`sense` and `sweep`."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any

from rich.console import Console
from rich.text import Text

from specsense_blocks.cli import display
from specsense_blocks.cli.flags import as_keys, load_flags
from specsense_blocks.cli.lines import AlertLines, EventLines
from specsense_blocks.cli.proving import FirstSamples, describe_proof
from specsense_blocks.config import SensorConfig
from specsense_blocks.detectors import cuda
from specsense_blocks.detectors.network import CPU, cuda_failure
from specsense_blocks.errors import CutShort, InputError, SpecsenseError
from specsense_blocks.jobs.job import FILES, Alerting, Job, Outputs
from specsense_blocks.jobs.run import Run
from specsense_blocks.jobs.wiring import Wiring
from specsense_blocks.outputs.lines import Pipe
from specsense_blocks.outputs.tally import Tally
from specsense_blocks.records import Limit
from specsense_blocks.runtime.sweep import SweepConfig
from specsense_blocks.settings import keys_of
from specsense_blocks.sources.options import SourceOptions
from specsense_blocks.totals import Totals
from specsense_blocks.units import format_hz, format_seconds

_MAX_ROWS = 200
_SCREEN = 40  # emitters; or emitters and events together
_ADVICE = {
    "clipping": "the receiver clipped; lower its gain",
    "not_finite": "samples were NaN or infinite",
    "dead": "the samples stood still, or one buffer came again and again",
    "dropped": "samples were lost",
    "floor_rebased": "the noise floor rose and was taken as the new floor",
}


def job_from_flags(flags: dict[str, Any]) -> Job:
    """Each flag goes to the table that has a key of its name."""
    flags = as_keys(flags)
    for key in ("all_events", "force"):
        if not flags.get(key):
            flags.pop(key, None)
    if "iq" in flags:
        flags["iq_quota"] = None  # only a daemon deletes what it has saved
    elif "iq_format" in flags:
        raise InputError("--extract-format has nothing to write: add --extract DIR")
    table: dict[str, Any] = {key: flags.pop(key, None) for key in ("source", "name")}
    for name, kind in (
        ("outputs", Outputs),
        ("radio", SourceOptions),
        ("sweep", SweepConfig),
        ("sensor", SensorConfig),
        ("alerts", Alerting),
    ):
        table[name] = {key: flags.pop(key) for key in keys_of(kind) if key in flags} or None
    wanted = (table["outputs"] or {}).keys() - {"force"}
    table["sensor"]["events"] = wanted != {"decisions"} or bool(table["alerts"])  # only if someone will see them
    return load_flags(Job, {key: value for key, value in table.items() if value is not None})


def run_sense(flags: dict[str, Any]) -> None:
    quiet, proving = flags.pop("quiet"), flags.pop("prove_limit", False)
    job = job_from_flags(flags)
    display.announce_compiling(notes := display.console(stderr=True))
    wiring = Wiring(job, radio="needed")
    for_people = not (job.outputs.decisions or job.outputs.events or job.outputs.publish or _to_stdout(job))
    report, tally = display.console() if for_people else notes, Tally(all_events=job.outputs.all_events)
    streaming = for_people and wiring.about.live and not job.sweep
    with display.unblocking(sys.stderr) as errors, display.unblocking(sys.stdout) as printed:
        say = (lambda _: None) if quiet else (printed if for_people else errors).say
        lines = [*([EventLines(say, job.outputs.all_events)] if streaming else []), AlertLines(say)]
        first = FirstSamples(wiring.sensor.plan.timing.startup)
        extra = ([] if quiet else [tally, *lines]) + [first] * proving
        run = Run(wiring, False, extra, lambda text: errors.say(f"specsense: {text}"), say)
        for line in [] if quiet else describe(wiring):
            report.print(display.printable(line), soft_wrap=True)
        with ending(run, errors), _progress(wiring, notes, quiet or streaming) as on_tick:
            run.run(on_tick)
    if not tally.decision_count and not quiet and not run.stopping.is_set() and not wiring.about.live:
        raise InputError(
            f"{wiring.about.name} ended before one whole interval: shorten --interval, or send more samples"
        )
    if not quiet:
        _summarise(wiring, tally, report, for_people, streaming)
    if proving:
        with notes.status("Planting bursts"):
            proof = describe_proof(wiring, first)
        report.print(*map(display.printable, proof), sep="\n", soft_wrap=True)


def _to_stdout(job: Job) -> bool:
    return any(getattr(job.outputs, key) == "-" for key in FILES)


@contextlib.contextmanager
def ending(run: Run, errors: Pipe) -> Iterator[None]:
    """Says if a run was cut short. A thread that is stuck in a driver would keep the interpreter from exiting."""
    status = 0
    try:
        yield
    except SpecsenseError as error:
        if not run.stuck:
            raise
        errors.say(f"specsense: {error}")
        status = 1
    if run.stuck:
        errors.close()
        os._exit(status or run.succeeded_by_another)
    if run.cut_short:
        feed, about = run.wiring.feed, run.wiring.about
        raise CutShort(
            f"stopped after {100 * feed.received // (about.sample_count or 1)}% of {about.name}: new files of records"
            " hold only that part, and earlier outputs were left as they were"
        )


def describe(wiring: Wiring) -> list[str]:
    """What was assumed."""
    about, sensor, plan = wiring.about, wiring.sensor, wiring.sensor.plan
    config, facts = sensor.config, [format_hz(plan.rate_hz, "S/s")]
    if wiring.hops:
        facts.append(
            f"{len(wiring.hops)} hops from {format_hz(wiring.hops[0].lower_hz, digits=6)}"
            f" to {format_hz(wiring.hops[-1].upper_hz, digits=6)}"
        )
    else:
        facts.append("frequencies are offsets" if about.freq_hz is None else f"at {format_hz(about.freq_hz)}")
        facts += [format_seconds(about.sample_count / plan.rate_hz)] if about.sample_count else []
    noise = f"the noise of {config.noise}" if config.noise else "a tracked floor"
    channels = sum(len(hop.channels) for hop in wiring.hops) or len(plan.channels)
    return [
        f"{about.name}: {', '.join(facts)}" + (f" ({'; '.join(about.notes)})" if about.notes else ""),
        f"Sensing {'the whole band' if plan.whole_band else f'{channels} channels'} every"
        f" {format_seconds(plan.interval / plan.rate_hz)} at Pfa {config.pfa:g} with {', '.join(sensor.detectors)},"
        f" against {noise if config.noise_db is None else f'noise of {config.noise_db:g} dBFS'}"
        + (f"; networks on {sensor.provider}" if sensor.provider else ""),
        *([f"The GPU is not used: {failure}"] if (failure := _gpu_failure(wiring)) else []),
        *([f"Publishing on {wiring.publisher.endpoint}"] if wiring.publisher else []),
        *([f"Serving {wiring.web_address}"] if wiring.web_address else []),
    ]


def _gpu_failure(wiring: Wiring) -> str | None:
    """Only if it has been tried, because that takes a second."""
    tried = wiring.sensor.provider == CPU and cuda_failure.cache_info().currsize
    return cuda_failure() if tried and cuda.driver() else None


@contextlib.contextmanager
def _progress(wiring: Wiring, console: Console, hidden: bool) -> Iterator[Callable[[], None]]:
    if hidden or not console.is_terminal or _to_stdout(wiring.job):
        yield lambda: None
        return
    from rich.progress import Progress

    with Progress(console=console, transient=True, refresh_per_second=5) as progress:
        task = progress.add_task("Sensing", total=None if wiring.hops else wiring.about.sample_count)
        yield lambda: progress.update(task, completed=wiring.feed.received)


def _list_signals(wiring: Wiring, tally: Tally, console: Console, events: bool) -> None:
    """The emitters; and each event too, if that fits on a screen or has been asked for."""
    emitters = wiring.monitor.emitters.records()
    busiest = {emitter.id for emitter in sorted(emitters, key=lambda e: -e.events * e.duration_s)[:_SCREEN]}
    if emitters:
        console.print("", display.emitter_table([emitter for emitter in emitters if emitter.id in busiest]))
    if len(emitters) > _SCREEN:
        console.print(f"and {len(emitters) - _SCREEN} that were on the air for less time; --emitters writes them all")
    if events and tally.events and (tally.event_count + len(emitters) <= _SCREEN or wiring.job.outputs.all_events):
        ordered = sorted(tally.events, key=lambda event: event.freq_lower_hz if wiring.hops else event.sample_start)
        rate_hz = wiring.sensor.plan.rate_hz
        rows = (display.event_cells(e, format_seconds(e.sample_start / rate_hz, 5)) for e in ordered[:_MAX_ROWS])
        console.print("", display.table(display.EVENT_HEAD, rows, range(6)))
        if tally.event_count > _MAX_ROWS:
            console.print(f"and {tally.event_count - _MAX_ROWS} more; --events writes them all")
    elif events and tally.events:
        console.print("--all-events lists their events, and --events writes them")


def _channel_cells(totals: Totals, limit: Limit) -> list[str | Text]:
    centre = format_hz((totals.lower_hz + totals.upper_hz) / 2)
    return [
        limit.channel,
        centre,
        display.percent(totals.share),
        display.bar(totals.share),
        *display.limit_cells(limit),
    ]


def _summarise(wiring: Wiring, tally: Tally, console: Console, for_people: bool, streamed: bool) -> None:
    channels, tables = tally.channels, for_people and not streamed
    plan, position = wiring.sensor.plan, max(wiring.sensor.position, 1)
    limits = {key: c.limit(plan.rate_hz, c.observed / position) for key, c in channels.items()}
    if for_people:
        _list_signals(wiring, tally, console, not streamed)
    if tables and len(channels) > 1:
        shown = [item for item in channels.items() if item[1].busy or len(channels) <= 40][:_MAX_ROWS]
        lengths_s = limits[shown[0][0]].lengths_s if shown else ()
        head = ["Channel", "Centre", "Busy", "", *(f"Limit, {format_seconds(length_s)}" for length_s in lengths_s)]
        rows = (_channel_cells(totals, limits[key]) for key, totals in shown)
        console.print("", display.table(head, rows, (1, 2, 4, 5, 6)))
        if len(shown) < len(channels):
            console.print(
                f"and {len(channels) - len(shown)} more channels" + (", never busy" if len(shown) < _MAX_ROWS else "")
            )
    busy, idle, unknown = (sum(getattr(c, state) for c in channels.values()) for state in ("busy", "idle", "unknown"))
    facts = [tally.summary] if wiring.sensor.config.events else []
    facts += (
        [f"{count} extract{'s' * (count != 1)} saved"] if (count := wiring.extracts and wiring.extracts.count) else []
    )
    share = busy / (busy + idle) if busy + idle else None
    facts.append(f"occupancy {display.percent(share)} over {tally.decision_count} decisions")
    facts += (
        [f"{display.percent(unknown / (busy + idle + unknown))} of the time not observed"]
        if unknown and not wiring.hops
        else []
    )
    facts += [f"{wiring.feed.dropped} samples dropped"] if wiring.feed.dropped else []
    facts += (
        [f"OFDM {found.fft_len}/{round(found.cp_len)} heard at start-up"] if (found := wiring.sensor.numerology) else []
    )
    console.print("\n" * tables + "; ".join(facts), soft_wrap=True)
    if stated := sorted(
        (limit for limit in limits.values() if limit.power_dbfs), key=lambda limit: limit.power_dbfs or ()
    ):
        median = stated[len(stated) // 2]
        levels, unit = display.limit_levels(median)
        bursts = list(zip(median.lengths_s, levels, strict=True))
        console.print(
            display.limit_line(bursts, unit, median.watched_share, "the time", len(limits) > 1), soft_wrap=True
        )
    for flag, advice in _ADVICE.items():
        if count := tally.flags[flag]:
            console.print(f"In {count} decision{'s' * (count != 1)}, {advice}.")
