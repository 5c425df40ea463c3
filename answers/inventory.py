"""The commands that only read: status, servers and rejects. Each gives its JSON object."""

from collections.abc import Container, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

from common.errors import Refused, suggestion
from common.text import time_text
from ctmap.bundles import bundle_named
from ctmap.logs import Log, coverage, folders_named, short_name
from ctmap.ranges import missing, unbroken_size
from db import ledger, updates
from db.connection import Database
from db.journal import read_journal
from db.keys import count_rows
from db.lock import lock_holder
from db.map_server import last_start, redo_log_is_off
from db.setup import database_bytes, table_engines, table_sizes
from db.tree import read_root
from planning.disk_forecast import disks_filling
from runtime.folder_checks import source_of
from runtime.settings import Settings
from storage.copying.copier import missing_copies
from storage.source import list_logs

_COUNTED = ("certs", "domains", "domain_certs", "domain_payloads", "tree", "policies", "dirty")
_WORTH_COUNTING = 200_000


def status(db: Database, source: Sequence[Log] | None = None) -> dict[str, Any]:
    """With the logs of the `source`, it says how far the map is behind them."""
    state, root, engines = read_journal(db), read_root(db), table_engines(db)
    sizes, known = table_sizes(db), ledger.known_logs(db)
    new = sorted({log.key for log in source or () if log.bundles}.difference(known))
    return {
        "database": str(db.target),
        "engine": engines["certs"],
        "root": root.hex() if root else None,
        "bytes": database_bytes(db),
        "disks": disks_filling(db),
        "tables": {name: _table(db, name, *sizes[name]) for name in _COUNTED if name in sizes},
        "servers": [_log_status(db, folder, source) for folder in known],
        "new_servers": [_log_status(db, folder, source) for folder in new],
        "running": state.holder or "another command" if lock_holder(db) else None,
        "unfinished": state.unfinished
        or ("a run, between two of its waves" if state.requests else None),
        "stopped_unit": state.stopped_unit,
        "update_under_way": "ingest_updates" in engines and updates.under_way(db),
        "redo_log": not redo_log_is_off(db),
        # Its own update makes it read the root again. Any other writer's does not.
        "map_server_may_be_stale": bool(state.root and state.sole_writer and last_start(db))
        and (root and root.hex()) != state.root,
    }


def _table(db: Database, name: str, estimate: int, size: int) -> dict[str, int]:
    # `dirty` is emptied all the time, so its estimate says nothing.
    is_large = estimate > 10 * _WORTH_COUNTING and name != "dirty"
    rows = estimate if is_large else count_rows(db, name, _WORTH_COUNTING)
    db.commit()  # or a run could not swap this table while we count the next
    exact = rows < _WORTH_COUNTING
    return {"rows": rows if exact else max(rows, estimate), "exact": exact, "bytes": size}


def _log_status(db: Database, folder: str, source: Sequence[Log] | None) -> dict[str, Any]:
    by_name = ledger.entries(db, folder)
    entries, folders = by_name.values(), [log for log in source or () if log.key == folder]
    unreadable = ledger.unreadable_bundles(db, folder)
    ranges = [each for entry in entries for each in entry.ranges]
    # A loose file may still grow, so it promises nothing yet.
    known = [*(entry.bundle for entry in entries), *(bundle_named(n, 0, 0) for n in unreadable)]
    promised = max((each.last for each in known if each and not each.loose), default=-1)
    cuts = (entry.pruned_at for entry in entries if entry.pruned_at and entry.trusted)
    as_of = max([*(entry.as_of for entry in entries), *cuts], default=None)
    return {
        "name": short_name(folder),
        "folder": folder,
        "bundles": len(entries),
        **{
            name: sum(getattr(e, name) for e in entries) for name in ("rows", "expired", "rejected")
        },
        "unreadable_bundles": len(unreadable),
        "covered": unbroken_size(ranges),
        "gaps": missing(ranges, promised),
        "as_of": as_of and time_text(as_of),
        "in_source": None if source is None else bool(folders),
        "lag": _lag(folders, by_name) if folders else None,
    }


def _lag(folders: Sequence[Log], in_map: Container[str]) -> dict[str, Any]:
    """The bundles that wait in the source, and when the oldest was written."""
    waiting = {b.name: b for log in folders for b in log.bundles if b.name not in in_map}.values()
    oldest = min((bundle.mtime_ns // 10**9 for bundle in waiting), default=None)
    return {
        "bundles": len(waiting),
        "entries": sum(bundle.entries for bundle in waiting),
        "since": time_text(datetime.fromtimestamp(oldest, UTC)) if oldest else None,
    }


def servers(db: Database | None, settings: Settings) -> dict[str, Any]:
    """The source's logs, and then those that only the map still has."""
    if db:
        db.commit()  # listing can be slow, and an open transaction would hold up a run's switch
    found, logs = [], list_logs(source_of(settings), settings.loose)
    for log in sorted(logs, key=lambda log: log.size):
        entries = ledger.entries(db, log.folder) if db else {}
        store = settings.store if settings.store and settings.store.is_dir() else None
        uncopied = missing_copies(log, log.bundles, store) if store else log.bundles
        found.append(
            {
                "name": log.name,
                "folder": log.folder,
                "bundles": len(log.bundles),
                "bytes": log.size,
                "gaps": coverage(log.bundles).gaps,
                "copied": len(log.bundles) - len(uncopied),
                "ingested": sum(bundle.name in entries for bundle in log.bundles),
                "in_source": True,
            }
        )
    present = {log.key for log in logs}
    for folder in ledger.known_logs(db) if db else ():
        if db and folder not in present:
            in_map = _log_status(db, folder, logs)
            found.append(
                {key: in_map[key] for key in ("name", "folder", "gaps", "in_source")}
                | {"bundles": 0, "bytes": 0, "copied": 0, "ingested": in_map["bundles"]}
            )
    return {"source": settings.source, "servers": found}


def rejects(db: Database, server: str | None, warnings: bool) -> Iterator[dict[str, object]]:
    logs = ledger.known_logs(db)
    if server:
        known, logs = logs, folders_named(logs, server)
        if not logs:
            hint = suggestion(server, map(short_name, known))
            raise Refused(f"The map has no log named {server}.{hint} `ingest status` lists them.")
    kinds = [ledger.REJECTED, ledger.UNREADABLE, *([ledger.WARNING] * warnings)]
    for finding in ledger.findings(db, logs, kinds):
        yield {"server": short_name(str(finding.pop("log"))), **finding}
