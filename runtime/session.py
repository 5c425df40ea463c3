"""One command's hold on the map: its server, lock, workers, scratch folder and record."""

import getpass
import os
import secrets
import socket
import time
from collections.abc import Callable, Sequence
from concurrent import futures
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

from pymysql import MySQLError

from ctmap.errors import IngestError, Refused
from ctmap.text import printable, time_text
from db.connection import Database
from db.lock import Busy, take_lock
from db.preflight import check_server, enable_redo_log
from db.process import server_process
from db.setup import check_schema, create_missing, table_engines
from db.state import read_state
from db.target import Target
from db.tree import read_root
from report.progress import Watcher
from report.record import RunRecord
from report.store import save_run
from runtime.database import Server, explained, no_map, select_map
from runtime.retries import Retries
from runtime.settings import Settings, cores
from runtime.tally import Tally
from runtime.workspace import fresh_scratch, started_workers
from stages.map_server import restart_map_server
from stages.stage import Context

T = TypeVar("T")


class Session:
    """Entering takes the lock and checks the server. `run` then does the command's work."""

    context: Context

    def __init__(
        self,
        command: str,
        settings: Settings,
        watcher: Watcher,
        *,
        creates: bool = False,
        writes: bool = True,
        wait: bool = False,
        folders: Sequence[Path] = (),
    ) -> None:
        """`wait` for another run's lock. A cluster must see the `folders`."""
        self.settings, self.watcher = settings, watcher
        self.creates, self._writes, self._wait, self._folders = creates, writes, wait, folders
        started = datetime.now(UTC)
        name = f"{started:%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"
        self.record = RunRecord(id=name, command=command, started=started, cores=cores())
        self.tally = Tally(self.record)
        self.is_writing = False  # the map server is stopped, and earlier work is finished
        self._server = Server(settings, watcher)
        self._attempt = ExitStack()

    def __enter__(self) -> "Session":
        with ExitStack() as stack, explained(Refused):
            stack.enter_context(self._server)
            stack.enter_context(self._attempt)
            self._open()
            self._held = stack.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._held.__exit__(*error)  # type: ignore[arg-type]

    def run(self, work: Callable[["Session"], T]) -> T:
        """Do the work, and again after a passing error. Recovery is its normal first step."""
        try:
            with explained():
                result = self._with_retries(work)
            self.record.status = "incomplete" if self.tally.falls_short(self.settings) else "done"
        except BaseException as error:
            self.record.status = "failed" if isinstance(error, Exception) else "interrupted"
            self.record.error = str(error) if isinstance(error, Exception) else None
            if self.record.status == "interrupted":
                self.tally.interrupt()
            with suppress(MySQLError, IngestError, OSError):
                self._wind_up_after_error()
            raise
        finally:
            self.save_record()
        return result

    def save_record(self) -> None:
        self.record.seconds = (datetime.now(UTC) - self.record.started).total_seconds()
        try:
            save_run(self.settings.data_folder / "runs", self.record)
        except IngestError as error:
            self.watcher.warn(str(error))

    def watch_with(self, watcher: Watcher) -> None:
        self.watcher = watcher
        self.context = replace(self.context, watcher=watcher)

    def _with_retries(self, work: Callable[["Session"], T]) -> T:
        retries, is_open = Retries(self.context), True
        while True:
            try:
                if not is_open:
                    self._open()
                futures.wait(self._workers.starting)  # or that would count as the first stage
                result = work(self)
                self._wind_up(self.context)
                return result
            except Exception as error:
                pause = retries.pause_after(error, self.context)
                self.watcher.warn(f"{printable(str(error))} Trying again in {pause:g}s.")
            self._attempt.close()
            is_open = False
            time.sleep(pause)

    def _open(self) -> None:
        settings, hold, self.is_writing = self.settings, self._attempt.enter_context, False
        if not self.creates and not self._server.exists:
            raise no_map(settings)
        db = hold(self._server.connect())
        target = self._lock(db)
        if not self.creates and not select_map(db):
            raise no_map(settings)
        advice = _check_for_writing(db, settings) if self._writes else []
        scratch = hold(fresh_scratch(settings, db))
        self._workers = workers = hold(started_workers(settings, target, scratch, self._folders))
        if self._writes:
            create_missing(db, settings.engine)
        state, engines = read_state(db), table_engines(db)
        self.context = Context(
            db, target, state, workers.executor, workers.for_parsing, workers.for_database, scratch,
            self.watcher, self.record, server_process(db), engines["certs"] == "myisam",
        )  # fmt: skip
        self.tally.start_at(state)
        if "ingest_state" in engines:
            state.holder = _holder(self.record)
            with suppress(*([] if self._writes else [MySQLError])):  # SELECT is enough to verify
                self.context.save()
        for text in advice:
            self.context.note(text)

    def _lock(self, db: Database) -> Target:
        told = False
        while True:
            try:
                return take_lock(db)
            except Busy as busy:
                if not self._wait:
                    raise
                if not told:
                    self.watcher.say(f"Waiting for its turn. {busy}")
                told = True

    def _wind_up(self, context: Context) -> None:
        root = read_root(context.db)
        self.record.root = root.hex() if root else None
        if self._writes:
            self.tally.refresh(context.db)
            if context.state.myisam_server_start and not context.state.unfinished:
                context.state.myisam_server_start = None
                context.save()
            restart_map_server(context)

    def _wind_up_after_error(self) -> None:
        """The old connection can be in mid-statement, and its state ahead of the stored one."""
        self._attempt.close()
        with Database(replace(self.context.target, lock=None)) as db:
            take_lock(db)
            self._wind_up(replace(self.context, db=db, state=read_state(db)))


def _check_for_writing(db: Database, settings: Settings) -> list[str]:
    """Refuses a server or a map that we cannot write to. Gives advice for the operator."""
    advice = list(check_server(db, settings.db_processes + 1))
    check_schema(db, settings.engine)
    read_state(db)
    if enable_redo_log(db):
        advice.append("InnoDB's redo log was off, as the map server leaves it. It is on now.")
    return advice


def _holder(record: RunRecord) -> str:
    user = str(os.getuid())
    with suppress(KeyError, OSError):
        user = getpass.getuser()
    place = f"process {os.getpid()} of {user} on {socket.gethostname()}"
    return (
        f"`ingest {record.command}` ({place}, run {record.id}, since {time_text(record.started)})"
    )
