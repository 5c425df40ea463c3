"""Did it work last night? The map, the latest runs and the map server, and what is wrong."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from answers import inventory
from common.errors import IngestError
from common.text import time_text
from ctlog.store import proof_status
from ctmap.logs import Log
from db.connection import Database
from health.checks.following import following_status
from health.checks.listing import problems
from health.checks.responders import ask_responders
from health.checks.status import brought_the_map_up_to_date
from health.facts import Facts
from report.history import latest_runs
from report.record import RunRecord
from runtime.database import explained
from runtime.recorder import FETCHES
from runtime.settings import Settings
from storage import service
from storage.source import is_remote, list_logs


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
    found["responders"] = ask_responders(db, settings)
    places = {log.key: Path(log.location) for log in logs or () if not is_remote(log.location)}
    for log in (*found["servers"], *found["new_servers"]):
        log |= _proofs(places.get(log["folder"]))
    return found


def _proofs(folder: Path | None) -> dict[str, Any]:
    """What `ingest fetch` has proved of the log."""
    try:
        with explained():
            return {"proofs": folder and proof_status(folder), "proofs_error": None}
    except IngestError as error:
        return {"proofs": None, "proofs_error": str(error)}


def health(
    settings: Settings, map_: dict[str, Any], own: RunRecord | None = None
) -> dict[str, Any]:
    """The JSON object of `ingest status`, which alerts and metrics show too."""
    facts = status_facts(settings, map_, own)
    found = problems(facts)
    return {**facts.status, "healthy": not found, "problems": found}


def status_facts(settings: Settings, map_: dict[str, Any], own: RunRecord | None = None) -> Facts:
    """`map_` is `map_status`, or has only `database_error` or `no_map`, or nothing at all.

    `own` is the run that has just ended, whose record may have found no disk.
    """
    stored, runs_error = [], None
    try:
        stored = latest_runs(settings.data_folder / "runs", settings.data_folder / FETCHES)
    except IngestError as error:
        runs_error = str(error)
    runs = [own, *(each for each in stored if each.id != own.id)] if own else stored
    successes = list(filter(brought_the_map_up_to_date, runs))
    status = map_ | {
        "checked": time_text(datetime.now(UTC)),
        "active_runs": [_about(each) for each in runs if each.status == "running"],
        "last_success": _about(next(iter(successes), None)),
        "last_change": _about(next((each for each in successes if each.work), None)),
        "last_failure": _about(next((each for each in runs if each.status == "failed"), None)),
        "runs_error": runs_error,
        "following": following_status(runs),
        "map_server": _map_server(settings.map_server_unit),
    }
    return Facts(settings, status=status, runs=runs)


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
