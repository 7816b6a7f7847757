"""The HTTP side of the web page. It only ever reads."""

import ipaddress
import sqlite3
import threading
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import msgspec

from specsense_blocks.errors import InputError
from specsense_blocks.outputs.history import read_periods
from specsense_blocks.web.metrics import render_metrics
from specsense_blocks.web.state import LiveState

_STATIC = {
    "/": ("index.html", "text/html"),
    "/app.js": ("app.js", "text/javascript"),
    "/style.css": ("style.css", "text/css"),
}
_POLICY = "default-src 'self'; img-src data:; frame-ancestors 'none'"
_JSON, _TEXT = "application/json", "text/plain"
_MAX_CONNECTIONS = 32

Reply = tuple[HTTPStatus, str, bytes]


def parse_address(address: str | int) -> tuple[str, int]:
    host, _, port = str(address).removeprefix("http://").removesuffix("/").rpartition(":")
    if not port.isdecimal() or len(port) > 5 or int(port) > 65535:
        raise InputError(f"cannot read the web address {address!r}: write a port such as 8080, or 0.0.0.0:8080")
    return host or "127.0.0.1", int(port)


class WebPage(LiveState):
    def __init__(self, address: str | int, name: str, rate_hz: float, history: Path | None) -> None:
        super().__init__(name, rate_hz)
        self._history = history
        try:
            self._server = ThreadingHTTPServer(parse_address(address), _handler(self._reply))
        except OSError as error:
            raise InputError(f"cannot serve the page on {address}: {error.strerror}; choose another port") from None
        host, port = self._server.socket.getsockname()[:2]
        self.address, self._private = f"http://{host}:{port}/", ipaddress.ip_address(host).is_loopback
        threading.Thread(target=self._server.serve_forever, args=(0.1,), name="specsense-web", daemon=True).start()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def _reply(self, target: str, host: str) -> Reply:
        # Otherwise any site could read a loopback page, by pointing its own name at 127.0.0.1.
        if self._private and host.rpartition(":")[0 if ":" in host else 2] not in (
            "localhost",
            self.address[7:].split(":")[0],
        ):
            return HTTPStatus.FORBIDDEN, _TEXT, b"this page answers to localhost only\n"
        url = urlsplit(target)
        query = {key: values[0] for key, values in parse_qs(url.query, max_num_fields=8).items()}
        if url.path in _STATIC:
            name, kind = _STATIC[url.path]
            return HTTPStatus.OK, kind, (Path(__file__).parent / "static" / name).read_bytes()
        if url.path == "/api/live":
            return HTTPStatus.OK, _JSON, self.snapshot(int(query.get("after", -1)))
        if url.path == "/api/history":
            minutes = min(max(int(query.get("minutes", 60)), 1), 60 * 24 * 31)
            periods = read_periods(self._history, minutes > 180, minutes) if self._history else None
            return HTTPStatus.OK, _JSON, msgspec.json.encode(periods)
        if url.path == "/metrics":
            return HTTPStatus.OK, _TEXT + "; version=0.0.4", render_metrics(self)
        if url.path == "/healthz":
            faults = self.faults()
            return (
                HTTPStatus.SERVICE_UNAVAILABLE if faults else HTTPStatus.OK,
                _TEXT,
                "\n".join([*(faults or ["ok"]), ""]).encode(),
            )
        return HTTPStatus.NOT_FOUND, _TEXT, b"not found\n"


def _handler(reply: Callable[[str, str], Reply]) -> type[BaseHTTPRequestHandler]:
    room = threading.BoundedSemaphore(_MAX_CONNECTIONS)

    class Handler(BaseHTTPRequestHandler):
        timeout = 5

        def handle(self) -> None:
            if room.acquire(blocking=False):
                try:
                    super().handle()
                except OSError:
                    pass  # the browser went away
                finally:
                    room.release()

        def do_GET(self) -> None:
            try:
                status, kind, body = reply(self.path, self.headers.get("Host", "localhost"))
            except (InputError, sqlite3.Error):
                status, kind, body = HTTPStatus.SERVICE_UNAVAILABLE, _TEXT, b"the history cannot be read\n"
            except ValueError:
                status, kind, body = HTTPStatus.BAD_REQUEST, _TEXT, b"a parameter is not a number\n"
            self.send_response(status)
            self.send_header("Content-Type", f"{kind}; charset=utf-8")
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Content-Security-Policy", _POLICY)
            self.send_header("X-Content-Type-Options", "nosniff")
            self.send_header("Cache-Control", "no-store")
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *arguments: object) -> None:
            pass

    return Handler
