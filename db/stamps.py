"""Stamps in the ledger: the earliest as-of time at which a run would keep no pruned certificate.

A prune stamps each bundle that it can have touched. A follower's wave cannot afford to write all
those rows, so it keeps one stamp for all in `ingest_stamp`, and readers apply that.
"""

from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, and_, case, func, or_, update

from db.catalog import stored_columns
from db.connection import Database
from db.schema import tables

_BUNDLES, _STAMP = tables.ingest_bundles, tables.ingest_stamp
_SECOND = timedelta(seconds=1)


def stamp_bundles(db: Database, latest_expiry: datetime) -> None:
    """None of the pruned certificates expires later."""
    stamp = latest_expiry + _SECOND
    db.write(update(_BUNDLES).where(_lacks(stamp)).values(pruned_at=stamp))


def stamp_later(db: Database, latest_expiry: datetime) -> None:
    db.write(
        "INSERT INTO ingest_stamp VALUES (1, %s) AS new "
        "ON DUPLICATE KEY UPDATE pruned_at = GREATEST(ingest_stamp.pruned_at, new.pruned_at)",
        latest_expiry + _SECOND,
    )


def settle(db: Database) -> None:
    """Write the one stamp into the bundles' rows. The caller commits."""
    if stamp := _for_all(db):
        stamp_bundles(db, stamp - _SECOND)
        db.write(_STAMP.delete())


def pruned_at(db: Database) -> ColumnElement[Any]:
    """A bundle's stamp, for a query of the ledger."""
    own: ColumnElement[Any] = _BUNDLES.c.pruned_at
    stamp = _for_all(db)
    return case((_lacks(stamp), func.timestamp(stamp)), else_=own) if stamp else own


def _for_all(db: Database) -> datetime | None:
    has_table = db.is_migrated or stored_columns(db, _STAMP.name)
    stamp: datetime | None = db.value("SELECT pruned_at FROM ingest_stamp") if has_table else None
    return stamp


def _lacks(stamp: datetime) -> ColumnElement[bool]:
    """Whether a bundle can hold what expired before the stamp, and has no stamp as late."""
    c = _BUNDLES.c
    return and_(
        or_(c.pruned_at.is_(None), c.pruned_at < stamp),
        c.row_count > c.expired + c.rejected,
        or_(c.earliest_expiry.is_(None), c.earliest_expiry < stamp),
    )
