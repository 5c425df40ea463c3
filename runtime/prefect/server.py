"""The Prefect server that `ingest serve` runs."""

import os
import socket
import sys
import time
from pathlib import Path
from subprocess import Popen, TimeoutExpired
from typing import Self

import httpx

from common.errors import Refused
from common.tether import start_tethered
from common.text import printable
from runtime.prefect.client import NO_TELEMETRY, Api

OUR_MARK = "migrated-for"  # a file that stands beside each history that we made

_HOST = "127.0.0.1"
_START_TIMEOUT = 300
_SERVER = {
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "WARNING",
    "PREFECT_SERVER_DATABASE_MIGRATE_ON_START": "true",
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    "PREFECT_SERVER_UI_API_URL": "/api",  # also right at the far end of an ssh tunnel
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
}


class PrefectServer:
    """A server on loopback that cannot outlive us. Its history stays in the data folder."""

    def __init__(self, data_folder: Path, login: str | None, port: int = 0) -> None:
        """`login` is USER:PASSWORD. Port 0 is any free one."""
        home = data_folder / "prefect"
        if os.path.lexists(home / "prefect.db") and not os.path.lexists(home / OUR_MARK):
            home /= "ct-ingest"  # that database is somebody else's
        # We hold the port while the server starts again, so no stranger can collect the login.
        try:
            self._listener = socket.create_server((_HOST, port))
        except OSError as error:
            raise Refused(
                f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}. "
                "Choose another --port."
            ) from None
        self.url = f"http://{_HOST}:{self._listener.getsockname()[1]}/api"
        self.api = Api(self.url, home, login)
        self._home, self._log = home, home / "server.log"
        self._process: Popen[bytes] | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._process:
            stop_process(self._process, patience=4)
        self._listener.close()

    def start(self) -> None:
        """Returns at once, so that the caller can do something else before it waits."""
        self._home.mkdir(0o700, parents=True, exist_ok=True)
        (self._home / OUR_MARK).touch()
        with self._log.open("w") as log:
            self._process = start_tethered(
                [sys.executable, "-P", "-m", "runtime.prefect.app", str(self._listener.fileno())],
                stdout=log,
                stderr=log,
                env=self._environment(),
                pass_fds=[self._listener.fileno()],
            )

    @property
    def is_running(self) -> bool:
        return bool(self._process and self._process.poll() is None)

    def wait(self) -> None:
        deadline = time.monotonic() + _START_TIMEOUT
        while not self._answers():
            if not self.is_running or time.monotonic() > deadline:
                raise Refused(
                    printable(
                        f"The Prefect server did not start. {self._log} has the cause. If its "
                        f"history is damaged, delete {self._home}: the map does not depend on it."
                    )
                )

    def _answers(self) -> bool:
        try:
            return httpx.get(f"{self.url}/health", trust_env=False, timeout=3).is_success
        except httpx.HTTPError:
            return False

    def _environment(self) -> dict[str, str]:
        database = f"sqlite+aiosqlite:///{self._home / 'prefect.db'}"
        own = {
            # Prefect knows this setting by two names, and the user's own may be under either.
            "PREFECT_SERVER_DATABASE_CONNECTION_URL": database,
            "PREFECT_API_DATABASE_CONNECTION_URL": database,
            "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(self._home / "ui"),
            "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": self.url.removesuffix("/api"),
        }
        if self.api.login:
            own["PREFECT_SERVER_API_AUTH_STRING"] = self.api.login
        inherited = {name: text for name, text in os.environ.items() if name != "INGEST_DB"}
        return inherited | NO_TELEMETRY | _SERVER | own | self.api.variables


def stop_process(process: "Popen[bytes]", patience: float) -> None:
    process.terminate()
    try:
        process.wait(patience)
    except TimeoutExpired:
        process.kill()
        process.wait()
