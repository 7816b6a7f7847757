"""An RTL-SDR behind rtl_tcp."""

import io
import select
import socket
import struct
from collections import deque
from typing import cast
from urllib.parse import urlsplit

import numpy as np

from specsense_blocks.arrays import Samples
from specsense_blocks.errors import InputError, OutOfStep, SourceLost
from specsense_blocks.frontend.flags import Flag
from specsense_blocks.recordings.formats import sample_format
from specsense_blocks.recordings.layout import PipeStream
from specsense_blocks.sources import rtl_sdr
from specsense_blocks.sources.options import SourceOptions
from specsense_blocks.sources.radio import OVERALL, Radio, Span
from specsense_blocks.stream import Break, SourceInfo

_FREQUENCY, _RATE, _GAIN_MODE, _GAIN, _PPM, _AGC, _BIAS_TEE = 1, 2, 3, 4, 5, 8, 14
_PAUSE_S = 0.004  # the server sends whole buffers, so a silence this long is most likely between two of them
_ODD_PAUSES = 6  # in a row; a link may also stall in the middle of a sample, but not time after time
_ODD_READS = 40  # in a row, where there are no pauses; one in 10^12 by chance
_MAX_DOUBTED = 1 << 22  # bytes


def check_rtl_tcp(about: SourceInfo) -> tuple[str, int]:
    """The server's address. What no RTL-SDR can do is refused before connecting."""
    try:
        url = urlsplit(about.name.removeprefix("rtl_tcp:"))  # an underscore is not allowed in a scheme
        address = url.hostname or "", url.port or 1234
    except ValueError:
        address = "", 0
    if not address[0]:
        raise InputError(f"cannot read {about.name!r}: write it like rtl_tcp://127.0.0.1:1234")
    if about.rate_hz and not any(span.low <= about.rate_hz <= span.high for span in rtl_sdr.RATES):
        raise InputError("an RTL-SDR runs from 225.001k to 300k and from 900.001k to 3.2M: change --rate")
    return address


class _Dongle:
    """A `Device` that collects commands. The server never answers one, so what it has follows from its tuner."""

    buffer_samples = rtl_sdr.BUFFER_SAMPLES

    def __init__(self, tuner: rtl_sdr.Tuner) -> None:
        self._tuner = tuner
        self.commands: deque[tuple[int, int]] = deque()

    def rates(self) -> list[Span]:
        return rtl_sdr.RATES

    def set_rate(self, rate_hz: float) -> float:
        return self._send(_RATE, rate_hz)

    def bandwidths(self) -> list[Span]:
        return []

    def set_bandwidth(self, bandwidth_hz: float | None) -> float:
        return 0.0

    def antennas(self) -> list[str]:
        return ["RX"]

    def set_antenna(self, name: str | None) -> str:
        return "RX"

    def gains(self) -> dict[str, Span]:
        return dict.fromkeys([OVERALL, "TUNER"], self._tuner.gains)

    def set_gain(self, element: str, gain_db: float) -> float:
        step_db = self._tuner.step_for(gain_db)
        self._send(_AGC, 0)
        self._send(_GAIN_MODE, 1)
        self._send(_GAIN, 10 * step_db)
        return step_db

    def set_bias_tee(self, on: bool) -> bool:
        self._send(_BIAS_TEE, on)
        return True

    def set_ppm(self, ppm: float) -> float:
        return self._send(_PPM, ppm)

    def frequencies(self) -> list[Span]:
        return [Span(low * 1e6, high * 1e6) for low, high in self._tuner.megahertz]

    def set_frequency(self, freq_hz: int) -> float:
        return self._send(_FREQUENCY, freq_hz)

    def _send(self, code: int, value: float) -> float:
        self.commands.append((code, round(value) % 2**32))
        return float(round(value))


class RtlTcp(PipeStream):
    def __init__(self, asked: SourceInfo, options: SourceOptions) -> None:
        address = check_rtl_tcp(asked)
        try:
            self._socket = socket.create_connection(address, min(options.timeout_s, 1.5))
            pipe = cast(io.RawIOBase, self._socket.makefile("rb", buffering=0))
            self._socket.settimeout(options.timeout_s)  # the server greets once it has let its last client go
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            greeting = b""
            while len(greeting) < 12 and (more := pipe.read(12 - len(greeting))):
                greeting += more
        except OSError as error:
            raise SourceLost(
                f"cannot reach {asked.name}: {error.strerror or error}; is rtl_tcp running there, and free?"
            ) from None
        super().__init__(asked, pipe, sample_format("cu8"))
        if not greeting.startswith(b"RTL0"):
            raise SourceLost(f"{asked.name} did not greet as rtl_tcp does: check the port")
        tuner = rtl_sdr.TUNERS.get(int.from_bytes(greeting[4:8]), rtl_sdr.UNKNOWN)
        self._dongle = _Dongle(tuner)
        self.radio = Radio(self._dongle, asked, options)
        self.radio.settings.insert(0, f"{tuner.name} tuner")
        self.about, self._retunes = self.radio.about, deque[float]()
        self._doubted, self._paused, self._odd_pauses, self._odd_reads = bytearray(), False, 0, 0

    def tune(self, freq_hz: float) -> None:
        self.radio.tune(freq_hz)
        self._retunes.append(freq_hz)

    def _fill(self, out: Samples) -> int | None:
        try:
            retuned, commands = bool(self._retunes), self._dongle.commands
            while commands:
                self._socket.sendall(struct.pack(">BI", *commands.popleft()))
            if retuned:
                self.breaks.append(Break(self.position, self._retunes.popleft(), reason=Flag.SETTLING))
                return 0
            if not self._held:
                self._receive()
        except OSError as error:
            raise SourceLost(f"{self.about.name} went away: {error.strerror or error}") from None
        count = self._decode(out)
        if self.radio.correction.invert:
            np.conjugate(out[:count], out[:count])
        return count

    def _receive(self) -> None:
        """A lost byte swaps I and Q, and leaves every later buffer ending in half a sample.

        So bytes are held back for as long as they end that way, and no mirrored sample reaches the sensor.
        """
        if select.select([self._socket], [], [], 0.1 if self._paused else _PAUSE_S)[0]:
            if not (data := self._pipe.read(_MAX_DOUBTED)):
                raise SourceLost(f"{self.about.name} closed the connection")
            self._doubted += data
            self._paused, self._odd_reads = False, (self._odd_reads + 1) * (len(self._doubted) % 2)
        elif not self._paused:
            self._paused, self._odd_pauses = True, (self._odd_pauses + 1) * (len(self._doubted) % 2)
        if self._odd_pauses >= _ODD_PAUSES or self._odd_reads >= _ODD_READS:
            raise OutOfStep(f"{self.about.name} lost a byte, which put I and Q out of step")
        if len(self._doubted) % 2 == 0 and (not self._odd_pauses or len(self._doubted) > _MAX_DOUBTED):
            self._held, self._doubted, self._odd_pauses = memoryview(self._doubted), bytearray(), 0

    def close(self) -> None:
        super().close()
        self._socket.close()
