"""Builds a job's source, sensor and outputs. Nothing is written until everything has been checked."""

import contextlib
import dataclasses
import functools
import socket
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import msgspec

from specsense_blocks.arrays import Floats
from specsense_blocks.channels import Channel, load_channels
from specsense_blocks.emitters.monitor import Memory, Monitor, Store
from specsense_blocks.errors import InputError
from specsense_blocks.jobs.job import FILES, Job
from specsense_blocks.jobs.sourcing import Connector, Source
from specsense_blocks.outputs.annotations import Annotator
from specsense_blocks.outputs.courier import Courier
from specsense_blocks.outputs.destinations import check_destinations, is_stream
from specsense_blocks.outputs.emitter_list import EmitterList
from specsense_blocks.outputs.fanout import Fanout
from specsense_blocks.outputs.lines import JsonLines, Policy, older
from specsense_blocks.outputs.power_csv import PowerCsv
from specsense_blocks.outputs.publisher import Publisher
from specsense_blocks.outputs.receivers import Command, Mqtt, Receiver, Webhook
from specsense_blocks.records import Alert, Decision, Event
from specsense_blocks.runtime.api import Sensor
from specsense_blocks.runtime.ends import Output, Timed
from specsense_blocks.runtime.feed import Feed
from specsense_blocks.runtime.replay import check_length, sensor_for
from specsense_blocks.runtime.stitch import Stitcher
from specsense_blocks.runtime.sweep import Hop, Sweeper, plan_hops, read_ranges
from specsense_blocks.sources.opening import RADIO_SCHEMES, open_stream
from specsense_blocks.sources.options import DEFAULT_SETTLE_S
from specsense_blocks.sources.radio import DEFAULT_GAIN_DB, DEFAULT_RATE_HZ, Radio
from specsense_blocks.stream import SourceInfo, Stream
from specsense_blocks.units import format_hz, parse_ranges

if TYPE_CHECKING:
    from specsense_blocks.outputs.extract_files import ExtractFolder


