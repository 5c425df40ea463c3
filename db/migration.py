"""Bringing the tables and procedures of earlier schema versions up to date.

Each step looks at what is stored, not at the version number, so it can be repeated after a kill.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from pymysql import MySQLError
from sqlalchemy import Table, delete, select, update
from sqlalchemy.dialects import mysql
from sqlalchemy.schema import CreateColumn

from db import ledger
from db.catalog import stored_columns, stored_procedures
from db.connection import Database
from db.errors import DENIED, code_of
from db.procedures import PROCEDURES
from db.schema import SCHEMA_VERSION, tables
from db.updates import ours_among_procedures

_BUNDLES, _FINDINGS = tables.ingest_bundles, tables.ingest_findings
# Only our own procedures have these words.
_OUR_WORDS = {
    "calc_dirty_domains": "CREATE TEMPORARY TABLE ingest_chunk ",
    "prune_expired": "UPDATE ingest_bundles SET pruned_at = ",
}


def migrate(db: Database) -> None:
    """The missing tables must have been created. A later version's map is left as it is."""
    if (db.value(select(tables.ingest_state.c.version)) or 0) > SCHEMA_VERSION:
        return
    if "covered" not in stored_columns(db, _BUNDLES.name):
        _clear_needless_stamps(db)
    for table in (_BUNDLES, _FINDINGS):
        _update_columns(db, table)
    _key_logs(db)
    _sum_up_logs(db)
    bodies, current = stored_procedures(db), ours_among_procedures(db)
    for name, words in _OUR_WORDS.items():
        if name not in current and words in (bodies.get(name) or ""):
            with _if_allowed():  # with the old one, the map server is down for whole runs
                replace_procedure(db, name)


def _clear_needless_stamps(db: Database) -> None:
    """A bundle that stored nothing has lost nothing. Any other stamp may be true, and stays."""
    c = _BUNDLES.c
    stored_nothing = c.row_count == c.expired + c.rejected
    db.write(update(_BUNDLES).where(stored_nothing).values(pruned_at=None))
    db.commit()


def _update_columns(db: Database, table: Table) -> None:
    """Add the new columns and widen the keys, in one atomic statement."""
    stored, changes = stored_columns(db, table.name), []
    for column in table.columns:
        definition = CreateColumn(column).compile(dialect=mysql.dialect())
        if column.name not in stored:
            changes.append(f"ADD COLUMN {definition}")
        elif (stored[column.name] or 0) < (getattr(column.type, "length", None) or 0):
            changes.append(f"MODIFY COLUMN {definition}")
    if changes:
        db.write(f"ALTER TABLE {table.name} {', '.join(changes)}")


def _key_logs(db: Database) -> None:
    """Version 1 took a folder that had lost its colon for another log."""
    for folder, key in (
        ledger.stored_logs(db, _BUNDLES) | ledger.stored_logs(db, _FINDINGS)
    ).items():
        if folder != os.fsencode(key):
            _move_log(db, folder, os.fsencode(key))
            db.commit()


def _move_log(db: Database, folder: bytes, key: bytes) -> None:
    """Of a bundle that is listed under both names, the later reading counts."""
    moving, present = _BUNDLES.alias(), _BUNDLES.alias()
    for bundle, is_later in db.rows(
        select(moving.c.bundle, moving.c.wave > present.c.wave)
        .join(present, present.c.bundle == moving.c.bundle)
        .where(moving.c.log == folder, present.c.log == key)
    ):
        for table in (_BUNDLES, _FINDINGS):
            earlier = table.c.log == (key if is_later else folder), table.c.bundle == bundle
            db.write(delete(table).where(*earlier))
    for table in (_BUNDLES, _FINDINGS):
        # IGNORE leaves behind a bundle that was unreadable under both names.
        db.write(update(table).prefix_with("IGNORE").where(table.c.log == folder).values(log=key))
        db.write(delete(table).where(table.c.log == folder))
    db.write(delete(tables.ingest_logs).where(tables.ingest_logs.c.log == key))


def _sum_up_logs(db: Database) -> None:
    """This also corrects the map server's sizes for logs whose folders are gone."""
    done = ledger.stored_logs(db, tables.ingest_logs).values()
    for key in sorted(set(ledger.logs_in_ledger(db)) - set(done)):
        ledger.refresh_log_sizes(db, key)
        db.commit()


def replace_procedure(db: Database, name: str) -> None:
    """After a kill between the two statements, `create_missing` makes the new one."""
    callers = []
    with _if_allowed():
        callers = list(
            db.rows(
                "SELECT user, host FROM mysql.procs_priv "
                "WHERE db = %s AND routine_name = %s AND FIND_IN_SET('Execute', proc_priv)",
                db.target.database,
                name,
            )
        )
    db.write(f"DROP PROCEDURE IF EXISTS {name}")
    db.write(PROCEDURES[name])
    with _if_allowed():
        for caller in callers:  # MySQL drops the grants with the procedure
            db.write(f"GRANT EXECUTE ON PROCEDURE {name} TO %s@%s", *caller)


@contextmanager
def _if_allowed() -> Iterator[None]:
    try:
        yield
    except MySQLError as error:
        if code_of(error) not in DENIED:
            raise
