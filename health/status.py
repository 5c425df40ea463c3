"""Did it work last night? The map, the latest runs and the map server, and what is wrong."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from answers import inventory
from common.errors import IngestError
from common.text import count_text, duration_text, time_text
from ctmap.logs import Log
from db.connection import Database
from report.history import latest_runs
from report.record import RunRecord
from runtime.database import explained
from runtime.recorder import FETCHES
from runtime.settings import Settings
from storage import service
from storage.source import is_remote, list_logs

# Those that run unattended. The failure of one counts until the same command succeeds.
_WATCHED = ("run", "fetch", "prune", "verify")
_UP = ("active", "reloading", "refreshing")


def map_status(db: Database, settings: Settings, asks_other_hosts: bool = True) -> dict[str, Any]:
    """A source that cannot be read only leaves the lag unknown."""
    logs: list[Log] | None = None
    error = None
    db.commit()  # listing can be slow, and an open transaction would hold up a run's switch
    if settings.source and (asks_other_hosts or not is_remote(settings.source)):
        try:
            logs = list_logs(settings.source, settings.loose, needed=())
        except IngestError as refusal:
            error = str(refusal)
    found = inventory.status(db, logs)
    found.update(source=settings.source, source_error=error)
    db.commit()
    places = {log.key: Path(log.location) for log in logs or () if not is_remote(log.location)}
    for log in (*found["servers"], *found["new_servers"]):
        log |= _proofs(places.get(log["folder"]))
    return found


def _proofs(folder: Path | None) -> dict[str, Any]:
    """What `ingest fetch` has proved of the log."""
    from ctlog.store import proof_status  # late, since it imports an HTTP client

    try:
        with explained():
            return {"proofs": folder and proof_status(folder), "proofs_error": None}
    except IngestError as error:
        return {"proofs": None, "proofs_error": str(error)}


def health(
    settings: Settings, map_: dict[str, Any], own: RunRecord | None = None
) -> dict[str, Any]:
    """`map_` is `map_status`, or has only `database_error` or `no_map`, or nothing at all.

    `own` is the run that has just ended, whose record may have found no disk.
    """
    now, stored, unreadable = datetime.now(UTC), [], []
    try:
        stored = latest_runs(settings.data_folder / "runs", settings.data_folder / FETCHES)
    except IngestError as error:
        unreadable = [("stale", str(error))]
    runs = [own, *(each for each in stored if each.id != own.id)] if own else stored
    success = next(filter(_brought_the_map_up_to_date, runs), None)
    change = next((e for e in runs if _brought_the_map_up_to_date(e) and e.work), None)
    found = map_ | {
        "checked": time_text(now),
        "active_runs": [_about(each) for each in runs if each.status == "running"],
        "last_success": _about(success),
        "last_change": _about(change),
        "last_failure": _about(next((each for each in runs if each.status == "failed"), None)),
        "map_server": _map_server(settings.map_server_unit),
    }
    staleness = unreadable or _staleness(settings, runs, success, now)
    problems = [*_failures(runs), *staleness, *_states(found)]
    if doubts := list(_doubts_about_logs(found)):
        problems.append(("proofs", " ".join(doubts)))
    return found | {
        "healthy": not problems,
        "problems": [{"kind": kind, "text": text} for kind, text in problems],
    }


def _brought_the_map_up_to_date(run: RunRecord) -> bool:
    """A pick-up that gave way to another has looked at no log, and a copy changes no map."""
    has_looked = run.servers and all(log.status != "copied" for log in run.servers)
    return run.command == "run" and run.status in ("done", "incomplete") and bool(has_looked)


def _about(run: RunRecord | None) -> dict[str, Any] | None:
    if not run:
        return None
    stages: dict[str, float] = {}
    for stage in run.stages:
        stages[stage.name] = stages.get(stage.name, 0) + stage.seconds
    return run.model_dump(include={"id", "command", "status", "error", "seconds", "rows"}) | {
        "outage_seconds": run.outage.seconds if run.outage else 0,
        "started": time_text(run.started),
        "ended": None if run.status == "running" else time_text(run.ended),
        "stages": stages,
    }


def _map_server(unit: str | None) -> dict[str, str | None] | None:
    try:
        return {"unit": unit, "state": service.state_of(unit), "error": None} if unit else None
    except IngestError as error:
        return {"unit": unit, "state": "unknown", "error": str(error)}


def _failures(runs: Sequence[RunRecord]) -> Iterator[tuple[str, str]]:
    for command in _WATCHED:
        last = next((run for run in runs if run.command == command and _tells(run)), None)
        if not last or last.status == "done":
            continue
        which = f"`ingest {command}` of {time_text(last.started)} (run {last.id})"
        if last.status == "failed":
            yield f"{command}_failed", f"{which} failed: {last.error}"
        else:
            counts = (last.unreadable_bundles, "unreadable bundle"), (last.rejected, "rejected row")
            left = " and ".join(count_text(*each) for each in counts if each[0]) or "a part"
            yield f"{command}_incomplete", f"{which} left out {left}. See `ingest rejects`."


def _tells(run: RunRecord) -> bool:
    """Whether it says anything about how its command fares when nobody watches."""
    if run.command == "run" and run.status == "done":
        return _brought_the_map_up_to_date(run)
    return run.status not in ("running", "interrupted") and not run.refused_at_terminal


def _staleness(
    settings: Settings, runs: Sequence[RunRecord], success: RunRecord | None, now: datetime
) -> Iterator[tuple[str, str]]:
    if not runs:
        yield "stale", f"No run is recorded in {settings.data_folder}. Is that the data folder?"
        return
    since = success.ended if success else min(run.started for run in runs)
    if now - since > settings.stale_after:
        age = duration_text((now - since).total_seconds())
        busy = any(run.status == "running" for run in runs)
        yield (
            "stale",
            f"The map is stale: no `ingest run` has succeeded since {time_text(since)}, {age} ago."
            + " A command is still at work." * busy,
        )


def _states(found: dict[str, Any]) -> Iterator[tuple[str, str]]:
    if error := found.get("database_error"):
        yield "database", error
    if (error := found.get("no_map")) and found["last_success"]:
        yield "database", error
    is_running, is_ours = found.get("running", found["active_runs"]), found.get("stopped_unit")
    if (unfinished := found.get("unfinished")) and not is_running:
        yield "unfinished", f"Unfinished: {unfinished}. Run the same command again."
    if (server := found["map_server"]) and server["state"] not in _UP:
        # A run stops and starts it, so then only a crash counts.
        if is_running and (is_ours or server["state"] != "failed"):
            return
        why = " ct-ingest stopped it, and `ingest report` says why." if is_ours else ""
        said = f"The map server {server['unit']} is {server['state']}.{why}"
        yield "map_server", server["error"] or said


def _doubts_about_logs(found: dict[str, Any]) -> Iterator[str]:
    for log in (*found.get("servers", ()), *found.get("new_servers", ())):
        if log["proofs_error"]:
            yield log["proofs_error"]
        elif log["proofs"] and (evidence := log["proofs"]["conflict"]):
            yield f"{log['name']} has signed two histories, as {evidence} shows."
