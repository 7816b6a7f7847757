"""What a worker does: it looks at a recording, or senses a part of one. A bad file comes back as one line of text."""

import hashlib
import itertools
import lzma
import tarfile
import zipfile
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple, TypeVar, cast

import msgspec
import numpy as np

from specsense_blocks.arrays import Samples
from specsense_blocks.config import SensorConfig
from specsense_blocks.dsp import fft
from specsense_blocks.dsp.framing import power
from specsense_blocks.errors import InputError, SpecsenseError
from specsense_blocks.frontend.noise import LARGE_RISE
from specsense_blocks.history.ledger import SLACK_US, Ledger, Sheet
from specsense_blocks.history.method import Method
from specsense_blocks.history.transmissions import Key, Transmission
from specsense_blocks.recordings.names import Named
from specsense_blocks.recordings.opening import open_with
from specsense_blocks.recordings.options import ReadOptions
from specsense_blocks.records import Decision, Event, parse_time_ns, timestamps
from specsense_blocks.runtime.api import Sensor
from specsense_blocks.runtime.replay import apply_break, check_length, sensor_for
from specsense_blocks.stream import Break, Stream
from specsense_blocks.survey.finding import stamp_of
from specsense_blocks.survey.parts import Part, Recording

_LEAD = 1 << 19  # samples that are sensed on each side of a part, at least, so that its ends are like any other place
_HASHED = 1 << 14  # samples, at each of three places
_FRAME = 256
_DAMAGED = (OSError, EOFError, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile, zlib.error)  # as reading shows

Item = TypeVar("Item")
Result = TypeVar("Result")


class Options(NamedTuple):
    config: SensorConfig
    read: ReadOptions


class Sensed(NamedTuple):
    sheet: Sheet
    cut: list[tuple[Key, Transmission, bool]]  # by the part's begin, or by its end if marked so
    begin_us: int
    end_us: int


def attempt(task: Callable[[Options, Item], Result], options: Options, item: Item) -> Result | str:
    try:
        return task(options, item)
    except SpecsenseError as error:
        return " ".join(str(error).split())
    except _DAMAGED as error:
        return " ".join(f"it is damaged or unreadable ({error})".split())[:500]


