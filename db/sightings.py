"""The certificates that were seen for watched domains, and how far each receiver has been told.

Only the run that holds the map's lock adds sightings, on its own connection. So they become
visible in the order of their numbers, and one number says what a receiver has heard.
"""

from collections.abc import Iterator, Mapping
from datetime import datetime
from hashlib import sha256
from typing import NamedTuple

from db.connection import Database
from db.loader import Columns, load
from db.setup import table_engines

_DELETED_AT_ONCE = 10_000


class Sighting(NamedTuple):
    number: int
    seen: datetime  # UTC
    domain: bytes  # the first watched one that it concerns
    log: bytes
    log_index: int
    of_first_load: bool
    der: bytes


_SELECT = f"SELECT {', '.join(Sighting._fields)} FROM ingest_sightings"


def store(db: Database, columns: Columns) -> int:
    """Gives how many were new. The caller commits."""
    return load(db, "ingest_sightings", columns)


def forget_older(db: Database, cut: datetime) -> None:
    """Delete what was seen, and had expired, before this time."""
    old = f"DELETE FROM ingest_sightings WHERE kept_from < %s LIMIT {_DELETED_AT_ONCE}"
    while db.write(old, cut) == _DELETED_AT_ONCE:
        db.commit()
    db.commit()


def has_table(db: Database) -> bool:
    """A map that no run of this release has written to lacks it."""
    return "ingest_sightings" in table_engines(db)


def seen_since(db: Database, since: datetime) -> Iterator[Sighting]:
    if has_table(db):
        yield from map(Sighting._make, db.stream(f"{_SELECT} WHERE seen >= %s", since))


def last_number(db: Database) -> int:
    return int(db.value("SELECT MAX(number) FROM ingest_sightings") or 0)


def first_after(db: Database, number: int, most: int) -> list[Sighting]:
    rows = db.rows(f"{_SELECT} WHERE number > %s ORDER BY number LIMIT %s", number, most)
    return [Sighting._make(row) for row in rows]


def between(db: Database, after: int, last: int) -> Iterator[Sighting]:
    rows = db.stream(f"{_SELECT} WHERE number > %s AND number <= %s", after, last)
    yield from map(Sighting._make, rows)


def take_turn_to_tell(db: Database, seconds: int) -> bool:
    """One connection tells at a time. Its turn ends when it closes."""
    name = f"ct-ingest-tell-{sha256(db.target.database.encode()).hexdigest()[:40]}"
    return bool(db.value("SELECT GET_LOCK(%s, %s)", name, seconds))


def read_told(db: Database) -> dict[bytes, int]:
    """The number of the last sighting that each receiver has taken."""
    return dict(db.rows("SELECT receiver, number FROM ingest_told"))


def write_told(db: Database, told: Mapping[bytes, int]) -> None:
    db.write("DELETE FROM ingest_told")
    for receiver, number in told.items():
        db.write("INSERT INTO ingest_told (receiver, number) VALUES (%s, %s)", receiver, number)
    db.commit()
