"""The least number of certificates that the map must hold, so that a lost one is missed.

Each change is a new row of `ingest_census`, in the transaction that makes it, so jobs never wait
for each other. MyISAM has no transactions: its number is the journal's, from the last commit.
"""

from collections.abc import Sequence

from sqlalchemy import func, insert, select

from db.catalog import stored_columns, stored_procedures
from db.certs import stored_parents
from db.connection import Database
from db.journal import Journal
from db.myisam import myisam_tables
from db.schema import tables

_CENSUS = tables.ingest_census
_MOST_ROWS = 200


def add(db: Database, certs: int) -> None:
    if certs:
        db.write(insert(_CENSUS).values(certs=certs))


def expect(db: Database, certs: int, witness: bytes) -> None:
    """Before an exchange, which no transaction covers. `witness` comes or goes with it."""
    db.write(insert(_CENSUS).values(certs=certs, witness=witness))


def settle(db: Database) -> None:
    """Count the exchanges that happened. The caller commits."""
    c = _CENSUS.c
    # A job's repeat or twin has the same witness, and may have found some of them stored.
    rows = select(c.witness, func.max(c.certs)).where(c.witness.is_not(None)).group_by(c.witness)
    expected: dict[bytes, int] = dict(db.rows(rows))
    if expected:
        stored = stored_parents(db, sorted(expected))
        add(db, sum(certs for id_, certs in expected.items() if (id_ in stored) == (certs > 0)))
        db.write(_CENSUS.delete().where(c.witness.is_not(None)))


def sum_up(db: Database) -> None:
    """Make many rows one, so that the table does not grow with the waves. The caller commits."""
    counted = "FROM ingest_census WHERE witness IS NULL"
    count, total, last = db.rows(f"SELECT COUNT(*), SUM(certs), MAX(number) {counted}")[0]
    if count > _MOST_ROWS:
        db.write(f"DELETE {counted} AND number <= %s", last)
        add(db, int(total))


def counts_wave(db: Database, checksums: Sequence[str]) -> bool:
    """A bundle that is read again can bring back a lost certificate, which is counted already."""
    known = select(1).where(tables.ingest_bundles.c.checksum.in_(checksums)).limit(1)
    return not myisam_tables(db) and not db.rows(known)


def sees_prunes(db: Database) -> bool:
    """Whether the map server prunes with our procedure, and not with F-PKI's."""
    return _CENSUS.name in (stored_procedures(db).get("prune_expired") or "")


def least_certs(journal: Journal) -> int | None:
    """None where there is no telling."""
    db, state = journal.db, journal.state
    if myisam_tables(db):
        return None if state.unfinished else state.myisam_certs
    if not (sees_prunes(db) and stored_columns(db, _CENSUS.name)):
        return None
    c = _CENSUS.c
    return int(db.value(select(func.sum(c.certs)).where(c.witness.is_(None) | (c.certs < 0))) or 0)


def correct(journal: Journal, least: int | None, counted: int) -> None:
    """`least` is from before the counting. If it has changed, the map server has pruned since."""
    if least in (None, counted) or least != least_certs(journal):
        return
    if myisam_tables(journal.db):
        journal.set_myisam_certs(counted)
    else:
        add(journal.db, counted - (least or 0))
        journal.db.commit()
