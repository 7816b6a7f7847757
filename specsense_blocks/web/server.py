"""The HTTP side of the web page. It only ever reads."""

import ipaddress
import logging
import socket
import threading
from collections.abc import Iterable
from http import HTTPStatus
from pathlib import Path
from urllib.parse import parse_qs
from wsgiref.types import StartResponse, WSGIEnvironment

import msgspec
import waitress
from waitress import wasyncore

from specsense_blocks.errors import InputError
from specsense_blocks.history.reading import read_periods
from specsense_blocks.web.metrics import render_metrics
from specsense_blocks.web.state import LiveState

_STATIC = {
    "/": ("index.html", "text/html"),
    "/app.js": ("app.js", "text/javascript"),
    "/style.css": ("style.css", "text/css"),
}
_POLICY = "default-src 'self'; img-src data:; frame-ancestors 'none'"
_JSON, _TEXT = "application/json", "text/plain"
# One thread reads requests and writes replies for all connections, so a slow client holds only its socket.
_LIMITS = {"connection_limit": 512, "channel_timeout": 10, "cleanup_interval": 2, "threads": 4}
_LIMITS |= {"max_request_header_size": 1 << 14, "max_request_body_size": 1 << 10}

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
            listener = socket.create_server(parse_address(address))
        except (OSError, TypeError) as error:
            reason = getattr(error, "strerror", None) or error
            raise InputError(f"cannot serve the page on {address}: {reason}; choose another port") from None
        host, port = listener.getsockname()[:2]
        self.address, self._private = f"http://{host}:{port}/", ipaddress.ip_address(host).is_loopback
        logging.getLogger("waitress").setLevel(logging.CRITICAL)  # a client must not be able to fill the log
        self._channels: dict[int, object] = {}
        self._server = waitress.create_server(
            self._application, self._channels, sockets=[listener], asyncore_use_poll=True, **_LIMITS
        )
        self._thread = threading.Thread(target=self._server.run, name="specsense-web", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._server.task_dispatcher.shutdown(timeout=1)
        self._server.trigger.pull_trigger(lambda: wasyncore.close_all(self._channels))
        self._thread.join(2)

    def _application(self, request: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        try:
            status, kind, body = self._reply(request)
        except InputError:
            status, kind, body = HTTPStatus.SERVICE_UNAVAILABLE, _TEXT, b"the history cannot be read\n"
        except ValueError:
            status, kind, body = HTTPStatus.BAD_REQUEST, _TEXT, b"a parameter is not a number\n"
        headers = {
            "Content-Type": f"{kind}; charset=utf-8",
            "Content-Length": str(len(body)),
            "Content-Security-Policy": _POLICY,
            "X-Content-Type-Options": "nosniff",
            "Cache-Control": "no-store",
        }
        start_response(f"{status.value} {status.phrase}", list(headers.items()))
        return [] if request["REQUEST_METHOD"] == "HEAD" else [body]

    def _reply(self, request: WSGIEnvironment) -> Reply:
        path, host = request["PATH_INFO"], request.get("HTTP_HOST", "localhost")
        if request["REQUEST_METHOD"] not in ("GET", "HEAD"):
            return HTTPStatus.NOT_IMPLEMENTED, _TEXT, b"this page can only be read\n"
        # Otherwise any site could read a loopback page, by pointing its own name at 127.0.0.1.
        if self._private and host.rpartition(":")[0 if ":" in host else 2] not in (
            "localhost",
            self.address[7:].split(":")[0],
        ):
            return HTTPStatus.FORBIDDEN, _TEXT, b"this page answers to localhost only\n"
        query = {key: values[0] for key, values in parse_qs(request["QUERY_STRING"], max_num_fields=8).items()}
        if path in _STATIC:
            name, kind = _STATIC[path]
            return HTTPStatus.OK, kind, (Path(__file__).parent / "static" / name).read_bytes()
        if path == "/api/live":
            return HTTPStatus.OK, _JSON, self.snapshot(int(query.get("after", -1)))
        if path == "/api/history":
            minutes = min(max(int(query.get("minutes", 60)), 1), 60 * 24 * 31)
            periods = read_periods(self._history, minutes > 180, minutes) if self._history else None
            return HTTPStatus.OK, _JSON, msgspec.json.encode(periods)
        if path == "/metrics":
            return HTTPStatus.OK, _TEXT + "; version=0.0.4", render_metrics(self)
        if path == "/healthz":
            faults = self.faults()
            return (
                HTTPStatus.SERVICE_UNAVAILABLE if faults else HTTPStatus.OK,
                _TEXT,
                "\n".join([*(faults or ["ok"]), ""]).encode(),
            )
        return HTTPStatus.NOT_FOUND, _TEXT, b"not found\n"
