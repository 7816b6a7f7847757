"""Radios without hardware, for the real client code to talk to."""

import contextlib
import os
import select
import shutil
import socket
import struct
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from support import noise

from specsense_blocks.recordings.formats import sample_format
from specsense_blocks.simulation.propagation import oscillator

CARRIER_HZ = 100.05e6  # both radios hear a carrier here


class FakeRtlTcp:
    """An rtl_tcp server on loopback. After a retune it sends the old band for 50 ms."""

    def __init__(self):
        self.commands, self.port = [], 0
        self.drop_every = 0  # blocks
        self.silent = self.zeros = self.lose_a_byte = self.split = False
        self.connections = 0
        self.start()
        self.url = f"rtl_tcp://127.0.0.1:{self.port}"

    def start(self):
        self._listener = socket.create_server(("127.0.0.1", self.port))
        self.port, self._running = self._listener.getsockname()[1], True
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def stop(self):
        self._running = False
        self._thread.join()
        self._listener.close()

    def _serve(self):
        while self._running:
            if select.select([self._listener], [], [], 0.05)[0]:
                with self._listener.accept()[0] as client, contextlib.suppress(OSError, struct.error):
                    client.sendall(b"RTL0" + struct.pack(">II", 5, 29))
                    self.connections += 1
                    self._stream(client)

    def _stream(self, client):
        settings, heard_hz, changed_at, sent, due = {1: 0, 2: 250_000}, 0, 0, 0, time.monotonic()
        for number in range(10**6):
            while select.select([client], [], [], 0)[0]:
                code, value = struct.unpack(">BI", client.recv(5, socket.MSG_WAITALL))
                self.commands.append((code, value))
                settings[code], changed_at = value, sent
            rate, count = settings[2], settings[2] // 100
            heard_hz = settings[1] if sent - changed_at >= 0.05 * rate else heard_hz
            offset = (CARRIER_HZ - heard_hz) / rate
            block = 0.05 * noise(count, seed=number) + np.float32(0.1 * (abs(offset) < 0.5)) * oscillator(
                offset % 1, sent, count
            )
            sent, due = sent + count, due + 0.01
            time.sleep(max(0, due - time.monotonic()))
            if not self._running:
                return
            if not self.silent and not (self.drop_every and number % self.drop_every == 0):
                lost, self.lose_a_byte = self.lose_a_byte, False
                data = sample_format("cu8").encode(block * (not self.zeros))[lost:]
                if self.split and number % 3 == 0:  # the link stalls in the middle of a sample
                    client.sendall(data[:1001])
                    time.sleep(0.006)
                    data = data[1001:]
                client.sendall(data)


def build_soapy_driver(folder):
    prefix = Path(sys.prefix)
    if not shutil.which("g++") or not (prefix / "include" / "SoapySDR").is_dir():
        pytest.skip("building the SoapySDR test driver needs g++ and SoapySDR's headers")
    source = Path(__file__).with_name("soapy_test_driver.cpp")
    flags = ["-std=c++17", "-O2", "-shared", "-fPIC", f"-I{prefix}/include"]
    subprocess.run(
        ["g++", *flags, source, f"-L{prefix}/lib", "-lSoapySDR", "-o", folder / "libtestSupport.so"], check=True
    )
    return os.environ | {"SOAPY_SDR_PLUGIN_PATH": str(folder)}


def build_stand_in_dongle(folder):
    """The environment in which Debian's rtl_tcp and SoapyRTLSDR find a dongle."""
    modules = list(Path("/usr/lib").glob("*/SoapySDR/modules0.8/librtlsdrSupport.so"))
    if not (modules and shutil.which("rtl_tcp") and shutil.which("g++")):
        pytest.skip("needs g++, and Debian's rtl-sdr and soapysdr-module-rtlsdr")
    source, library = Path(__file__).with_name("stand_in_librtlsdr.cpp"), folder / "librtlsdr.so.0"
    subprocess.run(["g++", "-O2", "-shared", "-fPIC", source, "-o", library], check=True)
    (folder / "librtlsdr.so.2").symlink_to(library)
    return os.environ | {"LD_LIBRARY_PATH": str(folder), "SOAPY_SDR_PLUGIN_PATH": str(modules[0])}
