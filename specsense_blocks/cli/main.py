"""Every command's signature. Each imports its work only when it runs, so that --help is instant."""

import atexit
import gc
import io
import os
import signal
import sys
import threading
from pathlib import Path
from typing import Annotated, Any

import typer

from specsense_blocks.cli import options as o
from specsense_blocks.errors import SpecsenseError

app = typer.Typer(
    help="Spectrum sensing at the false-alarm probability that you ask for.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print("specsense", version("specsense"))
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command()
def demo(
    duration: Annotated[str, typer.Option(metavar="8s", help="How long it runs.")] = "8s",
    snr_db: Annotated[float, typer.Option(help="The signal's SNR.")] = -5.0,
    publish: o.Publish = None,
) -> None:
    """Show five detectors live on a simulated scene.

    They stand beside the truth, and are published on ZMQ.
    """
    from specsense_blocks.cli.demo import run_demo

    run_demo(duration, snr_db, publish)


@app.command()
def sense(
    source: o.Source,
    rate: o.Rate = None,
    freq: o.Freq = None,
    format: o.Format = None,
    pfa: o.Pfa = None,
    interval: o.Interval = None,
    detectors: o.Detectors = None,
    profile: o.Profile = None,
    ofdm: o.Ofdm = None,
    channels: o.Channels = None,
    noise: o.Noise = None,
    noise_db: o.NoiseDb = None,
    noise_uncertainty_db: o.NoiseUncertainty = None,
    hold: o.Hold = None,
    keep_impulses: o.KeepImpulses = False,
    false_events: o.FalseEvents = None,
    kinds: o.Kinds = None,
    ignore: o.Ignore = None,
    calibration: o.Calibration = None,
    device: o.Device = None,
    decisions: o.Decisions = None,
    events: o.Events = None,
    emitters: o.Emitters = None,
    extract: o.Extract = None,
    extract_format: o.ExtractFormat = None,
    annotate: o.Annotate = None,
    plot: o.Plot = None,
    all_events: o.AllEvents = False,
    prove_limit: o.ProveLimit = False,
    publish: o.Publish = None,
    wait_subscribers: o.WaitSubscribers = None,
    pmt: o.Pmt = None,
    name: o.Name = None,
    force: o.Force = False,
    quiet: o.Quiet = False,
    learn: o.Learn = None,
    alerts: o.Alerts = None,
    mqtt: o.Mqtt = None,
    webhook: o.Webhook = None,
    on_alert: o.OnAlert = None,
    gain: o.Gain = None,
    antenna: o.Antenna = None,
    bandwidth: o.Bandwidth = None,
    bias_tee: o.BiasTee = None,
    ppm: o.Ppm = None,
    offset: o.Offset = None,
    invert: o.Invert = False,
    settle: o.Settle = None,
    timeout: o.Timeout = None,
    duration: o.Duration = None,
    realtime: o.Realtime = False,
    loop: o.Loop = False,
    live: o.Live = False,
    start_time: o.StartTime = None,
    input: o.Input = None,
    skip_bytes: o.SkipBytes = None,
    trust_format: o.TrustFormat = False,
) -> None:
    """Say which frequencies are in use, and when."""
    _sense(locals())


@app.command()
def sweep(
    source: o.Source,
    range: Annotated[list[str], typer.Option(metavar="88M:108M", help="The frequencies to cover; it may be repeated.")],
    step: Annotated[
        str | None, typer.Option(metavar="100k", help="Channel width, when there is no --channels.")
    ] = None,
    dwell: Annotated[str | None, typer.Option(metavar="100ms", help="Time on each hop.")] = None,
    count: Annotated[int, typer.Option(help="Sweeps to make; 0 goes on until Ctrl-C.")] = 1,
    rate: o.Rate = None,
    pfa: o.Pfa = None,
    interval: o.Interval = None,
    detectors: o.Detectors = None,
    profile: o.Profile = None,
    channels: o.Channels = None,
    noise: o.Noise = None,
    noise_db: o.NoiseDb = None,
    false_events: o.FalseEvents = None,
    kinds: o.Kinds = None,
    ignore: o.Ignore = None,
    calibration: o.Calibration = None,
    decisions: o.Decisions = None,
    events: o.Events = None,
    emitters: o.Emitters = None,
    extract: o.Extract = None,
    extract_format: o.ExtractFormat = None,
    csv: o.Csv = None,
    plot: o.Plot = None,
    all_events: o.AllEvents = False,
    publish: o.Publish = None,
    wait_subscribers: o.WaitSubscribers = None,
    name: o.Name = None,
    force: o.Force = False,
    quiet: o.Quiet = False,
    learn: o.Learn = None,
    alerts: o.Alerts = None,
    mqtt: o.Mqtt = None,
    webhook: o.Webhook = None,
    on_alert: o.OnAlert = None,
    gain: o.Gain = None,
    antenna: o.Antenna = None,
    bandwidth: o.Bandwidth = None,
    bias_tee: o.BiasTee = None,
    ppm: o.Ppm = None,
    offset: o.Offset = None,
    invert: o.Invert = False,
    settle: o.Settle = None,
    timeout: o.Timeout = None,
) -> None:
    """Hop a radio over a range wider than its rate."""
    _sense(locals())


def _sense(flags: dict[str, Any]) -> None:
    from specsense_blocks.cli.sense import run_sense

    run_sense(dict(flags))


@app.command()
def survey(
    paths: Annotated[
        list[str], typer.Argument(metavar="PATH...", help="Recordings, folders, or patterns like 'a/**/*.cu8'.")
    ],
    history: Annotated[
        Path | None, typer.Option(metavar="FILE", help="It is made, or added to. [default: beside the report]")
    ] = None,
    output: o.Page = Path("report.html"),
    name: Annotated[
        str, typer.Option("--name", metavar="NAME", help="The sensor's. Give each receiver its own.")
    ] = "Recordings",
    workers: Annotated[
        int | None, typer.Option(min=1, max=1024, metavar="N", help="Processes. [default: one a core]")
    ] = None,
    cluster: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler whose workers see the same paths.")
    ] = None,
    rate: o.Rate = None,
    freq: o.Freq = None,
    format: o.Format = None,
    pfa: o.Pfa = None,
    interval: o.Interval = None,
    detectors: o.Detectors = None,
    profile: o.Profile = None,
    ofdm: o.Ofdm = None,
    channels: o.Channels = None,
    noise: o.Noise = None,
    noise_db: o.NoiseDb = None,
    noise_uncertainty_db: o.NoiseUncertainty = None,
    hold: o.Hold = None,
    keep_impulses: o.KeepImpulses = False,
    false_events: o.FalseEvents = None,
    kinds: o.Kinds = None,
    ignore: o.Ignore = None,
    calibration: o.Calibration = None,
    gain: o.RecordedGain = None,
    device: o.Device = None,
    ppm: o.Ppm = None,
    offset: o.Offset = None,
    invert: o.Invert = False,
    start_time: o.StartTime = None,
    input: o.Input = None,
    skip_bytes: o.SkipBytes = None,
    trust_format: o.TrustFormat = False,
    export: o.Export = None,
    timezone: o.Timezone = None,
    title: o.Title = None,
    location: o.Location = None,
    position: o.Position = None,
    antenna: o.AntennaType = None,
    force: o.Force = False,
    quiet: o.Quiet = False,
) -> None:
    """Turn a folder of recordings into an occupancy report.

    Run it again to add what is new, or to go on after an interruption.
    """
    flags = dict(locals())
    from specsense_blocks.cli.survey import run_survey

    run_survey(flags)


