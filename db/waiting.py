"""Statements that need a table to themselves, on a map that is being served."""

import time

from pymysql import MySQLError

from db.connection import Database
from db.errors import is_contention

_MOST_TRIES, _PAUSE_SECONDS = 300, 1


def without_holding_up(db: Database, sql: str) -> None:
    """While it waits for one reader, all later ones wait too. The map server allows them 5 s."""
    db.rows("SET SESSION lock_wait_timeout = 1")
    for tries_left in reversed(range(_MOST_TRIES)):
        try:
            db.write(sql)
            break
        except MySQLError as error:
            if not (is_contention(error) and tries_left):
                raise
            time.sleep(_PAUSE_SECONDS)
    db.rows("SET SESSION lock_wait_timeout = DEFAULT")
