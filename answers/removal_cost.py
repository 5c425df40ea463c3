"""What the removal of a log would cost, from the ledger and the folders' listings."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from common.errors import Refused, suggestion
from ctmap.logs import folders_named, short_name
from db import ledger
from db.connection import Database
from db.intents import Repair, Wave
from db.journal import Phase, read_journal
from db.ledger import known_logs
from db.setup import estimated_rows
from report.progress import Watcher
from runtime.settings import Settings
from stages.verify.reading import listed_bundles, logs_in


def log_named(db: Database, name: str) -> str:
    """The key of a log that is in the map, or on its way in or out."""
    state = read_journal(db)
    known, intent = set(known_logs(db)), state.intent
    if isinstance(intent, Wave):
        known |= {log.key for log in intent.logs}
    elif isinstance(intent, Repair) and intent.removes:
        known.add(intent.removes.log)
    fitting = folders_named(sorted(known), name)
    if len(fitting) > 1:
        listed = ", ".join(fitting)
        raise Refused(f"{name} fits {len(fitting)} logs: {listed}. Give the whole folder name.")
    if not fitting and (state.phase == Phase.COMMITTED or state.stopped_unit):
        return name  # a removal that was killed near its end has left no trace of its log
    if not fitting:
        hint = suggestion(name, map(short_name, known))
        raise Refused(f"The map has no log named {name}.{hint} `ingest status` lists them.")
    return fitting[0]


def removal_cost(
    db: Database, name: str, settings: Settings, folders: Sequence[Path], watcher: Watcher
) -> dict[str, Any]:
    log, intent = log_named(db, name), read_journal(db).intent
    others = [key for key in ledger.logs_in_ledger(db) if key != log]
    places = logs_in(folders, (settings.store, settings.source), watcher.warn) if others else []
    needed = [each for key in others for each in listed_bundles(db, key, places)]
    own = ledger.entries(db, log).values()
    return {
        "server": short_name(log),
        "folder": log,
        "bundles": len(own),
        "rows": sum(entry.rows - entry.expired - entry.rejected for entry in own),
        "other_servers": [short_name(key) for key in others],
        "bundles_to_read": sum(bool(each.paths) for each in needed),
        "bytes_to_read": sum(each.entry.bundle.size for each in needed if each.paths),
        "missing_bundles": [each.title for each in needed if not each.paths],
        "certificates": estimated_rows(db, "certs"),
        "has_begun": isinstance(intent, Repair) and bool(intent.removes),
        "is_gone": log not in known_logs(db) and not isinstance(intent, Wave),
    }
