"""Keeping the map server stopped while its map is not fit to serve."""

from ctmap.errors import Refused
from db import descent, ledger
from db.keys import has_rows
from stages.stage import Context
from storage import service


def stop_map_server(context: Context, unit: str | None) -> None:
    if not unit:
        context.watcher.say(
            "No map_server_unit is set: a running map server needs a restart after this command."
        )
    elif service.is_active(unit):
        context.state.stopped_unit = unit  # first, so that a later command knows that it ran
        context.save()
        context.db.make_durable()
        context.watcher.say(f"Stopping {unit}.")
        try:
            service.stop(unit)
        except Refused:  # it still runs, so whoever stops it also decides when it starts
            context.state.stopped_unit = None
            context.save()
            raise


def restart_map_server(context: Context) -> None:
    """Start the unit if we stopped it, or say why it stays stopped."""
    unit = context.state.stopped_unit
    if not unit:
        return
    if service.is_active(unit):
        context.note(
            f"{unit} was started while ct-ingest had it stopped. If that was before the last "
            "write ended, it serves an old root: restart it."
        )
    elif reason := _reason_to_wait(context):
        context.note(f"{unit} stays stopped: {reason}")
        return
    else:
        context.watcher.say(f"Starting {unit}.")
        service.start(unit)
    context.state.stopped_unit = None
    context.save()


def _reason_to_wait(context: Context) -> str | None:
    db = context.db
    if unfinished := context.state.unfinished:
        return f"{unfinished} is unfinished. Run the same command again."
    if has_rows(db, "dirty"):
        return "the tree lacks the domains in `dirty`. Run `ingest smt`."
    if ledger.is_as_of_map(db) and (share := descent.share_expired(db)) >= 0.5:
        return (
            f"the map is as of an earlier time, and its daily prune would delete about {share:.0%} "
            "of it. Start it yourself if you accept that."
        )
    return None
