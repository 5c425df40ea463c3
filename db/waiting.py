"""Statements that need a table to themselves, on a map that is being served."""

import time
from contextlib import suppress

from pymysql import MySQLError

from common.errors import IngestError
from db.connection import Database
from db.errors import is_contention

PATIENCE = 600  # seconds
_PAUSE = 0.2  # lets the readers through that queued behind a try


class TableInUse(IngestError):
    pass


def without_holding_up(db: Database, sql: str, table: str, patience: float = PATIENCE) -> None:
    """Try the statement a second at a time.

    While a statement waits for one reader, all later readers wait too. The map server gives up on
    a query after 5 s.
    """
    usual, deadline = db.variable("lock_wait_timeout"), time.monotonic() + patience
    db.rows("SET SESSION lock_wait_timeout = 1")
    try:
        while True:
            db.commit()  # fails if the run has lost its lock
            try:
                db.write(sql)
                return
            except MySQLError as error:
                if not is_contention(error):
                    raise
            if time.monotonic() > deadline:
                raise TableInUse(
                    f"Another connection has kept {table} in use for {patience:.0f} s. End its "
                    "query or transaction (see SHOW PROCESSLIST), and run the same command again."
                )
            time.sleep(_PAUSE)
    finally:
        with suppress(MySQLError):
            db.rows(f"SET SESSION lock_wait_timeout = {usual}")
