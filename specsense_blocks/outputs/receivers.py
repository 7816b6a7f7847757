"""The places to which an alert can be sent. Each has the alert's JSON as data, and never as part of a command."""

import http.client
import os
import re
import shlex
import shutil
import subprocess
import sys
import threading
import urllib.error
import urllib.request
from base64 import b64encode
from typing import Any, Protocol
from urllib.parse import SplitResult, unquote, urlsplit

from specsense_blocks.errors import InputError
from specsense_blocks.records import Alert

_TIMEOUT_S, _COMMAND_TIMEOUT_S = 10.0, 30.0


class Refused(OSError):
    """The receiver is there, and will not have this alert. It is tried only a few times more."""


class Receiver(Protocol):
    label: str  # without any password or token, since it goes into status records

    def send(self, alert: Alert, body: bytes) -> None:
        """Raises OSError if the alert may not have arrived."""


def _address(text: str, schemes: tuple[str, ...], example: str) -> SplitResult:
    try:
        url = urlsplit(text.strip())
        if url.scheme in schemes and (url.hostname or "").encode("idna") and url.port != 0:
            return url
    except ValueError:
        pass
    raise InputError(f"cannot read the address of {example.partition(' ')[0]}: write it like {example}")


class Mqtt:
    """Alerts are rare, so each has a connection of its own."""

    def __init__(self, address: str) -> None:
        self._url = url = _address(address, ("mqtt", "mqtts"), "--mqtt mqtt://HOST:1883/specsense/alerts")
        self._topic, self.label = unquote(url.path[1:]) or "specsense/alerts", f"the broker at {url.hostname}"
        if "#" in address or url.query or {"#", "+", "\0"} & set(self._topic):
            raise InputError("--mqtt: a topic to publish on cannot hold #, + or ?; in a password, write # as %23")

    def send(self, alert: Alert, body: bytes) -> None:
        from paho.mqtt.client import Client
        from paho.mqtt.enums import CallbackAPIVersion

        url, done, refusals = self._url, threading.Event(), []
        client = Client(CallbackAPIVersion.VERSION2, reconnect_on_failure=False)

        def connected(*arguments: Any) -> None:
            if (reason := arguments[3]).is_failure:
                refusals.append(str(reason).lower())
                done.set()
            else:
                client.publish(self._topic, body, qos=1)

        client.on_connect, client.on_publish = connected, lambda *_: done.set()
        if url.username:
            client.username_pw_set(unquote(url.username), url.password and unquote(url.password))
        if url.scheme == "mqtts":
            client.tls_set()
        client.connect(url.hostname or "", url.port or (8883 if url.scheme == "mqtts" else 1883))
        client.loop_start()
        acknowledged = done.wait(_TIMEOUT_S)
        client.disconnect()
        client.loop_stop()
        if refusals or not acknowledged:
            raise OSError(refusals[0] if refusals else "it does not answer")


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """Following one would turn the POST into a GET, and lose the alert with a status of 200."""

    def redirect_request(self, *_: Any) -> None:
        return None


class Webhook:
    def __init__(self, address: str) -> None:
        url = _address(address, ("http", "https"), "--webhook https://HOST/PATH")
        self._url, self.label = (
            url._replace(netloc=url.netloc.rpartition("@")[2]).geturl(),
            f"the webhook at {url.hostname}",
        )
        if not (url.path + url.query).isascii() or " " in self._url:
            raise InputError("--webhook: write spaces and other special characters with percent signs, as in %20")
        self._headers = {"Content-Type": "application/json", "User-Agent": "specsense"}
        if url.username:
            secret = f"{unquote(url.username)}:{unquote(url.password or '')}"
            self._headers["Authorization"] = f"Basic {b64encode(secret.encode()).decode()}"

    def send(self, alert: Alert, body: bytes) -> None:
        try:
            request = urllib.request.Request(self._url, body, self._headers)
            urllib.request.build_opener(_NoRedirects).open(request, timeout=_TIMEOUT_S).close()
        except urllib.error.HTTPError as error:
            passing = error.code >= 500 or error.code in (408, 429)
            raise (OSError if passing else Refused)(f"it answers with status {error.code}") from None
        except urllib.error.URLError as error:
            raise OSError(getattr(error.reason, "strerror", None) or str(error.reason)) from None
        except http.client.HTTPException:
            raise OSError("its answer is not HTTP") from None


class Command:
    """No shell runs it. The alert comes on standard input, and its main fields in the environment."""

    def __init__(self, line: str) -> None:
        self._words = split_command(line)
        self.label = f"the command {os.path.basename(self._words[0])}"  # noqa: PTH119
        if not shutil.which(self._words[0]):
            raise InputError(f"--on-alert: there is no program {self._words[0]} that may be run; check its path")

    def send(self, alert: Alert, body: bytes) -> None:
        fields = {"KIND": alert.kind, "ONGOING": str(int(alert.ongoing)), "MESSAGE": alert.message}
        environment = os.environ | {f"SPECSENSE_{key}": value for key, value in fields.items()}
        try:
            # Standard output may be carrying records.
            done = subprocess.run(
                self._words, input=body + b"\n", stdout=sys.stderr, env=environment, timeout=_COMMAND_TIMEOUT_S
            )
        except subprocess.TimeoutExpired:
            raise Refused(f"it was stopped after {_COMMAND_TIMEOUT_S:g} s") from None
        if done.returncode:
            raise Refused(f"it ended with status {done.returncode}")


def split_command(line: str) -> list[str]:
    try:
        program, *arguments = shlex.split(line)
    except ValueError:
        raise InputError("--on-alert needs a program and its arguments: check the quotes") from None
    if any(re.fullmatch(r"\||&&|;|\d?>>?\S*|<\S*", argument) for argument in arguments):
        raise InputError("--on-alert is not run by a shell: put pipes and redirections in a script, or after sh -c")
    return [os.path.expanduser(program), *arguments]  # noqa: PTH111 - a Path would drop a leading ./
