"""Keeping a run's record, from its first second to whatever ends it."""

import secrets
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from datetime import UTC, datetime

import psutil

from common.errors import IngestError, Refused
from db.connection import Database
from db.intents import Wave
from db.keys import has_rows
from db.tree import read_root
from report.history import sign_of_life
from report.progress import Watcher
from report.record import OVERHEAD, RunRecord, StageRecord
from report.store import save_run, thin_out
from runtime.folder_checks import may_keep_records
from runtime.settings import Settings, cores
from runtime.tally import Tally
from stages.meter import Meter

FETCHES = "fetches"  # a folder of records, beside that of the runs
_SECONDS_BETWEEN_SAVES = 10


class Recorder:
    records = "runs"  # their folder, in the data folder

    def __init__(self, command: str, settings: Settings, watcher: Watcher) -> None:
        self.settings, self.watcher = settings, watcher
        started = datetime.now(UTC)
        name = f"{started:%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"
        self.record = RunRecord(id=name, command=command, started=started, cores=cores())
        self.tally = Tally(self.record)
        self.error: BaseException | None = None
        self.milestones: set[tuple[str, int]] = set()  # each step, and how many jobs it got through
        self._next_save = time.monotonic() + _SECONDS_BETWEEN_SAVES
        self._alive: ExitStack | None = None
        self._is_quiet = False

    def say(self, text: str) -> None:
        """To the watcher of the moment: a flow run puts its own in place."""
        self.watcher.say(text)

    def note(self, text: str) -> None:
        """Tell the operator now, once, and keep it for the report."""
        if text not in self.record.notes:
            self.record.notes.append(text)
            self.watcher.warn(text)

    @contextmanager
    def quietly(self) -> Iterator[None]:
        """The stages in this block show no progress, since they come every few seconds."""
        self._is_quiet = True
        try:
            yield
        finally:
            self._is_quiet = False

    @contextmanager
    def timed(
        self, name: str, wave: Wave | None = None, mysql: psutil.Process | None = None
    ) -> Iterator[Meter]:
        """A line of the report, and a progress bar unless it is overhead."""
        line = StageRecord(name=name, start=self._elapsed(), running=True)
        if wave:
            line.server, line.wave = wave.title, wave.number
        label = step_label(name, wave)
        quiet = nullcontext(lambda *_: None)
        with quiet if name in OVERHEAD or self._is_quiet else self.watcher.progress(label) as show:

            def advance(done: int, total: int, unit: str) -> None:
                show(done, total, unit)
                self._save_now_and_then()

            meter = Meter(line, advance, None if name in ("copy", "parse") else mysql)
            self.record.stages.append(line)
            try:
                yield meter
                self.milestones.add((label, -1))
            finally:
                meter.stop()
                line.running = False
                self.milestones.update((label, job) for job in range(meter.finished_jobs))
                self.record.scratch_peak = max(self.record.scratch_peak, meter.scratch_peak)
        self._save_now_and_then()

    def note_map(self, db: Database, has_written: bool) -> None:
        root = read_root(db)
        self.record.root = root.hex() if root else None
        if has_written:
            self.tally.refresh(db)
            if has_rows(db, "dirty"):
                self.record.outcome = (
                    "The tree is behind the tables, so the root lacks the latest changes. "
                    "`ingest smt` brings it up to date."
                )

    def end(self, error: BaseException | None = None) -> None:
        """Only the first call counts."""
        record = self.record
        if record.status != "running":
            return
        self.error = error
        if isinstance(error, Exception):
            record.status, record.error = "failed", str(error)
            record.refused_at_terminal = isinstance(error, Refused) and sys.stderr.isatty()
        elif error:
            record.status = "interrupted"
        elif record.error:  # the work came to its end, and found the map damaged
            record.status = "failed"
        else:
            falls_short = record.unreadable_bundles or (self.settings.strict and record.rejected)
            record.status = "incomplete" if falls_short else "done"
        self.tally.close(has_failed=isinstance(error, Exception))
        self.save()
        if self._alive:
            self._alive.close()
            if record.idle and record.servers:  # it has looked, so it stands for the older ones
                thin_out(self.settings.data_folder / self.records)

    def save(self) -> None:
        self.record.seconds, self._next_save = self._elapsed(), time.monotonic()
        self._next_save += _SECONDS_BETWEEN_SAVES
        try:
            if may_keep_records(self.settings, has_begun=self.tally.has_started):
                folder = self.settings.data_folder / self.records
                if not self._alive:
                    self._alive = ExitStack()
                    self._alive.enter_context(sign_of_life(folder, self.record.id))
                save_run(folder, self.record)
        except IngestError as error:
            self.note(str(error))

    def _save_now_and_then(self) -> None:
        self.record.seconds = self._elapsed()
        if time.monotonic() > self._next_save:
            self.save()

    def _elapsed(self) -> float:
        return (datetime.now(UTC) - self.record.started).total_seconds()


def step_label(name: str, wave: Wave | None) -> str:
    return f"{name} {wave.title} wave {wave.number}" if wave else name
