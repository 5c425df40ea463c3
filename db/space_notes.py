"""What compacting remembers: how each file came out of its last rebuild, and how the disks fill."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from sqlalchemy import func, insert, select

from db.catalog import stored_columns
from db.connection import Database
from db.schema import tables

_REBUILT, _DISKS = tables.ingest_rebuilt, tables.ingest_disks
_BETWEEN_NOTES, _NOTES_KEPT = timedelta(hours=20), 15  # so a daily run adds one each time


class Rebuilt(NamedTuple):
    size: int
    in_full_pages: int


class DiskUse(NamedTuple):
    taken: int
    left: int


def last_rebuilds(db: Database) -> dict[str, Rebuilt]:
    if not stored_columns(db, _REBUILT.name):
        return {}
    return {file.decode(): Rebuilt(*sizes) for file, *sizes in db.rows(select(_REBUILT))}


def note_rebuild(db: Database, file: str, rebuilt: Rebuilt) -> None:
    db.write(f"REPLACE INTO {_REBUILT.name} VALUES (%s, %s, %s)", file, *rebuilt)
    db.commit()


def is_note_due(db: Database, now: datetime) -> bool:
    last = db.value(select(func.max(_DISKS.c.noted_at)))
    return not last or abs(now - last.replace(tzinfo=UTC)) >= _BETWEEN_NOTES


def note_disks(db: Database, disks: Mapping[str, DiskUse], now: datetime) -> None:
    """About once a day."""
    if disks and is_note_due(db, now):
        c, now = _DISKS.c, now.replace(tzinfo=None, microsecond=0)
        times = select(c.noted_at).distinct().order_by(c.noted_at.desc())
        kept = [at for (at,) in db.rows(times.where(c.noted_at < now).limit(_NOTES_KEPT - 1))]
        db.write(_DISKS.delete().where(c.noted_at.not_in(kept)))
        for role, use in disks.items():
            db.write(insert(_DISKS).values(noted_at=now, role=role, taken=use.taken, room=use.left))
    db.commit()


def disk_history(db: Database) -> dict[str, list[tuple[datetime, DiskUse]]]:
    """For each role, the oldest first."""
    history: dict[str, list[tuple[datetime, DiskUse]]] = {}
    if stored_columns(db, _DISKS.name):
        for at, role, *use in db.rows(select(_DISKS).order_by(_DISKS.c.noted_at)):
            history.setdefault(role.decode(), []).append((at.replace(tzinfo=UTC), DiskUse(*use)))
    return history
