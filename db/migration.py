"""Bringing the tables and procedures of schema version 1 up to date.

Each step looks at what is stored, not at the version number, so it can be repeated after a kill.
"""

from sqlalchemy import select
from sqlalchemy.dialects import mysql
from sqlalchemy.schema import CreateColumn

from db.connection import Database
from db.schema import SCHEMA_VERSION, tables


def migrate(db: Database) -> None:
    """The missing tables must have been created. A later version's map is left as it is."""
    if (db.value(select(tables.ingest_state.c.version)) or 0) > SCHEMA_VERSION:
        return
    _add_ledger_columns(db)


def _add_ledger_columns(db: Database) -> None:
    stored = {row[0] for row in db.rows("SHOW COLUMNS FROM ingest_bundles")}
    if additions := [
        f"ADD COLUMN {CreateColumn(column).compile(dialect=mysql.dialect())}"
        for column in tables.ingest_bundles.columns
        if column.name not in stored
    ]:
        db.write(f"ALTER TABLE ingest_bundles {', '.join(additions)}")
