"""What to run. The flags of `sense` and `sweep` and the daemon's TOML file all become a `Job`."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from specsense_blocks.config import SensorConfig
from specsense_blocks.emitters.monitor import LEARN_S
from specsense_blocks.errors import InputError, unknown_name
from specsense_blocks.outputs.destinations import ALERTS, DECISIONS, EMITTERS, EVENTS, EXTRACTS, PICTURE, SPECTRUM
from specsense_blocks.outputs.receivers import split_command
from specsense_blocks.runtime.sweep import SweepConfig
from specsense_blocks.settings import Settings, load, read_toml
from specsense_blocks.sources.opening import RADIO_SCHEMES
from specsense_blocks.sources.options import SourceOptions

FORMAT = 1
# Annotations and the history check the files that they find themselves.
FILES = {"decisions": DECISIONS, "events": EVENTS, "annotate": None, "plot": PICTURE, "csv": SPECTRUM, "history": None}
FILES |= {"emitters": EMITTERS, "alerts": ALERTS}


class Outputs(Settings, frozen=True):
    decisions: str | None = None
    events: str | None = None
    emitters: str | None = None
    alerts: str | None = None
    annotate: str | None = None
    plot: str | None = None
    all_events: bool = False  # spurs and ghosts too, in what is meant for people
    csv: str | None = None  # a sweep's spectrum
    force: bool = False  # write to files that are not earlier outputs
    file_quota_bytes: Annotated[int, Meta(ge=10**4)] = 2 * 10**9  # for each file of lines from a live daemon
    publish: str | None = None
    wait_subscribers: Annotated[int, Meta(ge=0, le=10_000)] = 0
    pmt: str | None = None
    web: str | int | None = None  # a port on loopback, or HOST:PORT
    history: str | None = None
    retention_s: Annotated[float, Meta(ge=60, le=3e9)] = 30 * 86400.0
    iq: str | None = None  # a folder
    iq_format: str = "sigmf"
    iq_quota_bytes: Annotated[int, Meta(gt=0)] | None = 10**9

    def __post_init__(self) -> None:
        if self.wait_subscribers and not self.publish:
            raise InputError("--wait-subscribers has nothing to wait on: add --publish")
        if self.iq_format not in EXTRACTS:
            raise unknown_name("format for extracts", self.iq_format, EXTRACTS)


class Alerting(Settings, frozen=True):
    learn_s: Annotated[float, Meta(ge=0, le=1e8)] = LEARN_S
    mqtt: str | None = None
    webhook: str | None = None
    command: str | None = None


class Job(Settings, frozen=True):
    source: str
    format: int = FORMAT  # of this configuration
    name: str | None = None
    radio: SourceOptions = SourceOptions()
    sensor: SensorConfig = SensorConfig()
    sweep: SweepConfig | None = None
    outputs: Outputs = Outputs()
    alerts: Alerting = Alerting()

    def __post_init__(self) -> None:
        if self.format != FORMAT:
            raise InputError(f"configuration format {self.format} is newer than this specsense: upgrade it")
        if self.outputs.csv and not self.sweep:
            raise InputError("`csv` holds a sweep's spectrum: add [sweep], or leave it out")
        receivers = self.alerts.mqtt, self.alerts.webhook, self.alerts.command
        if not self.sensor.events and (any(receivers) or self.outputs.alerts or self.outputs.emitters):
            raise InputError("emitters and alerts come from events: leave out `events = false`")


def read_job(path: Path) -> Job:
    """Paths in the file count from its own folder, so that a service's working folder does not matter."""
    job, replace = load(Job, read_toml(path), path), msgspec.structs.replace

    def beside(name: str | None) -> Any:
        return name if name in (None, "-") else str(path.parent / Path(name or "").expanduser())

    def if_file(name: str | None, *suffixes: str) -> Any:
        return beside(name) if name and name.lower().endswith(suffixes) else name

    detectors = job.sensor.detectors and tuple(if_file(name, ".onnx") for name in job.sensor.detectors)
    channels = if_file(job.sensor.channels, ".csv", ".tsv", ".txt", ".toml")
    scene, comma, overrides = job.source.removeprefix("sim:").partition(",")
    source = f"sim:{if_file(scene, '.toml')}{comma}{overrides}" if job.source.startswith("sim:") else beside(job.source)
    command = job.alerts.command and split_command(job.alerts.command)
    if command and "/" in command[0]:
        command = [str(Path(beside(command[0])).absolute()), *command[1:]]
    files = {key: beside(getattr(job.sensor, key)) for key in ("noise", "calibration")}
    files |= {"channels": channels, "detectors": detectors, "kinds": if_file(job.sensor.kinds, ".onnx")}
    return replace(
        job,
        source=job.source if job.source.startswith(RADIO_SCHEMES) else source,
        sensor=replace(job.sensor, **files),
        alerts=replace(job.alerts, command=shlex.join(command) if command else None),
        outputs=replace(job.outputs, **{key: beside(getattr(job.outputs, key)) for key in (*FILES, "iq")}),
    )
