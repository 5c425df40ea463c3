"""One writer for each database. MySQL frees a named lock with its connection."""

import secrets
from dataclasses import replace
from hashlib import sha256

from common.errors import Refused
from db.connection import Database
from db.journal import read_journal
from db.target import Target


class Busy(Refused):
    pass


def take_lock(db: Database) -> Target:
    """Gives the target for this run's workers, which cannot commit once the lock is gone."""
    # Wait a second: MySQL may not yet have noticed that a killed run's connection is gone.
    if not db.value("SELECT GET_LOCK(%s, 1)", _name(db.target)):
        holder = read_journal(db).holder or "a run that is just starting"
        raise Busy(
            f"The database {db.target} is in use by {holder} (MySQL connection "
            f"{lock_holder(db)}). Wait for it to end, or stop it. If its machine is gone, "
            "end that connection with MySQL's KILL."
        )
    fence = f"ct-ingest-run-{secrets.token_hex(16)}"
    db.value("SELECT GET_LOCK(%s, 0)", fence)
    return replace(db.target, lock=fence)


def lock_holder(db: Database) -> int | None:
    """The MySQL connection that holds the lock."""
    return db.user_of_lock(_name(db.target))


def _name(target: Target) -> str:
    return f"ct-ingest-{sha256(target.database.encode()).hexdigest()[:40]}"