@app.command()
def report(
    histories: Annotated[list[Path], typer.Argument(metavar="HISTORY...", help="From a survey or a daemon.")],
    output: o.Page = Path("report.html"),
    since: Annotated[
        str | None, typer.Option("--from", metavar="2027-01-04T16:30", help="Only from this time or day.")
    ] = None,
    until: Annotated[
        str | None, typer.Option("--to", metavar="2027-01-10", help="Only up to this time, or through this day.")
    ] = None,
    channel: Annotated[list[str] | None, typer.Option(metavar="1,2", help="Only the channels of these names.")] = None,
    range: Annotated[
        list[str] | None, typer.Option(metavar="433M:434M", help="Only the channels that touch this.")
    ] = None,
    sensor: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only these sensors.")] = None,
    export: o.Export = None,
    timezone: o.Timezone = None,
    title: o.Title = None,
    location: o.Location = None,
    position: o.Position = None,
    antenna: o.AntennaType = None,
    force: o.Force = False,
) -> None:
    """Turn histories into an occupancy report."""
    flags = dict(locals())
    from specsense_blocks.cli.survey import run_report

    run_report(histories, output, flags)


@app.command()
def calibrate(
    source: o.Source,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="It is made, or added to.")] = Path(
        "calibration.toml"
    ),
    tone_dbm: Annotated[
        float | None, typer.Option(metavar="-70", help="The receiver is fed a tone of this power.")
    ] = None,
    noise_dbm_hz: Annotated[float | None, typer.Option(metavar="-150", help="It is fed noise of this density.")] = None,
    enr_db: Annotated[float | None, typer.Option(metavar="15", help="It is fed a noise source of this ENR.")] = None,
    off: Annotated[str | None, typer.Option(metavar="SOURCE", help="The same with the noise source off.")] = None,
    rate: o.Rate = None,
    freq: o.Freq = None,
    format: o.Format = None,
    gain: o.Gain = None,
    antenna: o.Antenna = None,
    bandwidth: o.Bandwidth = None,
    bias_tee: o.BiasTee = None,
    ppm: o.Ppm = None,
    offset: o.Offset = None,
    invert: o.Invert = False,
    input: o.Input = None,
    skip_bytes: o.SkipBytes = None,
    trust_format: o.TrustFormat = False,
    duration: Annotated[str | None, typer.Option(metavar="2s", help="How much to measure. [default: 2s]")] = None,
) -> None:
    """Measure a known tone or noise, so that levels can be in dBm."""
    flags = dict(locals())
    from specsense_blocks.cli.calibrate import run_calibrate

    run_calibrate(flags)


