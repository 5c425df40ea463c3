"""Reading what a plan needs from the request, the ledger and the disks. It changes nothing."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from common.errors import IngestError
from common.text import time_text
from db import ledger
from db.connection import Database
from db.journal import MapState, OpenRequest, read_journal
from db.keys import has_rows
from db.setup import database_bytes
from planning.disk_forecast import mysql_disk
from planning.import_advice import plain_obstacle
from planning.pending import Backlog, backlog_of, coverage_notes, rereading_notes
from planning.per_log_forecast import Pace, forecast
from planning.request import Request
from planning.settings import PlanSettings
from planning.size_model import MapSize
from planning.waves import ROLES, Disk, Planner
from report.analysis import copy_speed, seconds_per_byte
from report.progress import Watcher
from report.record import RemainingLog, RunRecord
from report.store import load_runs
from storage.iobench.limits import stored_limits
from storage.paths import nearest_existing
from storage.source import is_remote


def open_request_for(
    db: Database | None, request: Request, settings: PlanSettings, state: MapState
) -> OpenRequest:
    """The open request of an earlier run of the same command, with its as-of time, or a new one."""
    signature = request.signature
    for earlier in state.requests:
        if earlier.signature == signature:
            # An as-of time before a prune's cut would bring back what that prune deleted.
            cut = ledger.latest_past_cut(db) if db and not settings.as_of else None
            as_of = request.now or max(earlier.as_of, cut or earlier.as_of)
            first_wave = earlier.first_wave or state.last_wave + 1
            return earlier.model_copy(update={"as_of": as_of, "first_wave": first_wave})
    return OpenRequest(
        signature=signature,
        first_wave=state.last_wave + 1,
        as_of=request.now or settings.as_of or datetime.now(UTC).replace(microsecond=0),
        logs=[log.key for log, _ in request.logs],
        force=request.force,
    )


def backlogs_for(
    db: Database | None, request: Request, opened: OpenRequest, watcher: Watcher
) -> tuple[list[Backlog], list[str]]:
    """Also gives what the operator should know about the logs."""
    backlogs, notes = [], list[str]()
    for log, store in request.logs:
        entries, redo_before = (
            ledger.entries(db, log.folder) if db else {},
            opened.first_wave * request.force,
        )
        # A bundle that could not be read again is pending, whatever the ledger has of it.
        failed = ledger.unreadable_bundles(db, log.folder) if db and entries else ()
        trusted = {name: entry for name, entry in entries.items() if name not in failed}
        backlogs.append(backlog_of(log, store, trusted, opened.as_of, redo_before, watcher))
        notes += rereading_notes(backlogs[-1], trusted, opened.as_of, request.is_scheduled)
        notes += coverage_notes(log, entries)
        if not log.bundles:
            notes.append(f"{log.name} is skipped: its bundled/ folder has no bundle.")
    return backlogs, notes


def planner_for(
    db: Database | None,
    request: Request,
    settings: PlanSettings,
    opened: OpenRequest,
    server: Database | None,
    reusable: int,
    load: Literal["auto", "sql", "import"] | None = None,
) -> Planner:
    """`db` is the map and `server` its MySQL, if they exist.

    `reusable` counts the scratch bytes of an interrupted run, which are used again or deleted.
    A run gives `load`, as it has looked for obstacles itself.
    """
    database = mysql_disk(server, settings.mysql_folder) if server else settings.data_folder
    places = zip(ROLES, (settings.store, settings.scratch_folder, database), strict=True)
    disks = {role: disk_at(place) for role, place in places if place}
    for role, disk in disks.items():
        if disk.device == disks["scratch"].device and request.until != "copy":
            disks[role] = replace(disk, free=disk.free + reusable)
    return Planner(
        disks,
        opened.as_of,
        settings.keep_free,
        settings.wave_bundles,
        settings.delete_copies,
        only_copy=request.until == "copy",
        binary_log=bool(server and server.variable("log_bin")),
        map_size=_map_size(db) if db else MapSize(),
        load=load or settings.load,
        obstacle=None if load else plain_obstacle(server, settings.engine, settings.mysql_folder),
    )


def disk_at(path: Path) -> Disk:
    existing = nearest_existing(path)
    return Disk(path, existing.stat().st_dev, shutil.disk_usage(existing).free)


def _map_size(db: Database) -> MapSize:
    if not has_rows(db, "certs"):
        return MapSize()
    # A map that is kept compact has little room in its pages. F-PKI's are split already.
    size = database_bytes(db)
    return MapSize(size, size if read_journal(db).last_wave else 0)


def pace_for(
    settings: PlanSettings, backlogs: Sequence[Backlog], watcher: Watcher, *latest: RunRecord
) -> Pace:
    records = [*load_runs(settings.data_folder / "runs", watcher.warn), *latest]
    measured = stored_limits(settings.data_folder / "io", None, source_files(backlogs))[0]
    return Pace(seconds_per_byte(records), copy_speed(records) or measured)


def remaining_logs(
    db: Database, request: Request, settings: PlanSettings, planner: Planner, record: RunRecord
) -> list[RemainingLog]:
    """What the source still holds for the map, as a dry run of all of it would show it."""
    stores, quiet = {log.location: store for log, store in request.logs}, Watcher()
    backlogs = []
    for log in sorted(request.others, key=lambda log: log.size):
        entries = ledger.entries(db, log.folder)
        if rest := tuple(bundle for bundle in log.bundles if bundle.name not in entries):
            log, store = replace(log, bundles=rest), stores.get(log.location, settings.store)
            try:
                backlogs.append(backlog_of(log, store, {}, planner.as_of, 0, quiet))
            except IngestError:  # a fault among another log's copies must not fail this run
                backlogs.append(backlog_of(log, None, {}, planner.as_of, 0, quiet))
    if not backlogs:
        return []
    obstacle = plain_obstacle(db, settings.engine, settings.mysql_folder)
    planner = replace(planner, only_copy=False, obstacle=obstacle)
    waves = planner.all_waves(backlogs)
    costs = forecast(backlogs, waves, pace_for(settings, backlogs, quiet, record))
    return [
        RemainingLog(
            name=backlog.log.name,
            bundles=len(backlog.pending),
            bytes=backlog.size,
            seconds=cost.seconds,
            database_bytes=cost.database_bytes,
        )
        for backlog, cost in zip(backlogs, costs, strict=True)
    ]


def source_files(backlogs: Sequence[Backlog]) -> list[Path]:
    local = (each for each in backlogs if not is_remote(each.log.location))
    return [Path(each.log.location, bundle.name) for each in local for bundle in each.pending[:20]]


def expired_note(share: float, as_of: datetime, rows: str) -> str:
    return (
        f"{share:.0%} of {rows} expired before {time_text(as_of)} and stay out of the map. "
        "To map them as they were, give an earlier time with --as-of."
    )
