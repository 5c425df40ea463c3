"""Handing a run its planned waves one by one, and keeping its record of each log up to date."""

from collections.abc import Sequence
from dataclasses import replace

from common.errors import IngestError, Refused
from ctmap.bundles import Bundle, bundle_named
from ctmap.grown import may_outgrow
from ctmap.logs import Log
from db import ledger
from db.intents import Wave
from db.journal import OpenRequest
from db.keys import empty
from db.preflight import tuning_advice
from db.setup import database_bytes
from planning.advice import shortfall
from planning.facts import (
    backlogs_for,
    expired_note,
    open_request_for,
    planner_for,
    remaining_logs,
    source_files,
)
from planning.import_advice import why_sql
from planning.pending import Backlog
from planning.waves import Planner
from report.record import DiskLimits, ServerStatus
from runtime.bundle_faults import report_unreadable
from runtime.run import Run
from runtime.scratch import bytes_in_scratch
from runtime.sql_or_import import may_import
from stages.copy import Copies
from storage.copying.deletion import delete_copies
from storage.iobench.limits import recent_or_measure, stored_limits

WORTH_MEASURING, WORTH_TUNING = 100 * 10**6, 10**9


class WaveQueue:
    def __init__(self, run: Run) -> None:
        """Find out what is pending, and refuse a job of which nothing fits."""
        self._run, self._request, self._number = run, run.request, 0
        self._only_copy, self._size_before = run.request.until == "copy", database_bytes(run.db)
        self._open = open_request_for(
            run.db, run.request, run.settings.for_planning, run.journal.state
        )
        run.record.as_of = self._open.as_of
        self.backlogs, notes = backlogs_for(run.db, run.request, self._open, run.watcher)
        for note in notes:
            run.note(note)
        run.tally.refresh(run.db)
        self.has_news, self._work, self._bytes = False, 0.0, 0
        for backlog in self.backlogs:
            self._take_stock(backlog)
        self._load = run.settings.load
        # Only if a wave would be imported, since the canary takes a moment.
        if self._planner().imports(self.backlogs) and not may_import(run):
            self._load = "sql"
        planner = self._planner()
        if short := shortfall(planner, self.backlogs):
            if not any(planner.waves(self.backlogs)):
                raise (IngestError if run.is_writing else Refused)(short)
            run.note(short)
        is_large = sum(each.size for each in self.backlogs) > WORTH_TUNING
        if self.has_news and is_large and run.settings.db:
            for advice in tuning_advice(run.db):
                run.note(advice)
        if self._is_pending and not self._only_copy:
            # A request that has had no wave yet must not take this request's waves for its own.
            last = run.journal.state.last_wave
            others = [
                each.model_copy(update={"first_wave": 0}) if each.first_wave > last else each
                for each in self._other_requests
            ]
            self._remember([*others, self._open])
            if run.settings.as_of:
                run.journal.set_as_of_chosen(True)

    def measure_disks(self) -> None:
        run, settings = self._run, self._run.settings
        array = settings.store or run.workspace.scratch.folder
        places = settings.data_folder / "io", array, source_files(self.backlogs)
        if any(each.uncopied or each.size > WORTH_MEASURING for each in self.backlogs):
            limits = recent_or_measure(*places, run.watcher.say)
        else:
            limits = stored_limits(*places)
        run.record.limits = DiskLimits(**dict(zip(DiskLimits.model_fields, limits, strict=True)))

    def next_wave(self) -> tuple[Wave, Copies] | None:
        """Planned anew each time, from the space that is free now."""
        if not self._is_pending:
            return None
        run, planner = self._run, self._planner()
        if not (planned := next(planner.waves(self.backlogs), None)):
            raise IngestError(f"Stopped before a disk fills. {shortfall(planner, self.backlogs)}")
        if planned.way == "import" and not may_import(run):  # the first plan may have had none
            self._load = "sql"
            return self.next_wave()
        self._portions = planned.portions
        if self._load == "auto" and planned.way == "sql" and not self._only_copy:
            run.watcher.say(why_sql(planned))
        self._work += planned.work
        self._bytes += sum(bundle.size for _, bundles in planned.portions for bundle in bundles)
        run.record.work_per_byte = self._work / self._bytes if self._work and self._bytes else 1
        self._number = max(self._number, run.journal.state.last_wave) + 1
        to_copy, to_read = [], []
        for backlog, bundles in planned.portions:
            del backlog.pending[: len(bundles)]
            run.tally.log(backlog.log.folder).status = "running"
            to_read.append(Log(backlog.log.folder, str(backlog.folder), tuple(bundles)))
            to_copy += [replace(backlog.log, bundles=tuple(bundles))] if backlog.store else []
        wave = Wave(
            number=self._number,
            logs=to_read,
            as_of=self._open.as_of,
            overwrite=run.settings.on_duplicate == "overwrite",
            first_of_request=self._open.first_wave,
            last_of_request=not self._is_pending,
            until=None if self._request.until == "copy" else self._request.until,
            load=planned.way,
            expires=self._request.expires,
            lacks_room_aside=planned.lacks_room_aside,
            map_bytes=planner.map_size.size or self._size_before,
        )
        run.save()
        return wave, Copies(to_copy, next((b.store for b in self.backlogs if b.store), None))

    def close_wave(self, copies: Copies) -> None:
        run = self._run
        for (folder, bundle), reason in copies.failed.items():
            report_unreadable(run, folder, bundle.name, reason)
        run.tally.refresh(run.db)
        for backlog, bundles in self._portions:
            backlog.uncopied.difference_update(bundles)
            self._delete_copies(backlog, () if self._only_copy else bundles)
            self._update_status(backlog)
        if not self._only_copy:
            run.workspace.scratch.clear()
        run.save()

    def close(self) -> None:
        run, record = self._run, self._run.record
        if not self._only_copy:
            # An open request whose logs this one has finished has nothing left to do.
            logs = set(self._open.logs if not run.settings.limit_bundles else ())
            self._remember([e for e in self._other_requests if e.force or set(e.logs) - logs])
            run.tally.count_growth(self._size_before, database_bytes(run.db))
        record.remaining = remaining_logs(
            run.db, self._request, run.settings.for_planning, self._planner(), record
        )
        for log in record.servers:
            if log.expired * 2 > log.rows:
                rows = "the rows" if len(record.servers) == 1 else f"the rows of {log.name}"
                run.note(expired_note(log.expired / log.rows, self._open.as_of, rows))
        if not record.work and not record.unreadable_bundles:
            record.idle, record.outcome = True, "Nothing new."

    @property
    def _is_pending(self) -> bool:
        return any(backlog.pending for backlog in self.backlogs)

    @property
    def _other_requests(self) -> list[OpenRequest]:
        requests = self._run.journal.state.requests
        return [each for each in requests if each.signature != self._open.signature]

    def _remember(self, requests: list[OpenRequest]) -> None:
        journal = self._run.journal
        if requests != journal.state.requests:
            journal.set_open_requests(requests)
            journal.db.make_durable()
        if not requests and not journal.state.intent:
            empty(journal.db, "ingest_overwritten")

    def _planner(self) -> Planner:
        run, db = self._run, self._run.db
        settings, reusable = run.settings.for_planning, bytes_in_scratch(run.settings, db)
        return planner_for(db, self._request, settings, self._open, db, reusable, self._load)

    def _take_stock(self, backlog: Backlog) -> None:
        run, log, as_of = self._run, backlog.log, self._open.as_of
        if self._request.is_scheduled and (note := backlog.leave_pruned()):
            run.note(note)
        for bundle in backlog.touched:
            ledger.record_new_mtime(run.db, log.folder, bundle)
        ledger.refresh_log_sizes(run.db, log.folder)
        present = {*(name for name, _ in log.foreign), *(bundle.name for bundle in log.bundles)}
        known = ledger.unreadable_bundles(run.db, log.folder)
        ledger.forget_unreadable(
            run.db, log.folder, {n for n in known - present if _is_gone(n, log)}
        )
        run.db.commit()
        for name, reason in log.foreign:
            report_unreadable(run, log.folder, name, reason)
        run.tally.log(log.folder).unreadable_bundles = len(run.tally.unreadable(log.folder))
        self._delete_copies(backlog, sorted(set(log.bundles) - set(backlog.pending)))
        self._update_status(backlog)
        self.has_news |= not self._only_copy and any(b.name not in known for b in backlog.pending)
        live = backlog.sample.density(int(as_of.timestamp())).live_share
        if live < 0.5 and backlog.size > WORTH_MEASURING:
            run.watcher.warn(expired_note(1 - live, as_of, f"a sample of {log.name}"))

    def _delete_copies(self, backlog: Backlog, finished: Sequence[Bundle]) -> None:
        """An unreadable copy goes even without --delete-copies, so that it is copied again."""
        unreadable = self._run.tally.unreadable(backlog.log.folder)
        all_go = self._run.settings.delete_copies
        going = [each for each in finished if all_go or each.name in unreadable]
        going += backlog.outgrown_copies()
        if backlog.store and going:
            self._run.db.make_durable()
            delete_copies(backlog.log, going, backlog.store)

    def _update_status(self, backlog: Backlog) -> None:
        log = self._run.tally.log(backlog.log.folder)
        status: ServerStatus = "done" if log.bundles else "unchanged"
        if backlog.pending:
            status = "pending"
        elif log.unreadable_bundles:
            status = "incomplete"
        elif not backlog.log.bundles:
            status = "skipped"
        elif self._only_copy:
            status = "copied"
        log.status = status


def _is_gone(name: str, log: Log) -> bool:
    """A bundle that went missing stays on record, unless a longer one has taken its place."""
    old = bundle_named(name, 0, 0)
    return not old or any(may_outgrow(bundle, old) for bundle in log.bundles)
