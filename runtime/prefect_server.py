"""Finding a Prefect server, or starting one. Importing Prefect takes seconds, so this does not."""

import json
import os
import re
import socket
import ssl
import sys
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPException
from pathlib import Path
from subprocess import Popen, TimeoutExpired
from urllib.error import HTTPError

from ctmap.errors import Refused
from ctmap.tether import start_tethered
from ctmap.text import printable

API_URL = "PREFECT_API_URL"
SERVE_FILE = "serve.json"
SERVE_VERSION = 1

_HOST = "127.0.0.1"
_START_TIMEOUT = 300
_NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
}
_CLIENT = {
    # The commands print for themselves.
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
    "PREFECT_LOGGING_INTERNAL_LEVEL": "CRITICAL",
    "PREFECT_CLIENT_MAX_RETRIES": "3",
    "PREFECT_API_REQUEST_TIMEOUT": "20",
    "PREFECT_SERVER_EPHEMERAL_ENABLED": "false",
}
_SERVER = {
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "WARNING",
    "PREFECT_SERVER_DATABASE_MIGRATE_ON_START": "false",  # runtime.prefect_app does
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    "PREFECT_SERVER_UI_API_URL": "/api",  # also right at the far end of an ssh tunnel
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
}


class PrefectServer:
    """A server on loopback that cannot outlive us. Its history stays in the data folder."""

    def __init__(self, data_folder: Path, port: int = 0, temporary: bool = False) -> None:
        """Port 0 is any free one. A temporary server has no UI and no scheduler."""
        self._home, self._port, self._temporary = data_folder / "prefect", port, temporary
        self.log = self._home / ("temporary-server.log" if temporary else "server.log")
        self.process: Popen[bytes] | None = None

    @property
    def url(self) -> str:
        return f"http://{_HOST}:{self._port}/api"

    def __enter__(self) -> "PrefectServer":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        """Returns at once, so that the caller can do something else before it waits."""
        try:
            listener = socket.create_server((_HOST, self._port))
        except OSError as error:
            raise Refused(
                f"Cannot listen on port {self._port}: {os.strerror(error.errno or 0)}. "
                "Choose another --port."
            ) from None
        with listener:
            self._port = listener.getsockname()[1]
            self._home.mkdir(0o700, parents=True, exist_ok=True)
            with self.log.open("w") as log:
                self.process = start_tethered(
                    [sys.executable, "-P", "-m", "runtime.prefect_app", str(listener.fileno())],
                    stdout=log,
                    stderr=log,
                    env=self._environment(),
                    pass_fds=[listener.fileno()],
                )

    @property
    def is_running(self) -> bool:
        return bool(self.process and self.process.poll() is None)

    def wait(self) -> None:
        deadline = time.monotonic() + _START_TIMEOUT
        while not answers(self.url):
            if not self.is_running or time.monotonic() > deadline:
                log = printable(str(self.log))
                raise Refused(f"The Prefect server did not start. Its log is {log}.")
            time.sleep(0.1)

    def stop(self) -> None:
        if self.process:
            stop_process(self.process, patience=4)

    def _environment(self) -> dict[str, str]:
        own = {
            API_URL: self.url,
            "PREFECT_HOME": str(self._home),
            "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(self._home / "ui"),
            # By default, any web page that the operator opens could start a run.
            "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": self.url.removesuffix("/api"),
            "PREFECT__SERVER_EPHEMERAL": "1" if self._temporary else "",
        }
        inherited = {name: text for name, text in os.environ.items() if name != "INGEST_DB"}
        return inherited | _NO_TELEMETRY | _SERVER | own


def stop_process(process: "Popen[bytes]", patience: float) -> None:
    process.terminate()
    try:
        process.wait(patience)
    except TimeoutExpired:
        process.kill()
        process.wait()


@contextmanager
def pointed_at(url: str, data_folder: Path) -> Iterator[None]:
    """Prefect reads its settings when it is imported, so this comes first."""
    values = {name: os.environ.get(name, text) for name, text in _CLIENT.items()} | _NO_TELEMETRY
    if url != os.environ.get(API_URL):
        values |= {API_URL: url, "PREFECT_HOME": str(data_folder / "prefect")}
    direct = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    values["no_proxy"] = ",".join(filter(None, (direct, _HOST)))
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(before)


def configured_api() -> str | None:
    """PREFECT_API_URL, if it is set. Keys and certificates are left to Prefect's own client."""
    url = os.environ.get(API_URL)
    if not url:
        return None
    try:
        if not re.match("https?://", url):
            raise unreachable("it does not begin with http://")
        if not _is_healthy(without_password(url).rstrip("/")):
            raise unreachable("its address usually ends in /api")
    except HTTPError as error:
        if error.code not in (401, 403):
            raise unreachable(f"status {error.code}; its address usually ends in /api") from None
    except (OSError, HTTPException, ValueError) as error:
        reason = getattr(error, "reason", error)
        if not isinstance(reason, ssl.SSLError):
            raise unreachable(str(getattr(reason, "strerror", None) or reason)) from None
    return url


def unreachable(reason: str) -> Refused:
    url = without_password(os.environ.get(API_URL, ""))
    if re.search("401 Unauthorized|403 Forbidden", reason):
        return Refused(
            f"The Prefect server at {printable(url)} wants a login. "
            "Check PREFECT_API_AUTH_STRING or PREFECT_API_KEY."
        )
    return Refused(
        f"No Prefect server answers at {printable(url)} ({printable(without_password(reason))}). "
        f"Start it, correct {API_URL}, or unset it to use a temporary server."
    )


def without_password(text: str) -> str:
    return re.sub(r"(\w+://)?\S*@", r"\1", text)


def served_api(data_folder: Path) -> str | None:
    """The server of the `ingest serve` that runs on this data folder."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        served = json.loads((data_folder / SERVE_FILE).read_text())
        if served["version"] == SERVE_VERSION:
            # After kill -9 the file stays, and another program may have the port by now.
            with suppress(PermissionError):
                os.kill(served["pid"], 0)
            return str(served["api_url"]) if answers(served["api_url"]) else None
    return None


def answers(url: str) -> bool:
    with suppress(OSError, HTTPException):
        return _is_healthy(url)
    return False


def _is_healthy(url: str) -> bool:
    is_local = url.startswith(f"http://{_HOST}:")
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({} if is_local else None))
    with opener.open(f"{url}/health", timeout=10) as reply:
        return bool(reply.read(100).strip() == b"true")
