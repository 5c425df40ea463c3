"""One writer for each database. MySQL frees a named lock with its connection."""

import secrets
from dataclasses import replace
from hashlib import sha256

from common.errors import Refused
from db.connection import Database
from db.journal import read_journal
from db.target import Target


class Busy(Refused):
    def __init__(self, message: str, is_followed: bool = False) -> None:
        super().__init__(message)
        self.is_followed = is_followed  # `ingest follow` gives way between its waves


def take_lock(db: Database) -> Target:
    """Gives the target for this run's workers, which cannot commit once the lock is gone."""
    # Wait a second: MySQL may not yet have noticed that a killed run's connection is gone.
    if not db.value("SELECT GET_LOCK(%s, 1)", _name(db.target)):
        holder = read_journal(db).holder or "a run that is just starting"
        raise Busy(
            f"The database {db.target} is in use by {holder} (MySQL connection "
            f"{lock_holder(db)}). Wait for it to end, or stop it. If its machine is gone, "
            "end that connection with MySQL's KILL.",
            is_followed(db),
        )
    fence = f"ct-ingest-run-{secrets.token_hex(16)}"
    db.value("SELECT GET_LOCK(%s, 0)", fence)
    return replace(db.target, lock=fence)


def take_turn(db: Database) -> bool:
    """For the one follower of a map. It waits a second for the lock, unless it has it."""
    held = "SELECT IF(IS_USED_LOCK(%s) <=> CONNECTION_ID(), 1, GET_LOCK(%s, 1))"
    if not db.value(held, *[_follower(db.target)] * 2):
        raise Refused(
            f"Another `ingest follow` keeps {db.target} current (MySQL connection "
            f"{db.user_of_lock(_follower(db.target))}). Stop it first."
        )
    return bool(db.value(held, *[_name(db.target)] * 2))


def give_way(db: Database) -> None:
    db.commit()
    db.value("SELECT RELEASE_LOCK(%s)", _name(db.target))


def is_followed(db: Database) -> bool:
    return bool(db.user_of_lock(_follower(db.target)))


def lock_holder(db: Database) -> int | None:
    """The MySQL connection that holds the lock, or that takes it again for each wave."""
    return db.user_of_lock(_name(db.target)) or db.user_of_lock(_follower(db.target))


def _follower(target: Target) -> str:
    return f"{_name(target)}-follow"


def _name(target: Target) -> str:
    return f"ct-ingest-{sha256(target.database.encode()).hexdigest()[:40]}"