@app.command()
def daemon(
    config: Annotated[Path, typer.Argument(metavar="CONFIG.toml")],
    check: Annotated[bool, typer.Option("--check", help="Only check the configuration.")] = False,
) -> None:
    """Sense unattended. SIGHUP reloads the file."""
    reload = threading.Event()
    if hasattr(signal, "SIGHUP"):  # before the slow imports, during which it would end the process
        signal.signal(signal.SIGHUP, lambda *_: reload.set())
    from specsense_blocks.cli.daemon import run_daemon

    run_daemon(config, check, reload)


@app.command()
def watch(
    endpoints: Annotated[
        list[str] | None, typer.Argument(metavar="ENDPOINT...", help="[default: tcp://127.0.0.1:5555]")
    ] = None,
    json: Annotated[bool, typer.Option("--json", help="Print each record as a line of JSON.")] = False,
    duration: Annotated[str | None, typer.Option(metavar="10s", help="Stop after this long.")] = None,
    until_finished: Annotated[
        bool, typer.Option("--until-finished", help="Stop when every sensor has finished.")
    ] = False,
    only: Annotated[
        str | None, typer.Option(metavar="event,alert", help="Of decision, event, emitter, alert and status.")
    ] = None,
    range: Annotated[
        list[str] | None, typer.Option(metavar="433M:434M", help="Only what touches this; it may be repeated.")
    ] = None,
    kind: Annotated[str | None, typer.Option(metavar="fsk,ook", help="Only signals of these kinds.")] = None,
    min_snr_db: Annotated[float | None, typer.Option(metavar="DB", help="Only signals at least this strong.")] = None,
) -> None:
    """Follow one or many sensors."""
    from specsense_blocks.cli.watch import Wanted, run_watch

    run_watch(
        endpoints or ["tcp://127.0.0.1:5555"], json, duration, until_finished, Wanted(only, range, kind, min_snr_db)
    )


@app.command()
def emitters(
    history: Annotated[Path, typer.Argument(help="The daemon's SQLite file.")],
    json: Annotated[bool, typer.Option("--json", help="Print each as a line of JSON.")] = False,
) -> None:
    """List the emitters that a daemon knows."""
    from specsense_blocks.cli.emitters import run_emitters

    run_emitters(history, json)


@app.command()
def name(
    history: Annotated[Path, typer.Argument(help="The daemon's SQLite file.")],
    emitter: Annotated[int, typer.Argument(help="Its number.")],
    name: Annotated[str, typer.Argument(help='"" takes its name away.')],
) -> None:
    """Name an emitter, which then raises no alerts. The daemon may be running."""
    from specsense_blocks.cli.emitters import run_name

    run_name(history, emitter, name)


@app.command()
def simulate(
    scene: Annotated[str, typer.Argument(help="A name or a TOML file, with overrides: ofdm,snr_db=-5,duration=2s.")],
    output: Annotated[Path, typer.Argument(help="Where the .sigmf-meta and .sigmf-data go.")],
    format: o.Format = None,
    force: Annotated[bool, typer.Option("--force", help="Replace a recording of that name.")] = False,
) -> None:
    """Write a scene as SigMF, with its truth as annotations."""
    from specsense_blocks.cli.simulate import run_simulate

    run_simulate(scene, output, format or "cf32", force)


