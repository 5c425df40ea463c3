"""Waiting for the transactions that began before an import.

An imported row has no earlier version. MySQL looks for one on behalf of such a transaction, and
crashes (its bug 115951). So the rows get a name that readers know only when those have ended.
"""

import secrets
import time
from contextlib import suppress
from datetime import datetime
from itertools import chain, repeat

from pymysql import MySQLError

from db.connection import Database
from db.importing.staging_tables import ImportFailed

_LOCK = "ingest: reading innodb_trx"
_REST = 0.12  # MySQL renews that list only when nobody has read it for 0.1 s
_KEEP_A_SNAPSHOT = {"REPEATABLE READ", "SERIALIZABLE"}

Snapshots = set[tuple[int, datetime]]  # each with its connection and its start


def outlast_snapshots(db: Database, patience: float) -> None:
    if "\n0 read views open" in db.rows("SHOW ENGINE INNODB STATUS")[0][2]:
        return
    deadline, older = time.monotonic() + patience, None
    for rest in chain([0.0], repeat(_REST)):
        if (found := _open_snapshots(db, rest)) is not None:
            older = found if older is None else older & found
            if not older:
                return
        if time.monotonic() > deadline:
            raise ImportFailed(
                f"A transaction that is older than the import has stayed open for {patience:.0f} s"
                + "".join(f", in connection {id_}" for id_, _ in sorted(older or ()))
                + ". It could crash MySQL by reading the imported rows. End it (see "
                "information_schema.innodb_trx) and run the same command again, or give --load sql."
            )


def _open_snapshots(db: Database, rest: float) -> Snapshots | None:
    """None if the list is out of date. A current one has this very query."""
    mark = secrets.token_hex(8)
    db.value("SELECT GET_LOCK(%s, -1)", _LOCK)
    try:
        time.sleep(rest)
        db.rows("START TRANSACTION WITH CONSISTENT SNAPSHOT")  # puts it on the list
        rows = db.rows(
            "SELECT trx_query LIKE %s, trx_isolation_level, trx_mysql_thread_id, trx_started "
            "FROM information_schema.innodb_trx",
            f"%{mark}%",
        )
    finally:
        with suppress(MySQLError):
            db.rows("COMMIT")
            db.value("SELECT RELEASE_LOCK(%s)", _LOCK)
    if not any(is_ours for is_ours, *_ in rows):
        return None
    return {(id_, start) for _, level, id_, start in rows if id_ and level in _KEEP_A_SNAPSHOT}