def inspect(options: Options, path: Path) -> Recording:
    stamp = stamp_of(path)
    with _open(options, path) as stream:
        about, plan = stream.about, (sensor := _sensor(options, stream)).plan
        check_length(about, sensor)
        count, seekable = about.sample_count or 0, not (stream.layout and stream.layout.packed)
        tunings = [about.freq_hz or 0, *(at.freq_hz or 0 for at in stream.breaks if at.freq_hz is not ...)]
        jumps = _jumps(stream)
        digest, hashes = hashlib.sha256(), []
        for place in (0, count // 2, count - _HASHED) if seekable else (0,):
            stream.skip_to(max(place, stream.position))
            digest.update(stream.read(_HASHED).tobytes())
            hashes.append(digest.hexdigest()[:20])
    content, dated = f"{hashes[0]}:{hashes[-1]}-{count}", about.time_ns is not None
    # A recorder last writes to its file as it ends.
    written_ns = (stream.layout.data_path if stream.layout else path).stat().st_mtime_ns
    time_ns = written_ns - round(count * 1e9 / plan.rate_hz) if about.time_ns is None else about.time_ns
    if time_ns < 0:
        raise InputError(f"{path} is dated before 1970: give --start-time")
    line, band = (
        f"input {options.read.input or 0}" if dated else content,
        (min(tunings) - plan.rate_hz / 2, max(tunings) + plan.rate_hz / 2),
    )
    return Recording(
        path, stamp, content, line, band, dated, time_ns, jumps, plan.rate_hz, count, plan.interval, seekable
    )


def _jumps(stream: Stream) -> list[tuple[int, int]]:
    about = stream.about
    jumps = [(0, about.time_ns or 0)]
    for at in stream.breaks if about.time_ns is not None and about.rate_hz else ():
        expected_ns = jumps[-1][1] + (at.sample - jumps[-1][0]) * 1e9 / (about.rate_hz or 1)
        if isinstance(at.time_ns, int) and abs(at.time_ns - expected_ns) > SLACK_US * 1e3:
            jumps.append((at.sample, at.time_ns))
    return jumps


def sense_part(options: Options, part: Part) -> Sensed:
    checked = msgspec.structs.replace(options.read, trust_format=True)  # by `inspect`
    with _open(options._replace(read=checked), part.recording.path) as stream:
        stream.about.time_ns = part.recording.time_ns
        stream.about.sample_count = part.stop - part.start
        # A capture that states no time goes on from the one before.
        stream.breaks = deque(at._replace(time_ns=at.time_ns or ...) for at in stream.breaks)
        sensor = _sensor(options, stream)
        ledger, events = Ledger(Method.of(sensor, options.read.gain_db, recordings=True)), list[Event]()
        for records in _sense(stream, sensor, part):
            ledger.add(r for r in records if type(r) is Decision and part.start <= r.sample_start < part.stop)
            events += [r for r in records if type(r) is Event and not r.ongoing]
    sheet = ledger.take(last=True)
    sheet.events = [clipped for event in events if (clipped := _clipped(event, part))]
    return Sensed(sheet, ledger.transmissions.cut(), ledger.transmissions.began_us, ledger.stop_us)


def _open(options: Options, path: Path) -> Stream:
    config = options.config
    return open_with(path, Named(config.rate_hz, config.freq_hz, None, config.format), options.read)


def _sensor(options: Options, stream: Stream) -> Sensor:
    """Each worker has one core."""
    return sensor_for(stream.about, options.config, options.read, threads=False)


def _sense(stream: Stream, sensor: Sensor, part: Part) -> Iterator[list[Decision | Event]]:
    lead = max(_LEAD, 2 * sensor.plan.interval)
    if part.start > 2 * lead:
        yield _approach(stream, sensor, part.start - lead)
    for item in itertools.takewhile(lambda _: sensor.position < part.stop + lead, stream.chunks()):
        yield apply_break(sensor, item) if isinstance(item, Break) else sensor.process(item)
    yield sensor.flush()


def _approach(stream: Stream, sensor: Sensor, sample: int) -> list[Decision | Event]:
    """Skip to about `sample`, keeping the clock, the tuning and the grid of intervals that reading on would give."""
    passed, startup = [at for at in stream.breaks if at.sample <= sample], sensor.plan.timing.startup
    same_tuning = all(at.freq_hz in (..., sensor.plan.freq_hz) for at in passed)
    beginning = stream.read(min(startup, passed[0].sample if passed else sample // 2))
    origin = passed[-1].sample if passed else 0
    timed = [at for at in passed if at.time_ns is not ...]
    tuned = passed and passed[-1].freq_hz is not ... and not same_tuning
    interval = (sensor.plan_at(cast(float | None, passed[-1].freq_hz)) if tuned else sensor.plan).interval
    stream.skip_to(start := origin + (sample - origin) // interval * interval)
    ahead = stream.read(min(startup, stream.breaks[0].sample - start) if stream.breaks else startup)
    # A signal that fills the band would be learnt as the floor by a sensor that starts inside it.
    if same_tuning and _level(ahead) > np.exp(LARGE_RISE) * _level(beginning) > 0:
        sensor.process(beginning)
    for at in dict.fromkeys([*timed[-1:], *passed[-1:]]):
        sensor.interrupt(at.sample - sensor.position)
        apply_break(sensor, at)
    sensor.interrupt(start - sensor.position)
    return sensor.process(ahead)


def _level(samples: Samples) -> float:
    """The median bin of a quiet frame, which narrow signals and bursts do not raise."""
    if len(samples) < _FRAME:
        return 0.0
    frames = samples[: len(samples) // _FRAME * _FRAME].reshape(-1, _FRAME) * np.hanning(_FRAME).astype(np.float32)
    return float(np.quantile(np.median(power(fft.transform(frames)), axis=1), 0.25))


def _clipped(event: Event, part: Part) -> Event | None:
    start, stop = max(event.sample_start, part.start), min(event.sample_start + event.sample_count, part.stop)
    if stop <= start or event.time is None:
        return None
    if stop - start == event.sample_count:
        return event
    rate_hz = part.recording.rate_hz
    time = timestamps(np.array([parse_time_ns(event.time) + round((start - event.sample_start) * 1e9 / rate_hz)]))[0]
    count = stop - start
    return msgspec.structs.replace(event, sample_start=start, sample_count=count, time=time, duration_s=count / rate_hz)
