"""The Prefect server's process: `python -m runtime.prefect_app FD`, on a socket that it inherits.

Every command without `ingest serve` waits for this, so it leaves out what it can.
"""

import asyncio
import fcntl
import gc
import os
import shutil
import signal
import socket
import sqlite3
import sys
from contextlib import closing, suppress
from importlib.metadata import version
from pathlib import Path
from types import FrameType

import platformdirs
import uvicorn

_SECONDS_TO_STOP = 5


class _Server(uvicorn.Server):
    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        signal.alarm(_SECONDS_TO_STOP)  # whoever could kill us may be dead
        super().handle_exit(sig, frame)


def main(listener: socket.socket) -> None:
    gc.disable()  # the imports make many objects and little garbage
    database = Path(os.environ["PREFECT_HOME"]) / "prefect.db"
    address = f"sqlite+aiosqlite:///{database}"
    for name in ("PREFECT_SERVER_DATABASE_CONNECTION_URL", "PREFECT_API_DATABASE_CONNECTION_URL"):
        os.environ[name] = address
    from prefect.server.api.server import create_app

    with database.with_name("migration.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        _migrate(database)
    app = create_app(final=True)
    gc.freeze()
    gc.enable()
    _Server(uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=1)).run([listener])


def _migrate(database: Path) -> None:
    """A hundred migrations take longer than all the rest, so their result is kept for the user."""
    release, stamp = version("prefect"), database.with_name("migrated-for")
    is_new = not (stamp.exists() and database.exists())
    if not is_new and stamp.read_text() == release:
        return
    template = platformdirs.user_cache_path("ct-ingest") / f"prefect-{release}.db"
    if is_new:
        stamp.unlink(missing_ok=True)
        for unfinished in database.parent.glob(f"{database.name}*"):
            unfinished.unlink()
    if is_new and os.access(template, os.R_OK):
        shutil.copyfile(template, database)
    else:
        from prefect.server.database import provide_database_interface

        asyncio.run(provide_database_interface().create_db())
        if is_new:
            with suppress(OSError, sqlite3.Error):
                _keep_copy(database, template)
    stamp.write_text(release)


def _keep_copy(database: Path, template: Path) -> None:
    template.parent.mkdir(parents=True, exist_ok=True)
    unfinished = template.with_suffix(f".{os.getpid()}")
    with closing(sqlite3.connect(database)) as old, closing(sqlite3.connect(unfinished)) as new:
        old.backup(new)
    unfinished.replace(template)


if __name__ == "__main__":
    main(socket.socket(fileno=int(sys.argv[1])))
