"""Keeping the map server stopped while its map is not fit to serve."""

from collections.abc import Callable

from ctmap.errors import Refused
from db import descent, ledger
from db.journal import Journal
from db.keys import has_rows
from storage import service

Tell = Callable[[str], None]


def stop_map_server(journal: Journal, unit: str | None, say: Tell) -> None:
    if not unit:
        say("No map_server_unit is set: a running map server needs a restart after this command.")
    elif service.is_active(unit):
        journal.note(stopped_unit=unit)  # before the stop, so that a later run knows that it ran
        journal.db.make_durable()
        say(f"Stopping {unit}.")
        try:
            service.stop(unit)
        except Refused:  # it still runs, so whoever stops it also decides when it starts
            journal.note(stopped_unit=None)
            raise


def restart_map_server(journal: Journal, say: Tell, note: Tell) -> None:
    """Start the unit if we stopped it, or say why it stays stopped."""
    unit = journal.state.stopped_unit
    if not unit:
        return
    if service.is_active(unit):
        note(
            f"{unit} was started while ct-ingest had it stopped. If that was before the last "
            "write ended, it serves an old root: restart it."
        )
    elif reason := _reason_to_wait(journal):
        note(f"{unit} stays stopped: {reason}")
        return
    else:
        say(f"Starting {unit}.")
        service.start(unit)
    journal.note(stopped_unit=None)


def _reason_to_wait(journal: Journal) -> str | None:
    db = journal.db
    if unfinished := journal.state.unfinished:
        return f"{unfinished} is unfinished. Run the same command again."
    if has_rows(db, "dirty"):
        return "the tree lacks the domains in `dirty`. Run `ingest smt`."
    if ledger.is_as_of_map(db) and (share := descent.share_expired(db)) >= 0.5:
        return (
            f"the map is as of an earlier time, and its daily prune would delete about {share:.0%} "
            "of it. Start it yourself if you accept that."
        )
    return None
