"""What MySQL shows of F-PKI's map server: its starts, which turn the redo log off, and its clients.

Turning the redo log on again wipes out the only trace of an idle map server. So whoever does
that records the start first. That needs no lock, since a start can fall into a run.
"""

from contextlib import suppress
from datetime import datetime

from pymysql import MySQLError

from common.errors import Refused
from db.connection import Database
from db.errors import DENIED, code_of
from db.grants import account_of
from db.setup import table_engines

REDO_PRIVILEGE = "INNODB_REDO_LOG_ENABLE"
ENABLE_REDO_LOG = "ALTER INSTANCE ENABLE INNODB REDO_LOG"
REDO_LOG_IS_OFF = (
    "InnoDB's redo log is off (the map server does that), so a crash of MySQL could lose every "
    "database on it."
)
_STARTS = "ingest_map_server"  # a fact about this MySQL, and so in no backup


def redo_log_is_off(db: Database) -> bool:
    return db.status("Innodb_redo_log_enabled") == "OFF"


def enable_redo_log(db: Database) -> bool:
    """Returns whether it was off."""
    if not redo_log_is_off(db):
        return False
    try:
        if "root" in table_engines(db):  # without a map, that start was for another database
            _record_start(db)
        db.write(ENABLE_REDO_LOG)
    except MySQLError as error:
        if code_of(error) not in DENIED:
            raise
        raise Refused(
            f"{REDO_LOG_IS_OFF} As an administrator, run {ENABLE_REDO_LOG}, or GRANT "
            f"{REDO_PRIVILEGE} ON *.* TO {account_of(db)}."
        ) from None
    return True


def last_start(db: Database) -> datetime | None:
    """When a start was last noticed, by MySQL's clock in UTC."""
    if _STARTS not in table_engines(db):
        return None
    started: datetime | None = db.value(f"SELECT MAX(noticed) FROM {_starts(db)}")
    return started


def forget_starts(db: Database) -> None:
    if last_start(db):
        db.write(f"DELETE FROM {_starts(db)}")
        db.commit()


def connections_of_go_programs(db: Database) -> list[int]:
    """Those to the map's database, as far as this user may see. The map server is written in Go."""
    for attributes in ("session_connect_attrs", "session_account_connect_attrs"):
        with suppress(MySQLError):
            rows = db.rows(
                "SELECT id FROM information_schema.processlist "
                f"JOIN performance_schema.{attributes} ON processlist_id = id "
                "WHERE db = %s AND attr_value = 'Go-MySQL-Driver'",
                db.target.database,
            )
            return sorted(number for (number,) in rows)
    return []


def _record_start(db: Database) -> None:
    columns = "id TINYINT PRIMARY KEY, noticed DATETIME(6) NOT NULL"
    db.write(f"CREATE TABLE IF NOT EXISTS {_starts(db)} ({columns}) ENGINE = InnoDB")
    db.write(f"REPLACE INTO {_starts(db)} VALUES (1, UTC_TIMESTAMP(6))")
    db.commit()


def _starts(db: Database) -> str:
    return f"`{db.target.database}`.{_STARTS}"  # the connection may have no database selected
