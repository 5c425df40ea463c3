"""`ingest run`: for each log, wave by wave: check space, copy, parse, store."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from ctmap.errors import IngestError, Refused
from ctmap.logs import Bundle, Log
from ctmap.parse import Parsed
from db import ledger
from db.keys import empty, has_rows
from db.preflight import tuning_advice
from db.setup import database_bytes
from db.state import Job, Wave
from flows.prefetch import Copier
from flows.recovery import begin_writing, needs_recovery, tree_lags
from flows.wave import finish_dirty, store_wave
from planning.dry_run import backlogs_for, expired_note, job_for, planner_for, source_files
from planning.pending import Backlog
from planning.request import Request
from planning.space import PlannedWave, Planner
from report.record import DiskLimits, RemainingLog, ServerStatus
from runtime.session import Session
from stages.coalesce import coalesce
from stages.findings import bundle_notes
from stages.parse import parse
from storage.copying import delete_copies
from storage.iobench import recent_or_measure, stored_limits

_WORTH_MEASURING, _WORTH_TUNING = 100 * 10**6, 10**9


def run_logs(session: Session, request: Request) -> None:
    context, record = session.context, session.record
    db, only_copy = context.db, request.until == "copy"
    for log, _ in request.logs:
        session.tally.server(log.folder)
    size_before = database_bytes(db)
    if not only_copy and needs_recovery(context):
        begin_writing(session)
    job = job_for(db, request, session.settings, context.state)
    record.as_of = job.as_of
    backlogs, notes = backlogs_for(db, request, job, session.watcher)
    for note in notes:
        context.note(note)
    planner = planner_for(db, request, session.settings, job)
    _prepare(session, backlogs, planner)
    if not only_copy and any(backlog.pending for backlog in backlogs):
        _set_job(session, job)
    _run_waves(session, request, job, backlogs)
    if not only_copy:
        _finish_map(session, request)
        if context.state.job and context.state.job.signature == job.signature:
            _set_job(session, None)
    session.tally.refresh(db)
    record.database_growth = database_bytes(db) - size_before
    record.remaining = _remaining(session, request.others)
    if record.expired * 2 > record.rows:
        context.note(expired_note(record.expired / record.rows, job.as_of, "the rows"))


def _set_job(session: Session, job: Job | None) -> None:
    context = session.context
    old = context.state.job
    if (old and old.signature) != (job and job.signature):
        if old and job:
            context.watcher.warn(
                "Another `ingest run` was left between two waves. If it is run again, it counts "
                "as a new run: its finished bundles stay, unless it has --force."
            )
        context.state.job = None
        context.save()  # first: the old job must not go on without its list
        empty(context.db, "ingest_overwritten")
        context.state.job = job
        context.save()


def _prepare(session: Session, backlogs: Sequence[Backlog], planner: Planner) -> None:
    """Say what lies ahead, measure the disks, and stop the map server if there is news."""
    context, settings, news = session.context, session.settings, False
    session.tally.refresh(context.db)
    for backlog in backlogs:
        log = backlog.log
        for bundle in backlog.touched:
            ledger.record_new_mtime(context.db, log.folder, bundle)
        context.db.commit()
        _delete_copies(session, backlog, sorted(set(log.bundles) - set(backlog.pending)))
        _update_status(session, backlog, planner.only_copy)
        known = ledger.unreadable_bundles(context.db, log.folder)
        news |= any(bundle.name not in known for bundle in backlog.pending)
        live = backlog.sample.density(int(planner.as_of.timestamp())).live_share
        if live < 0.5 and backlog.size > _WORTH_MEASURING:
            session.watcher.warn(expired_note(1 - live, planner.as_of, f"a sample of {log.name}"))
    if shortfall := planner.shortfall(backlogs):
        if not any(planner.waves(backlogs)):
            raise (IngestError if session.is_writing else Refused)(shortfall)
        context.note(shortfall)
    places = settings.data_folder / "io", settings.store or context.scratch, source_files(backlogs)
    if any(each.uncopied or each.size > _WORTH_MEASURING for each in backlogs):
        limits = recent_or_measure(*places, session.watcher.say)
    else:
        limits = stored_limits(*places)
    session.record.limits = DiskLimits(**dict(zip(DiskLimits.model_fields, limits, strict=True)))
    if news and not planner.only_copy:
        is_large = sum(each.size for each in backlogs) > _WORTH_TUNING
        if is_large and settings.db and not context.myisam:
            for advice in tuning_advice(context.db):
                context.note(advice)
        begin_writing(session)


def _run_waves(session: Session, request: Request, job: Job, backlogs: Sequence[Backlog]) -> None:
    number = session.context.state.last_wave
    with Copier(session.context, session.settings.copy_streams) as copier:
        while any(backlog.pending for backlog in backlogs):
            # Planned anew each time, from the space that is free now.
            planner = planner_for(session.context.db, request, session.settings, job)
            planned, following = [*islice(planner.waves(backlogs), 2), None, None][:2]
            if not planned:
                raise IngestError(f"Stopped before a disk fills. {planner.shortfall(backlogs)}")
            backlog, number = planned.backlog, max(number, session.context.state.last_wave) + 1
            session.tally.server(backlog.log.folder).status = "failed"  # until the wave is through
            copied = _copy(session, copier, planned, number)
            if request.until != "copy":
                if following and planner.fits(_beside(planned, following)):
                    copier.start(following, number + 1)
                wave = Wave(
                    number=number,
                    log=Log(backlog.log.folder, str(backlog.folder), copied),
                    as_of=job.as_of,
                    overwrite=session.settings.on_duplicate == "overwrite",
                    last_of_job=not any(each.pending for each in backlogs),
                    until=request.until,
                )
                _ingest(session, wave)
                _delete_copies(session, backlog, copied)
            session.tally.refresh(session.context.db)
            _update_status(session, backlog, planner.only_copy)
            session.save_record()
            copier.wait()


def _copy(session: Session, copier: Copier, wave: PlannedWave, number: int) -> tuple[Bundle, ...]:
    """Take the wave out of its backlog. Gives the bundles that are ready to be parsed."""
    failed = copier.copy(wave, number)
    del wave.backlog.pending[: len(wave.bundles)]
    for name, reason in failed.items():
        _report_unreadable(session, wave.backlog.log, name, reason)
    return tuple(each for each in wave.bundles if each.name not in failed)


def _beside(planned: PlannedWave, following: PlannedWave) -> Counter[str]:
    return Counter({**planned.need, "copies": following.need["copies"]})


def _ingest(session: Session, wave: Wave) -> None:
    context, log = session.context.about(wave.log.name, wave.number), wave.log
    entries = ledger.entries(context.db, log.folder)
    readable: dict[Bundle, Parsed] = {}
    for bundle, parsed in zip(log.bundles, parse(context, wave), strict=True):
        if parsed.unreadable:
            _report_unreadable(session, log, bundle.name, parsed.unreadable)
        else:
            readable[bundle] = parsed
    for note in bundle_notes(log, readable, entries):
        context.note(note)
    if readable:
        begin_writing(session)
        wave.log = replace(log, bundles=tuple(readable))
        wave.checksums = [each.checksum for each in readable.values()]
        store_wave(context, wave, list(readable.values()))
    for file in context.scratch.iterdir():
        file.unlink(missing_ok=True)


def _report_unreadable(session: Session, log: Log, name: str, reason: str) -> None:
    session.tally.unreadable(log.folder).add(name)
    ledger.record_unreadable(session.context.db, log.folder, name, reason)
    session.context.db.commit()
    session.context.note(f"{log.name}: {name} is unreadable ({reason}). It stays pending.")


def _delete_copies(session: Session, backlog: Backlog, finished: Sequence[Bundle]) -> None:
    """An unreadable copy goes even without --delete-copies, so that it is copied again."""
    unreadable = session.tally.unreadable(backlog.log.folder)
    going = [each for each in finished if session.settings.delete_copies or each.name in unreadable]
    if backlog.store and going:
        session.context.db.make_durable()
        delete_copies(backlog.log, going, backlog.store)


def _update_status(session: Session, backlog: Backlog, only_copy: bool) -> None:
    server = session.tally.server(backlog.log.folder)
    status: ServerStatus = "done" if server.bundles else "unchanged"
    if not backlog.log.bundles:
        status = "skipped"
    elif backlog.pending:
        status = "pending"
    elif server.unreadable_bundles:
        status = "incomplete"
    elif only_copy:
        status = "copied"
    server.status = status


def _finish_map(session: Session, request: Request) -> None:
    """Also with no new bundle, the run does what `dirty` asks for."""
    context = session.context
    if request.until == "coalesce" and has_rows(context.db, "dirty", "NOT coalesced"):
        begin_writing(session)
        coalesce(context)
    elif not request.until and tree_lags(context):
        begin_writing(session)
        finish_dirty(context)


def _remaining(session: Session, logs: Sequence[Log]) -> list[RemainingLog]:
    remaining = []
    for log in logs:
        entries = ledger.entries(session.context.db, log.folder)
        if sizes := [bundle.size for bundle in log.bundles if bundle.name not in entries]:
            remaining.append(RemainingLog(name=log.name, bundles=len(sizes), bytes=sum(sizes)))
    return remaining
