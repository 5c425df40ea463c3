"""From a request and the ledger to the backlog and the planner. Changes nothing."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ctmap.growth import MapSize
from ctmap.text import size_text, time_text
from db import ledger
from db.connection import Database
from db.keys import has_rows
from db.private_server import Tuning
from db.process import data_folder
from db.setup import database_bytes, table_engines
from db.state import Job, State, read_state
from planning.pending import Backlog, backlog_of, coverage_notes
from planning.request import Request
from planning.space import ROLES, Planner
from report.analysis import seconds_per_byte
from report.progress import Watcher
from report.store import load_runs
from runtime.database import Server, map_if_any
from runtime.settings import Settings
from storage.iobench import stored_limits
from storage.source import is_remote

# Until a run or a measurement is stored: two cores on the reference workload, and a USB disk.
_DEFAULT_SECONDS_PER_BYTE, _DEFAULT_SOURCE_SPEED = 70e-9, 200e6
_EXPIRED_COST = 0.15  # of a live row's time


def job_for(db: Database | None, request: Request, settings: Settings, state: State) -> Job:
    """The unfinished job of this same command, with its clock, or a new one."""
    signature = request.signature(settings)
    if state.job and state.job.signature == signature:
        # Its clock never lags behind a prune, or it would bring back what that deleted.
        cut = ledger.latest_past_cut(db) if db and not settings.as_of else None
        return state.job.model_copy(update={"as_of": max(state.job.as_of, cut or state.job.as_of)})
    as_of = settings.as_of or datetime.now(UTC).replace(microsecond=0)
    return Job(signature=signature, first_wave=state.last_wave + 1, as_of=as_of)


def entries_of(db: Database | None, folder: str) -> dict[str, ledger.Entry]:
    return ledger.entries(db, folder) if db and "ingest_bundles" in table_engines(db) else {}


def backlogs_for(
    db: Database | None, request: Request, job: Job, watcher: Watcher
) -> tuple[list[Backlog], list[str]]:
    """Also gives what the operator should know about the logs."""
    backlogs, notes = [], list[str]()
    for log, store in request.logs:
        entries, redo_before = entries_of(db, log.folder), job.first_wave * request.force
        # A bundle that could not be read again is pending, whatever the ledger has of it.
        failed = ledger.unreadable_bundles(db, log.folder) if db and entries else ()
        trusted = {name: entry for name, entry in entries.items() if name not in failed}
        backlogs.append(backlog_of(log, store, trusted, job.as_of, redo_before, watcher))
        notes += coverage_notes(log, entries)
        if not log.bundles:
            notes.append(f"{log.name} is skipped: its bundled/ folder has no bundle.")
    return backlogs, notes


def planner_for(db: Database | None, request: Request, settings: Settings, job: Job) -> Planner:
    private = None if settings.db else settings.data_folder
    places = settings.store, settings.scratch_folder, data_folder(db) if db else private
    return Planner(
        {role: place for role, place in zip(ROLES, places, strict=True) if place},
        job.as_of,
        int(settings.keep_free),
        settings.wave_bundles,
        settings.delete_copies,
        only_copy=request.until == "copy",
        binary_log=bool(db and db.value("SELECT @@log_bin")),
        map_size=_map_size(db) if db else MapSize(),
    )


def _map_size(db: Database) -> MapSize:
    if not has_rows(db, "certs"):
        return MapSize()
    size, is_ours = database_bytes(db), "ingest_bundles" in table_engines(db)
    # The fewer waves made the map, the more of its pages are still full.
    return MapSize(size, round(size * ledger.share_of_largest_wave(db)) if is_ours else 0)


def source_files(backlogs: Sequence[Backlog]) -> list[Path]:
    local = (each for each in backlogs if not is_remote(each.log.location))
    return [Path(each.log.location, bundle.name) for each in local for bundle in each.pending[:20]]


def expired_note(share: float, as_of: datetime, rows: str) -> str:
    return (
        f"{share:.0%} of {rows} expired before {time_text(as_of)} and stay out of the map. "
        "To map them as they were, give an earlier time with --as-of."
    )


def dry_run(request: Request, settings: Settings, watcher: Watcher) -> dict[str, Any]:
    with map_if_any(settings, watcher) as db:
        state = read_state(db) if db else State()
        job = job_for(db, request, settings, state)
        backlogs, notes = backlogs_for(db, request, job, watcher)
        planner = planner_for(db, request, settings, job)
    waves, shortfall = list(planner.waves(backlogs)), planner.shortfall(backlogs)
    whole = planner.all_waves(backlogs)
    pace = seconds_per_byte(load_runs(settings.data_folder / "runs", watcher.warn))
    speed = stored_limits(settings.data_folder / "io", None, source_files(backlogs))[0]
    servers = []
    for backlog in backlogs:
        live = backlog.sample.density(int(job.as_of.timestamp())).live_share
        if live < 0.5:
            notes.append(expired_note(1 - live, job.as_of, f"a sample of {backlog.log.name}"))
        to_copy = sum(bundle.size for bundle in backlog.uncopied)
        work = 0 if request.until == "copy" else backlog.size * (live + (1 - live) * _EXPIRED_COST)
        ingesting = work * (pace or _DEFAULT_SECONDS_PER_BYTE)
        idle = "unchanged" if backlog.log.bundles else "skipped"
        servers.append(
            {
                "name": backlog.log.name,
                "status": "pending" if backlog.pending else idle,
                "bundles": len(backlog.pending),
                "bytes": backlog.size,
                "copy_bytes": to_copy,
                "database_bytes": sum(w.need["database"] for w in whole if w.backlog is backlog),
                "waves": sum(wave.backlog is backlog for wave in waves),
                "seconds": ingesting + to_copy / (speed or _DEFAULT_SOURCE_SPEED),
            }
        )
    if not Server(settings, watcher).exists:
        redo = size_text(Tuning(settings.buffer_pool).redo_log(planner.free_space()["database"]))
        notes.append(f"A new private MySQL also takes {redo} for its redo log.")
    if state.unfinished:
        notes.append(f"The run would finish {state.unfinished} first.")
    need, free = planner.total_need(backlogs), planner.free_space()
    return {
        "dry_run": True,
        "as_of": time_text(job.as_of),
        "servers": servers,
        "space": [
            {
                "use": role,
                "path": planner.places.get(role),
                "bytes": need[role],
                "free_bytes": free.get(role),
            }
            for role in ROLES
        ],
        "fits": not shortfall,
        "measured_pace": pace is not None,
        "notes": [*notes, *filter(None, [shortfall])],
    }
