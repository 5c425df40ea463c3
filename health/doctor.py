"""`ingest doctor`: the result of every check, each with its fix. It changes nothing."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

from common.errors import IngestError
from db.connection import Database
from db.grants import read_grants
from health.checks.listing import CHECKS, Check
from health.facts import Facts, Result, ok, warning
from health.status import map_status, status_facts
from report.progress import Watcher
from runtime.database import Server, explained, no_map, select_map
from runtime.settings import Settings


def doctor(settings: Settings, watcher: Watcher, sends_test: bool = False) -> dict[str, Any]:
    with ExitStack() as stack:
        db, db_error = None, None
        try:
            with explained():
                server = stack.enter_context(Server(settings, watcher))
                db = stack.enter_context(server.connect()) if server.exists else None
        except IngestError as error:
            db_error = str(error)
        facts = replace(status_facts(settings, _map_of(db, settings)), db=db, db_error=db_error)
        is_in_use = facts.runs or "tables" in facts.status
        checks = [check for check in CHECKS if is_in_use or not check.kind]
        return _checkup(facts, [*checks, Check("notify", _send_test if sends_test else _unheard)])


def check_plan(settings: Settings, db: Database | None, has_disks: bool) -> dict[str, Any]:
    """The setup, for a dry run. That reads the source itself, and may plan for disks to come."""
    left_out = {"source"}
    if not has_disks:
        left_out |= {"storage", "store", "data folder", "scratch", "MySQL's disk"}
    checks = (check for check in CHECKS if not check.kind and check.name not in left_out)
    return _checkup(Facts(settings, db), checks)


def _checkup(facts: Facts, checks: Iterable[Check]) -> dict[str, Any]:
    """A problem of operation is only a warning here: it stops no run, and a run may mend it."""
    rows: dict[tuple[str, str], dict[str, str]] = {}
    for check in checks:
        for state, text in check.results(facts):
            shown = "warning" if check.kind and state == "failed" else state
            rows.setdefault(
                (check.name, text), {"name": check.name, "state": shown, "detail": text}
            )
    grants: list[str] = []
    with suppress(IngestError), explained():  # the check of the grants reports the error
        grants = read_grants(facts.db).statements if facts.db else []
    is_ok = all(row["state"] != "failed" for row in rows.values())
    return {"ok": is_ok, "checks": list(rows.values()), "grants": grants}


def _map_of(db: Database | None, settings: Settings) -> dict[str, Any]:
    try:
        with explained():
            if db and not select_map(db):
                return {"no_map": str(no_map(settings))}
            return map_status(db, settings) if db else {}
    except IngestError as error:
        return {"database_error": str(error)}


def _send_test(facts: Facts) -> Iterator[Result]:
    from health.alerts import send

    send(facts.settings, "a test", "`ingest doctor --notify` sent this.", to_all=True)
    yield ok("Each receiver took a test message.")


def _unheard(facts: Facts) -> Iterator[Result]:
    if not facts.settings.notify:
        yield warning("Nobody hears of a failure. Set notify to an Apprise URL.")
