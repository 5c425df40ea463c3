"""Keeping other writers out of tables whose partitions are being built again.

A row that arrived between our reading and the exchange would be lost, so triggers refuse it.
The triggers refuse only while the run's lock is held, so those that a crash leaves are harmless.
"""

from collections.abc import Iterable

from db.connection import Database
from db.waiting import without_holding_up

_PREFIX = "ingest_guard_"
_REFUSAL = "ct-ingest is importing into this table. Write again when its run has ended."


def raise_guard(db: Database, tables: Iterable[str], lock: str | None) -> None:
    """Creating a trigger waits for the transactions that have written to its table already."""
    for table in tables:
        for event in ("insert", "update", "delete"):
            without_holding_up(
                db,
                f"CREATE TRIGGER {_PREFIX}{table}_{event} BEFORE {event} ON {table} FOR EACH ROW "
                f"IF IS_USED_LOCK('{lock}') THEN "
                f"SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = '{_REFUSAL}'; END IF",
                table,
            )


def drop_guard(db: Database) -> None:
    sql = "SELECT trigger_name, event_object_table FROM information_schema.triggers"
    for name, table in db.rows(f"{sql} WHERE trigger_schema = DATABASE()"):
        if name.startswith(_PREFIX):
            without_holding_up(db, f"DROP TRIGGER {name}", table)
