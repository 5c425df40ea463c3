"""Our own Prefect server. Importing Prefect takes seconds, so this does not."""

import logging
import os
import socket
import sys
import time
from pathlib import Path
from subprocess import Popen, TimeoutExpired

import httpx

from common.errors import Refused
from common.tether import start_tethered
from common.text import printable
from runtime.prefect.client import API_URL, NO_TELEMETRY

STAMP = "migrated-for"  # beside a database that we made
WARNING = "For the user: "  # begins such a line of the server's log

_HOST = "127.0.0.1"
_START_TIMEOUT = 300
_SERVER = {
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "WARNING",
    "PREFECT_SERVER_DATABASE_MIGRATE_ON_START": "false",  # runtime.prefect.app does
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    "PREFECT_SERVER_UI_API_URL": "/api",  # also right at the far end of an ssh tunnel
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
}


class PrefectServer:
    """A server on loopback that cannot outlive us. Its history stays in the data folder."""

    def __init__(self, data_folder: Path, port: int = 0, temporary: bool = False) -> None:
        """Port 0 is any free one. A temporary server has no UI and no scheduler."""
        self._home, self._port, self._temporary = data_folder / "prefect", port, temporary
        if os.path.lexists(self._home / "prefect.db") and not os.path.lexists(self._home / STAMP):
            self._home /= "ct-ingest"  # that database is somebody else's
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
            arguments = str(listener.fileno()), "temporary" if self._temporary else "full"
            with self.log.open("w") as log:
                self.process = start_tethered(
                    [sys.executable, "-P", "-m", "runtime.prefect.app", *arguments],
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
        while not self._answers():
            if not self.is_running or time.monotonic() > deadline:
                last = "".join(self._lines()[-1:])[:300]
                raise Refused(
                    printable(f"The Prefect server did not start: {last} Its log is {self.log}.")
                )
            time.sleep(0.1)
        for line in self._lines():
            if line.startswith(WARNING):
                logging.getLogger("ingest").warning(line.removeprefix(WARNING))

    def _answers(self) -> bool:
        try:
            return httpx.get(f"{self.url}/health", trust_env=False, timeout=10).is_success
        except httpx.HTTPError:
            return False

    def _lines(self) -> list[str]:
        return self.log.read_text(errors="replace").strip().splitlines()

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
        }
        inherited = {name: text for name, text in os.environ.items() if name != "INGEST_DB"}
        return inherited | NO_TELEMETRY | _SERVER | own


def stop_process(process: "Popen[bytes]", patience: float) -> None:
    process.terminate()
    try:
        process.wait(patience)
    except TimeoutExpired:
        process.kill()
        process.wait()
