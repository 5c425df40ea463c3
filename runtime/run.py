"""A run: one command from its start to its end, with its record and its workspace."""

import getpass
import os
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from pymysql import MySQLError

from common.errors import IngestError, Refused
from common.text import time_text
from db import lock
from db.connection import Database
from db.intents import Wave
from db.journal import Journal, read_journal
from db.lock import Busy, take_lock
from planning.request import Request
from report.progress import Watcher
from runtime.database import Server, explained
from runtime.recorder import Recorder
from runtime.scratch import new_scratch_name
from runtime.settings import Settings
from runtime.workspace import Workspace
from stages.heads import Places
from stages.importing import clean_up
from stages.map_server import MapServer
from stages.myisam import restarted_while_writing
from stages.pieces import Pieces
from stages.retries import Failures, MapChanged, StartOver, TryAgain, has_lost_scratch
from stages.stage import FEW_ROWS, Stage


class Run(Recorder):
    workspace: Workspace  # once it is open
    request: Request  # of `ingest run`

    def __init__(
        self,
        command: str,
        settings: Settings,
        watcher: Watcher | None = None,
        *,
        creates: bool = False,
        folders: Sequence[Path] = (),
        writes: bool = True,
        wait: bool = False,
        storage_token: str | None = None,
        shares: bool = False,
    ) -> None:
        """`command` names the run in reports. The `watcher` hears of its progress.

        A run that `creates` makes the map if there is none. A cluster's workers must be able to
        read the `folders`. If another run has the map's lock, this one is refused, unless it is
        told to `wait`, or only reads and `shares` the map.
        """
        super().__init__(command, settings, watcher or Watcher())
        self.creates, self.writes = creates, writes
        self.keeps_waiting: Callable[[], bool] = lambda: wait  # asked about once a second
        self.has_waited = False
        self.next_look_at_files, self.wave_at_last_look = 0.0, -1  # see `compact_if_due`
        self.storage_token, self._shares = storage_token, shares
        self.folders = folders
        self.is_writing = False  # other writers are shut out, and accounted for
        self.may_change_root = writes
        self.map_server = MapServer(
            settings.map_server_unit, self.record, self.say, self.note, settings.map_server_stopped
        )
        self._is_open, self._failures = False, Failures()
        self._lost: Exception | None = None  # the error that names a lost scratch file
        self._scratch_name = new_scratch_name()
        self._exit, self._outermost = ExitStack(), ExitStack()

    def __enter__(self) -> Self:
        self._exit.enter_context(self._outermost)
        # After the lock is free, and while a private MySQL is still up.
        self._exit.callback(self.report_health)
        self.save()
        return self

    def __exit__(self, *error: Any) -> None:
        try:
            self.end(error[1])
        finally:
            self._exit.__exit__(*error)

    def report_health(self) -> None:
        """Called at the run's end. A session passes the map's health on here."""

    @property
    def has_opened(self) -> bool:
        return hasattr(self, "workspace")

    @property
    def db(self) -> Database:
        return self.workspace.db

    @property
    def journal(self) -> Journal:
        return self.workspace.journal

    @property
    def places(self) -> Places:
        return Places(self.settings.source, self.folders)

    def take(self, request: Request) -> None:
        self.request, self.folders = request, request.folders
        self.may_change_root = request.until != "copy"

    def open(self) -> None:
        """Take the lock, check the server and start the workers, unless that is done."""
        if self.has_opened:
            return
        with self.timed("checks"), explained(Refused):
            self._server = self._outermost.enter_context(Server(self.settings, self.watcher))
            self._wait_for_turn()
        self._exit.callback(self._let_go, True)
        self.tally.start_at(self.journal.state)
        self.save()

    def take_turn(self) -> bool:
        """For a follower, which has given the lock up. Returns False if another command has it."""
        if not lock.take_turn(self.db):
            return False
        self.db.commit()
        stored = read_journal(self.db)
        if stored.model_copy(update={"holder": self._holder}) != self.journal.state:
            self._let_go()
            self._reopen()
        elif stored != self.journal.state:  # a command has had the map, and changed no row
            clean_up(self.db, self.settings.mysql_folder)
            self.journal.state = stored
            self.journal.set_holder(self._holder)
        self.workspace.scratch.folder.mkdir(parents=True, exist_ok=True)
        return True

    def give_way(self) -> None:
        """A map server that had to stay down is started, so the next turn takes over again."""
        if self.map_server.stays_down:
            self.map_server.start(self.journal)
            self.map_server.stays_down = self.is_writing = False
        lock.give_way(self.db)

    def forget_steps(self) -> None:
        """Between two waves of a run that lasts for years."""
        self.record.stages, self.milestones, self._failures = [], set(), Failures()

    @contextmanager
    def step(self) -> Iterator[None]:
        """Work on the map that can be repeated. What it wrote is on disk when it ends."""
        try:
            if self.has_opened and not self._is_open:
                self._reopen()
            if (lost := self._lost) and self.writes:
                # The second time, more than one file is at fault.
                path = getattr(lost, "path", None) if self._failures.count < 2 else None
                self.workspace.scratch.recover(path)
                self._lost = None
            if self.is_writing:
                self.map_server.keep_redo_log_on(self.db)
            yield
            if self.is_writing:  # so that a crash of MySQL costs only the step that it hits
                self.db.make_durable()
        except TryAgain:
            raise
        except Exception as error:
            raise self._after_failure(error) from error

    @contextmanager
    def stage(self, name: str, wave: Wave | None = None) -> Iterator[Stage]:
        """A step with workers, a progress bar and a line in the report."""
        with self.step():
            workspace = self.workspace
            with self.timed(name, wave, workspace.mysql) as meter:
                is_large = wave and wave.new_size >= self.settings.pieces_from
                kept = Pieces(workspace.db, workspace.scratch.folder) if is_large else None
                spare = int(self.settings.keep_free)
                yield Stage(
                    workspace.db,
                    workspace.scratch.folder,
                    workspace.workers,
                    meter,
                    self.note,
                    kept,
                    spare,
                    few=min(FEW_ROWS, int(self.settings.pieces_from)),
                )

    def end(self, error: BaseException | None = None) -> None:
        if error and self.record.status == "running" and self.has_opened:
            with suppress(MySQLError, IngestError, OSError):
                self._wind_up_after_error()
        super().end(error)

    def wind_up(self, journal: Journal) -> None:
        """Note where the map stands, and start the map server again if it may serve."""
        self.note_map(journal.db, self.writes)
        if self.writes:
            if journal.state.myisam_server_start and not journal.state.unfinished:
                journal.set_myisam_server_start(None)
            self.map_server.start(journal)

    def _wind_up_after_error(self) -> None:
        """The old connection can be in mid-statement."""
        self._let_go()
        with Database(replace(self.workspace.workers.target, lock=None)) as db:
            take_lock(db)
            self.wind_up(Journal(db))

    def _open_workspace(self) -> bool:
        """Returns whether the map is as this run left it."""
        places = self.folders, self._scratch_name
        server = self.map_server if self.may_change_root and not self.has_opened else None
        workspace = Workspace(
            self._server, self.settings, *places, self.creates, self.writes, self._shares, server
        )
        try:
            is_ours = workspace.journal.state.holder == self._holder
            is_as_left = is_ours and not restarted_while_writing(workspace.journal)
            workspace.sign(self._holder)
        except BaseException:
            workspace.close()
            raise
        self.workspace, self._is_open = workspace, True
        for text in workspace.advice:
            self.note(text)
        return is_as_left

    def _wait_for_turn(self) -> bool:
        """Returns whether the map is as this run left it."""
        while True:
            try:
                return self._open_workspace()
            except Busy as busy:
                if not (busy.is_followed or self.keeps_waiting()):
                    raise
                if not self.has_waited:
                    self.watcher.say(f"Waiting for its turn. {busy}")
                self.has_waited = True

    def _reopen(self) -> None:
        if not self._failures.reconnect(self._wait_for_turn):
            self.is_writing = False
            raise StartOver("The map may have changed while the run was cut off.")

    def _after_failure(self, error: Exception) -> Exception:
        """Gives what to raise. If that is a retry, the run is made ready for it."""
        if not self.has_opened:
            return error
        scratch = self.workspace.scratch.folder.parent
        verdict = self._failures.judge(error, scratch, progress=len(self.milestones))
        if not isinstance(verdict, TryAgain):
            return verdict
        if isinstance(error, MapChanged):
            self.is_writing = False  # so that the flow takes the map over again
        else:
            self._let_go()
        if has_lost_scratch(error, scratch):
            self._lost = error
        again = "Starting over." if isinstance(verdict, StartOver) else "Trying again."
        self.watcher.warn(f"{verdict} {again}")
        self._failures.pause()
        return verdict

    def _let_go(self, for_good: bool = False) -> None:
        self._is_open = False
        if for_good:
            self.workspace.scratch.close(has_failed=bool(self.error))
        self.workspace.close()

    @property
    def _holder(self) -> str:
        record, user = self.record, str(os.getuid())
        with suppress(KeyError, OSError):
            user = getpass.getuser()
        place = f"process {os.getpid()} of {user} on {socket.gethostname()}"
        since = time_text(record.started)
        return f"`ingest {record.command}` ({place}, run {record.id}, since {since})"
