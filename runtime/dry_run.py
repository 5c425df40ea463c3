"""`ingest run --dry-run`: the order, the space and the time."""

from typing import Any

from ctmap.text import size_text, time_text
from db.journal import MapState, read_journal
from db.private_server import Tuning
from planning.space import ROLES
from report.analysis import seconds_per_byte
from report.progress import Watcher
from report.store import load_runs
from runtime.database import Server, map_if_any
from runtime.plan import backlogs_for, expired_note, open_request_for, planner_for, source_files
from runtime.request import Request
from runtime.settings import Settings
from storage.iobench import stored_limits

# Until a run or a measurement is stored: two cores on the reference workload, and a USB disk.
_DEFAULT_SECONDS_PER_BYTE, _DEFAULT_SOURCE_SPEED = 70e-9, 200e6
_EXPIRED_COST = 0.15  # of a live row's time


def dry_run(request: Request, settings: Settings, watcher: Watcher) -> dict[str, Any]:
    with map_if_any(settings, watcher) as db:
        state = read_journal(db) if db else MapState()
        opened = open_request_for(db, request, settings, state)
        backlogs, notes = backlogs_for(db, request, opened, watcher)
        planner = planner_for(db, request, settings, opened)
    waves, shortfall = list(planner.waves(backlogs)), planner.shortfall(backlogs)
    whole = planner.all_waves(backlogs)
    pace = seconds_per_byte(load_runs(settings.data_folder / "runs", watcher.warn))
    speed = stored_limits(settings.data_folder / "io", None, source_files(backlogs))[0]
    servers = []
    for backlog in backlogs:
        live = backlog.sample.density(int(opened.as_of.timestamp())).live_share
        if live < 0.5:
            notes.append(expired_note(1 - live, opened.as_of, f"a sample of {backlog.log.name}"))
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
        "as_of": time_text(opened.as_of),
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
