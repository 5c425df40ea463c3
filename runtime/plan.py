"""From a request and the ledger to the backlog and the planner. Changes nothing."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from ctmap.growth import MapSize
from ctmap.text import time_text
from db import ledger
from db.connection import Database
from db.journal import MapState, OpenRequest
from db.keys import has_rows
from db.process import data_folder
from db.setup import database_bytes, table_engines
from planning.pending import Backlog, backlog_of, coverage_notes
from planning.space import ROLES, Planner
from report.progress import Watcher
from runtime.request import Request
from runtime.settings import Settings
from storage.source import is_remote


def open_request_for(
    db: Database | None, request: Request, settings: Settings, state: MapState
) -> OpenRequest:
    """That of an earlier run of the same command, with its clock, or a new one."""
    signature = request.signature(settings)
    for earlier in state.requests:
        if earlier.signature == signature:
            # Its clock never lags behind a prune, or it would bring back what that deleted.
            cut = ledger.latest_past_cut(db) if db and not settings.as_of else None
            return earlier.model_copy(update={"as_of": max(earlier.as_of, cut or earlier.as_of)})
    return OpenRequest(
        signature=signature,
        first_wave=state.last_wave + 1,
        as_of=settings.as_of or datetime.now(UTC).replace(microsecond=0),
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
        notes += coverage_notes(log, entries)
        if not log.bundles:
            notes.append(f"{log.name} is skipped: its bundled/ folder has no bundle.")
    return backlogs, notes


def planner_for(
    db: Database | None, request: Request, settings: Settings, opened: OpenRequest
) -> Planner:
    private = None if settings.db else settings.data_folder
    places = settings.store, settings.scratch_folder, data_folder(db) if db else private
    return Planner(
        {role: place for role, place in zip(ROLES, places, strict=True) if place},
        opened.as_of,
        int(settings.keep_free),
        settings.wave_bundles,
        settings.delete_copies,
        only_copy=request.until == "copy",
        binary_log=bool(db and db.variable("log_bin")),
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