class Wiring:
    """Constructing one checks a job. `connect` then opens its outputs.

    A `radio` that is "needed" or "welcome" is opened at once and asked what it can do. `also_read` is one more input.
    """

    def __init__(
        self, job: Job, radio: Literal["needed", "welcome", "untouched"] = "untouched", also_read: Path | None = None
    ) -> None:
        self.job, self.name, config = job, job.name or socket.gethostname(), job.sensor
        self.channels = load_channels(config.channels) if config.channels else None
        self.hops: list[Hop] = []
        self.stream: Stream | None = None
        self._connector: Connector | None = None
        if job.sweep and (not job.source.startswith(("sim:", *RADIO_SCHEMES)) or job.source.startswith("zmq:")):
            raise InputError(f"{job.source} cannot be tuned: sweep soapy:, uhd:, rtl_tcp:// or sim:broadcast")
        if job.source.startswith(RADIO_SCHEMES):
            freq_hz = read_ranges(job.sweep)[0][0] if job.sweep else config.freq_hz
            self._connector = Connector(job.source, config, job.radio, freq_hz)
            if radio != "untouched":
                self._connector.ask_radio(patient=radio == "welcome")
            self.about = self._connector.about
        else:
            if job.sweep:
                rate_hz = config.rate_hz or DEFAULT_RATE_HZ
                first_hz = plan_hops(job.sweep, rate_hz * job.radio.correction.scale, self.channels)[0].freq_hz
                config = msgspec.structs.replace(config, rate_hz=rate_hz, freq_hz=first_hz)
            self.stream = open_stream(job.source, config, job.radio, tunable=bool(job.sweep))
            self.about = self.stream.about
        oldest_go_first = job.outputs.iq and job.outputs.iq_quota_bytes
        if self.about.time_ns is None and (job.outputs.history or oldest_go_first or job.outputs.web is not None):
            self.about.time_ns = time.time_ns()
            self.about.notes.append("the start time is taken to be now")
        by_default = job.radio.gain_db is None and self._connector and not job.source.startswith("zmq:")
        self.gain_db = DEFAULT_GAIN_DB if by_default else job.radio.gain_db
        self.sensor = self._sensor()
        plan, ignored = self.sensor.plan, parse_ranges(config.ignore)
        if not job.sweep and any(b < plan.lower_hz or a > plan.lower_hz + plan.rate_hz for a, b in ignored):
            self.about.notes.append("an ignored range lies outside the band")
        if calibration := self.sensor.calibration:
            channels = [channel for hop in self.hops for channel in hop.channels] or plan.channels
            if any(calibration.offset_db((c.lower_hz + c.upper_hz) / 2) is None for c in channels):
                self.about.notes.append(f"levels are in dBm only from {calibration.reach}")
        if not job.sweep:
            check_length(self.about, self.sensor)
        self._check_files(also_read)
        places = (Mqtt, job.alerts.mqtt), (Webhook, job.alerts.webhook), (Command, job.alerts.command)
        self._receivers: list[Receiver] = [kind(text) for kind, text in places if text]
        self.memory = Memory()  # of emitters; a history's replaces it
        self._store: Store | None = None
        self.extracts: ExtractFolder | None = None
        self.publisher: Publisher | None = None
        self.sweeper: Sweeper | None = None
        self.web_address: str | None = None
        self._stitcher: Stitcher | None = None
        self._csv: PowerCsv | None = None

    def open_source(self) -> tuple[Source, Radio | None]:
        """A radio is connected afresh at each call."""
        if self._connector:
            return self._connector.open()
        assert self.stream
        return self.stream, None

    def fits(self, about: SourceInfo) -> bool:
        """Whether a radio that has just been connected is what the sensor was planned for."""
        same_rate = abs((about.rate_hz or 1) / (self.about.rate_hz or 1) - 1) < 1e-5
        return same_rate and about.bandwidth_hz == self.about.bandwidth_hz

    def connect(self, policy: Policy, extra: Sequence[Output]) -> Timed:
        """An unattended run adds to its files. If it is live too, it outlives an output that fails."""
        self.outputs = Fanout(policy.problems if policy.append and policy.live else None)
        with contextlib.ExitStack() as undoing:
            undoing.callback(self.outputs.close)
            undoing.callback(self.outputs.abandon)
            try:
                self._open_outputs(policy)
            except OSError as error:
                raise InputError(f"cannot write {error.filename}: {error.strerror}; choose another place") from None
            undoing.pop_all()
        for output in extra:
            self.outputs.add("the terminal", output)
        options = self.job.radio
        settle_s = (
            DEFAULT_SETTLE_S * bool(self.about.live or self.job.sweep) if options.settle_s is None else options.settle_s
        )
        plan, hops = self.sensor.plan, max(len(self.hops), 1)
        self.monitor = Monitor(self.outputs, plan, self.job.alerts.learn_s, policy.live, hops, self.memory, self._store)
        if self.job.sweep:
            self._stitcher = Stitcher(self.monitor, self.hops, plan.rate_hz)
        self.feed = Feed(self.sensor, self._stitcher or self.monitor, settle_s, options.duration_s)
        if self.job.sweep:
            self.sweeper = Sweeper(self.feed, self.hops, self.job.sweep, self._end_hop)
        return self.sweeper or self.feed

    def finish(self) -> None:
        """After the consumer has been closed."""
        if self._stitcher:
            self._stitcher.finish()
        self.memory = self.monitor.finish()

    def _sensor(self) -> Sensor:
        job, about, config = self.job, self.about, self.job.sensor
        keywords: dict[str, Any] = {"channels_at": functools.partial(_passed, self.channels, about.bandwidth_hz)}
        if job.sweep:
            self.hops = plan_hops(job.sweep, about.rate_hz or 1, self.channels, about.bandwidth_hz)
            about.freq_hz = self.hops[0].freq_hz
            config = msgspec.structs.replace(config, interval_s=config.interval_s or job.sweep.dwell_s)
            keywords = {"channels_at": {hop.freq_hz: hop.channels for hop in self.hops}.get, "look_ahead": False}
            # A sweep holds each hop's decisions until it has that hop's floor, as a replay does.
            about = dataclasses.replace(about, live=False)
        return sensor_for(about, config, job.radio, gain_db=self.gain_db, **keywords)

    def _end_hop(self, number: int, spectrum: Floats) -> None:
        assert self._stitcher
        self._stitcher.end_hop(number)
        if csv := self._csv:
            self.outputs.call(self.job.outputs.csv, lambda: csv.write_hop(number, self.hops[number], spectrum))

    def _check_files(self, also_read: Path | None) -> None:
        config, wanted = self.job.sensor, self.job.outputs
        scene = self.job.source.removeprefix("sim:").partition(",")[0] if self.job.source.startswith("sim:") else None
        named = [Path(name).expanduser() for name in (*config.files, scene, also_read) if name]
        files = [(name, kind) for key, kind in FILES.items() if (name := getattr(wanted, key))]
        if also_read and self.about.live:  # a daemon, whose full files move aside
            lines = (wanted.decisions, wanted.events, wanted.alerts, wanted.csv)
            files += [(older(Path(n).resolve()), kind) for n, kind in files if n in lines and not is_stream(n)]
        # Annotating a recording's own metadata keeps all that is in it.
        own = self.stream and self.stream.layout and self.stream.layout.meta_path
        if own and wanted.annotate and Path(wanted.annotate).expanduser().resolve() == own.resolve():
            files.remove((wanted.annotate, None))
        check_destinations(files, self.about.paths + [path for path in named if path.is_file()], wanted.force)

    def _open_outputs(self, policy: Policy) -> None:
        """Those that can still be refused come first, so that a refusal makes no file."""
        wanted, add, plan = self.job.outputs, self.outputs.add, self.sensor.plan
        later: list[tuple[str, Output]] = []
        if wanted.annotate:
            later.append((wanted.annotate, Annotator(wanted.annotate, self.stream, wanted.all_events, wanted.force)))
        if wanted.plot:
            from specsense_blocks.outputs.plot import Plot

            later.append((wanted.plot, Plot(wanted.plot, Path(self.about.name).name, plan.rate_hz, wanted.all_events)))
        if wanted.publish:
            self.publisher = Publisher(wanted.publish, self.name, not policy.live, policy.stopping, policy.problems)
            add(wanted.publish, self.publisher)
        if wanted.pmt:
            add(wanted.pmt, _pmt_publisher(wanted.pmt))
        if wanted.web is not None:
            from specsense_blocks.web.server import WebPage

            page = WebPage(wanted.web, self.name, plan.rate_hz, Path(wanted.history) if wanted.history else None)
            self.web_address = page.address
            add(page.address, page)
        if wanted.history:
            from specsense_blocks.history.method import Method
            from specsense_blocks.history.writer import History

            method = Method.of(self.sensor, self.gain_db, self.job.sweep.dwell_s if self.job.sweep else None)
            add(wanted.history, history := History(Path(wanted.history), self.name, method, wanted.retention_s, policy))
            self.memory, self._store = history.emitters.memory, history.emitters
        if wanted.iq:
            from specsense_blocks.outputs.extract_files import ExtractFolder
            from specsense_blocks.outputs.extraction import Extractor

            path = Path(wanted.iq).expanduser()
            self.extracts = folder = ExtractFolder(path, wanted.iq_format, wanted.iq_quota_bytes, policy.problems)
            add(wanted.iq, Extractor(folder.open, folder.least_rate_hz, policy.live, policy.problems))
        for receiver in self._receivers:
            add(receiver.label, Courier(receiver, self.name, policy))
        if wanted.emitters:
            add(wanted.emitters, EmitterList(wanted.emitters, policy, [each.record() for each in self.memory.profiles]))
        for name, kind in ((wanted.decisions, Decision), (wanted.events, Event), (wanted.alerts, Alert)):
            if name:
                add(name, JsonLines(name, kind, policy))
        if wanted.csv and self.job.sweep:
            self._csv = PowerCsv(wanted.csv, plan.rate_hz, round(self.job.sweep.dwell_s * plan.rate_hz), policy)
            add(wanted.csv, self._csv)
        for name, output in later:
            add(name, output)


def _passed(channels: list[Channel] | None, bandwidth_hz: float | None, freq_hz: float | None) -> list[Channel] | None:
    """A channel that the radio's filter shuts out would always seem idle."""
    if channels is None or bandwidth_hz is None:
        return channels
    if inside := [c for c in channels if abs(c.lower_hz + c.upper_hz - 2 * (freq_hz or 0)) <= bandwidth_hz]:
        return inside
    raise InputError(f"no channel lies within the radio's filter of {format_hz(bandwidth_hz)}: check --freq")


def _pmt_publisher(endpoint: str) -> Output:
    try:
        from specsense_blocks.gr.messages import PmtPublisher
    except ImportError as error:
        raise InputError(f"the PMT endpoint needs GNU Radio ({error}): run `specsense doctor`") from None
    return PmtPublisher(endpoint)
