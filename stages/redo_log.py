"""Turning InnoDB's redo log on again after a start of F-PKI's map server, which turns it off."""

from datetime import datetime, timedelta
from time import monotonic, sleep

from db import map_server
from db.connection import Database
from db.intents import Wave
from db.journal import read_journal
from db.lock import lock_holder
from db.setup import table_engines

SECONDS_TO_START = 30.0
_HEAD_START = timedelta(seconds=5)


def now_in_mysql(db: Database) -> datetime:
    now: datetime = db.value("SELECT UTC_TIMESTAMP(6)")
    return now


def await_start(db: Database, since: datetime, patience: float) -> bool:
    """Wait for the map server's last act before it listens, and undo it. False if it never came.

    Another process of ours may undo it first, and then leaves a record.
    """
    deadline = monotonic() + patience
    while not map_server.enable_redo_log(db):
        if (started := map_server.last_start(db)) and started >= since:
            break
        db.commit()
        if monotonic() >= deadline:
            return False
        sleep(0.05)
    return True


def undo_this_start(db: Database) -> bool:
    """For a map server that systemd has just started, a moment before this process."""
    since = now_in_mysql(db) - _HEAD_START
    while not await_start(db, since, SECONDS_TO_START):
        if not import_holds_up_start(db):
            return False
    return True


def import_holds_up_start(db: Database) -> bool:
    """Turning the redo log off takes MySQL's backup lock, which an import of a file also holds."""
    building = any(name.startswith("ingest_import_") for name in table_engines(db))
    intent = read_journal(db).intent
    is_importing = building or (isinstance(intent, Wave) and intent.load == "import")
    return is_importing and bool(lock_holder(db))
