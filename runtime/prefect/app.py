"""The Prefect server's process: `python -m runtime.prefect.app FD KIND`, on a given socket."""

import asyncio
import fcntl
import gc
import os
import shutil
import signal
import socket
import sqlite3
import sys
import time
from contextlib import closing, suppress
from importlib.metadata import version
from pathlib import Path
from types import FrameType

import platformdirs
import uvicorn
from sqlalchemy import Engine, event

from runtime.prefect.server import STAMP, WARNING

_SECONDS_TO_STOP = 5


class _Server(uvicorn.Server):
    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        signal.alarm(_SECONDS_TO_STOP)  # whoever could kill us may be dead
        super().handle_exit(sig, frame)


def main(listener: socket.socket, is_temporary: bool) -> None:
    gc.disable()  # the imports make many objects and little garbage
    database = Path(os.environ["PREFECT_HOME"]) / "prefect.db"
    address = f"sqlite+aiosqlite:///{database}"
    for name in ("PREFECT_SERVER_DATABASE_CONNECTION_URL", "PREFECT_API_DATABASE_CONNECTION_URL"):
        os.environ[name] = address
    from prefect.server.api.server import create_app

    with database.with_name("migration.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        migrate(database)
    event.listen(Engine, "before_cursor_execute", _wait_for_the_lock, retval=True)
    app = create_app(ephemeral=is_temporary, final=True)
    gc.freeze()
    gc.enable()
    _Server(uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=1)).run([listener])


def _wait_for_the_lock(
    _connection: object, _cursor: object, statement: str, parameters: object, *_: object
) -> tuple[str, object]:
    """SQLite fails a transaction that reads and then writes, if another wrote in between.

    Prefect answers 503 then, and a form in the browser is lost. One that locks first just waits.
    """
    return "BEGIN IMMEDIATE" if statement == "BEGIN DEFERRED" else statement, parameters


def migrate(database: Path) -> None:
    """A hundred migrations take longer than all the rest, so their result is kept for the user."""
    release, stamp = version("prefect"), database.with_name(STAMP)
    stamp.touch()  # it marks the database as ours, and is empty until that is whole
    parts = [Path(f"{database}{end}") for end in ("", "-wal", "-shm", "-journal")]
    if stamp.read_text() and database.exists() and _is_damaged(database):
        aside = f"damaged-{time.time_ns()}-"
        for part in filter(Path.exists, parts):
            part.rename(part.with_name(aside + part.name))
        print(
            f"{WARNING}Prefect's history {database} is damaged, so a new one begins. The map is "
            f"not affected. The old file is now {aside}{database.name}.",
            flush=True,
        )
    is_new = not (stamp.read_text() and database.exists())
    if not is_new and stamp.read_text() == release:
        return
    template = platformdirs.user_cache_path("ct-ingest") / f"prefect-{release}.db"
    if is_new:
        stamp.write_text("")
        for unfinished in parts:
            unfinished.unlink(missing_ok=True)
    if is_new and os.access(template, os.R_OK) and not _is_damaged(template):
        shutil.copyfile(template, database)
    else:
        from prefect.server.database import provide_database_interface

        asyncio.run(provide_database_interface().create_db())
        if is_new:
            with suppress(OSError, sqlite3.Error):
                _keep_copy(database, template)
    unfinished = stamp.with_suffix(".new")
    unfinished.write_text(release)
    unfinished.replace(stamp)  # never empty beside a history that has runs


def _is_damaged(database: Path) -> bool:
    try:
        with closing(sqlite3.connect(database, timeout=60)) as db:
            db.execute("SELECT 1 FROM flow_run LIMIT 1").fetchall()
            return bool(db.execute("PRAGMA quick_check(1)").fetchone() != ("ok",))
    except sqlite3.DatabaseError as error:
        damage = sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR
        return error.sqlite_errorcode & 0xFF in damage


def _keep_copy(database: Path, template: Path) -> None:
    template.parent.mkdir(parents=True, exist_ok=True)
    unfinished = template.with_suffix(f".{os.getpid()}")
    with closing(sqlite3.connect(database)) as old, closing(sqlite3.connect(unfinished)) as new:
        old.backup(new)
    unfinished.replace(template)


if __name__ == "__main__":
    main(socket.socket(fileno=int(sys.argv[1])), sys.argv[2] == "temporary")
