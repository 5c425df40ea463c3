"""`ingest run --dry-run`: the order, the space and the time."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from common.errors import Refused
from common.text import size_text, time_text
from db.connection import Database
from db.journal import MapState, read_journal
from db.server.private import Tuning
from db.setup import estimated_rows
from health.doctor import check_plan
from planning.advice import as_of_that_fits, shortfall
from planning.disk_forecast import disks_filling
from planning.facts import backlogs_for, expired_note, open_request_for, pace_for, planner_for
from planning.import_advice import plan_notes
from planning.pending import Backlog
from planning.per_log_forecast import forecast
from planning.request import Request
from planning.waves import ROLES, Disk, Planner
from report.progress import Watcher
from runtime.database import Server, explained, select_map
from runtime.folder_checks import check_store
from runtime.scratch import bytes_in_scratch
from runtime.settings import Settings
from stages.map_settings import CONVERSION, conversion_is_due
from stages.scratch_space import scratch_for_check
from storage.source import is_remote

_SYSTEM_TABLES = 130_000_000  # of a new MySQL, with its undo logs


def dry_run(
    request: Request, settings: Settings, watcher: Watcher, assume_free: int | None = None
) -> dict[str, Any]:
    """With `assume_free`, all goes to one disk with that much space, which need not exist."""
    if assume_free is None:
        check_store(settings)
    with explained(), Server(settings, watcher) as server, ExitStack() as stack:
        # Also a server without the map says where its disk is.
        with explained(Refused):
            connected = stack.enter_context(server.connect()) if server.exists else None
        checkup = check_plan(settings, connected, has_disks=assume_free is None)
        db = connected if connected and select_map(connected) else None
        state = read_journal(db) if db else MapState()
        opened = open_request_for(db, request, settings.for_planning, state)
        backlogs, notes = backlogs_for(db, request, opened, watcher)
        reusable = bytes_in_scratch(settings, db) if db else 0
        planner = planner_for(db, request, settings.for_planning, opened, connected, reusable)
        disks = disks_filling(db) if db else []
        conversion = _conversion(db, state, settings) if db and request.until != "copy" else None
    if assume_free is not None:
        planner = replace(planner, disks=dict.fromkeys(ROLES, Disk(None, 0, assume_free)))
    if not connected:
        redo = Tuning(settings.buffer_pool).redo_log(planner.disks["database"].free)
        planner = replace(planner, new_server=redo + _SYSTEM_TABLES)
        notes.append(
            f"A new private MySQL takes {size_text(redo)} for its redo log. It is counted."
        )
    if state.unfinished:
        notes.append(f"The run would finish {state.unfinished} first.")
    if conversion:
        notes.append(
            f"The run would convert the map first: {CONVERSION} It needs about "
            f"{size_text(conversion['scratch_bytes'])} of scratch space."
        )
    for backlog in backlogs:
        log = backlog.log
        notes += [f"{log.name}: {name} is unreadable ({why})." for name, why in log.foreign]
        if (live := backlog.sample.density(int(opened.as_of.timestamp())).live_share) < 0.5:
            notes.append(expired_note(1 - live, opened.as_of, f"a sample of {log.name}"))
    waves, pace = planner.all_waves(backlogs), pace_for(settings.for_planning, backlogs, watcher)
    need, short = planner.total_need(waves), shortfall(planner, backlogs)
    notes += plan_notes(planner, backlogs, bool(settings.map_server_unit))
    unknown = list(_unknown(planner, backlogs))
    day = as_of_that_fits(planner, backlogs) if short and not unknown else None
    return {
        "dry_run": True,
        "as_of": time_text(opened.as_of),
        "servers": [
            {**_about(backlog), **vars(cost)}
            for backlog, cost in zip(backlogs, forecast(backlogs, waves, pace), strict=True)
        ],
        "conversion": conversion,
        "waves": len(waves),
        "load": max((wave.way for wave in waves), key="import".__eq__, default=None),
        "space": [
            {
                "use": role,
                "path": (disk := planner.disks.get(role)) and disk.path,
                "bytes": need[role],
                "free_bytes": disk and disk.free,
            }
            for role in ROLES
        ],
        "disks": disks,
        "fits": not (short or unknown),
        "verdict": "does not fit" if short else "unknown" if unknown else "fits",
        "as_of_that_fits": day and time_text(day),
        "measured_pace": pace.seconds_per_byte is not None,
        "notes": [*notes, *unknown, *filter(None, [short])],
        "doctor": checkup,
    }


def _conversion(db: Database, state: MapState, settings: Settings) -> dict[str, int] | None:
    if not conversion_is_due(db, state, settings.link_looked_up):
        return None
    return {"certificates": estimated_rows(db, "certs"), "scratch_bytes": scratch_for_check(db)}


def _about(backlog: Backlog) -> dict[str, Any]:
    idle = "unchanged" if backlog.log.bundles else "skipped"
    return {
        "name": backlog.log.name,
        "status": "pending" if backlog.pending else idle,
        "bundles": len(backlog.pending),
        "bytes": backlog.size,
        "copy_bytes": sum(bundle.size for bundle in backlog.uncopied),
    }


def _unknown(planner: Planner, backlogs: Sequence[Backlog]) -> Iterator[str]:
    """Why a plan that seems to fit may not."""
    pending = [backlog for backlog in backlogs if backlog.pending and not planner.only_copy]
    if pending and "database" not in planner.disks:
        yield "MySQL's disk cannot be seen from here. Give its free space with --assume-free."
    for log in (backlog.log for backlog in pending if not backlog.sample.leaves):
        way_out = (
            "Copy a bundle first, with --until copy --limit-bundles 1."
            if is_remote(log.location)
            else "Check that its bundles can be read."
        )
        yield f"No row of {log.name} could be sampled, so its figures are a guess. {way_out}"