@app.command()
def train(
    sources: Annotated[
        list[str],
        typer.Argument(
            metavar="RECIPE | RECORDING...",
            help="A recipe's name or TOML file, `shipped`, or your own recordings."
            " `kinds` and then labelled SigMF files teach it to name your own signals.",
        ),
    ],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The .onnx file, or a folder. [default: NAME.onnx]")
    ] = None,
    noise: Annotated[
        str | None, typer.Option(metavar="FILE", help="Your own noise to mix in. [default: the recordings' gaps]")
    ] = None,
    snr_db: Annotated[str | None, typer.Option(metavar="-15,10", help="The range of SNRs to train at.")] = None,
    until: Annotated[
        float | None, typer.Option(metavar="0.5", help="Use only this first share of each recording.")
    ] = None,
    rate: o.Rate = None,
    format: o.Format = None,
    examples: Annotated[int | None, typer.Option(help="How many examples to train on.")] = None,
    seed: Annotated[int | None, typer.Option(help="In place of the recipe's.")] = None,
    force: o.Force = False,
) -> None:
    """Train, export and calibrate a neural detector. Run it again to resume."""
    from specsense_blocks.cli.research import run_train, run_train_kinds

    own = {"noise": noise, "snr_db": snr_db and snr_db.split(","), "until": until, "rate": rate, "format": format}
    if sources[0] == "kinds":
        run_train_kinds(sources[1:], output, own, examples, seed, force)
    else:
        run_train(sources, output, own, examples, seed, force)


@app.command()
def evaluate(
    subjects: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="EXPERIMENT... | SOURCE",
            help="Experiments, `all`, or sim:SCENE or annotated SigMF. None lists them.",
        ),
    ] = None,
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for CSV files and plots.")] = Path(
        "runs/results"
    ),
    quick: Annotated[bool, typer.Option("--quick", help="An experiment's small size.")] = False,
    detectors: o.Detectors = None,
    profile: o.Profile = None,
    ofdm: o.Ofdm = None,
    pfa: o.Pfa = None,
    interval: o.Interval = None,
    noise: o.Noise = None,
    noise_db: o.NoiseDb = None,
    force: o.Force = False,
) -> None:
    """Measure detectors.

    Run the papers' experiments, or draw ROC and miss rates on your own source.
    """
    from specsense_blocks.cli.research import run_evaluate

    sensor = {
        "detectors": detectors,
        "profile": profile,
        "ofdm": ofdm,
        "pfa": pfa,
        "interval": interval,
        "noise": noise,
        "noise_db": noise_db,
    }
    run_evaluate(subjects or [], output, quick, sensor, force)


@app.command()
def models(
    name: Annotated[str | None, typer.Argument(help="A shipped model or an .onnx file: print its card.")] = None,
) -> None:
    """List the shipped models."""
    from specsense_blocks.cli.models import run_models

    run_models(name)


@app.command()
def doctor() -> None:
    """Check the installation.

    That is GNU Radio, drivers, radios, Companion, the models and CUDA.
    """
    from specsense_blocks.cli.doctor import run_doctor

    raise typer.Exit(run_doctor())


@app.command()
def install_blocks() -> None:
    """Put the specsense blocks in GNU Radio Companion's palette."""
    from specsense_blocks.cli.doctor import register_blocks

    register_blocks()


@app.command()
def schema() -> None:
    """Print the JSON Schema of the records."""
    import json

    from specsense_blocks.records import json_schema

    print(json.dumps(json_schema(), indent=2))


def _collect_once() -> None:
    """Python would look through every module's objects several times on its way out."""
    gc.unfreeze()
    gc.collect()
    gc.freeze()


def main() -> None:
    # The sensor brings its own threads, so a BLAS pool need not even start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects and little garbage. Looking through them would take a third of a short run.
    gc.set_threshold(20_000)
    atexit.register(_collect_once)
    sys.stdout, sys.stderr = (file or Path(os.devnull).open("w") for file in (sys.stdout, sys.stderr))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        sys.exit(app(prog_name="specsense", standalone_mode=False))
    except typer.TyperException as error:
        message, status = error.format_message(), error.exit_code
        if "Usage:" in message:  # no arguments at all
            print(message)
            sys.exit(0)
        message += " Try --help."
    except SpecsenseError as error:
        message, status = str(error), error.exit_status
    except (KeyboardInterrupt, typer.Abort):
        sys.exit(130)
    except MemoryError:
        message, status = "out of memory: use fewer channels or detectors", 1
    except OSError as error:
        message, status = f"{error.filename or 'the system'}: {error.strerror or error}", 1
    print("specsense:", " ".join(message.split()), file=sys.stderr)
    sys.exit(status)
