"""Keeping imported rows from the transactions that began before their import.

An imported row has no earlier version. MySQL looks for one on behalf of such a transaction, and
crashes (its bug 115951). So the staging table is locked from before the import until those
transactions have ended.
"""

import secrets
import time
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from itertools import chain, repeat

from pymysql import MySQLError
from pymysql.constants import COMMAND, ER

from db.connection import Database
from db.errors import code_of
from db.importing.staging_tables import ImportFailed
from db.waiting import without_holding_up

_LOCK = "ingest: reading innodb_trx"
_REST = 0.12  # MySQL renews innodb_trx only when nobody has read it for 0.1 s
_KEEP_A_SNAPSHOT = {"REPEATABLE READ", "SERIALIZABLE"}
_WAITS_FOR_TABLE = "Waiting for table metadata lock"
_SECONDS_TO_QUEUE = 60
_WAY_OUT = "Run the same command again when it has ended, or give --load sql."

Snapshots = set[tuple[int, datetime]]  # each with its connection and its start


@contextmanager
def hidden_from_older_snapshots(db: Database, table: str, patience: float) -> Iterator[None]:
    """Around a table's import. If the block fails, or this process dies, the table is dropped."""
    with ExitStack() as stack:
        drop = stack.enter_context(_QueuedDrop(db, table))
        stack.callback(_unlock, db)
        without_holding_up(db, f"LOCK TABLES {table} WRITE", table, patience)
        while not drop.queue():
            # A dump's FLUSH TABLES WITH READ LOCK came between the lock and the DROP.
            drop.cancel()
            _unlock(db)
            without_holding_up(db, f"LOCK TABLES {table} WRITE", table, patience)
        yield
        if not _all_views_close(db):
            _outlast_snapshots(db, table, patience)
        drop.cancel()


class _QueuedDrop(Database):
    """A DROP TABLE that waits behind the table's lock, on a connection of its own.

    MySQL frees the lock of a client that dies, but keeps this statement waiting. The statement
    then gets the table before any reader does.
    """

    def __init__(self, holder: Database, table: str) -> None:
        super().__init__(holder.target)
        self._holder, self._table = holder, table
        self._id = self.value("SELECT CONNECTION_ID()")
        self.rows("SET SESSION lock_wait_timeout = 31536000")

    def queue(self) -> bool:
        """Returns whether the statement has reached the table's lock."""
        self._link._execute_command(COMMAND.COM_QUERY, f"DROP TABLE {self._table}")
        sql = "SELECT state FROM information_schema.processlist WHERE id = %s"
        deadline = time.monotonic() + _SECONDS_TO_QUEUE
        while time.monotonic() < deadline:
            state = self._holder.value(sql, self._id) or ""
            if state.startswith("Waiting for") and state.endswith("lock"):
                return state == _WAITS_FOR_TABLE
            time.sleep(0.001)
        raise ImportFailed(f"MySQL did not take up a statement on {self._table}. Run again.")

    def cancel(self) -> None:
        self._holder.rows(f"KILL QUERY {self._id}")
        try:
            self._link._read_packet()
        except MySQLError as error:
            if code_of(error) != ER.QUERY_INTERRUPTED:
                raise


def _unlock(db: Database) -> None:
    with suppress(MySQLError):  # a lost connection has no locks
        db.rows("UNLOCK TABLES")


def _all_views_close(db: Database) -> bool:
    """Short statements soon end. To tell them from older transactions costs each import a turn."""
    deadline = time.monotonic() + _REST
    while "\n0 read views open" not in db.rows("SHOW ENGINE INNODB STATUS")[0][2]:
        if time.monotonic() > deadline:
            return False
        time.sleep(0.005)
    return True


def _outlast_snapshots(db: Database, table: str, patience: float) -> None:
    deadline, older = time.monotonic() + patience, None
    for rest in chain([0.0], repeat(_REST)):
        if (found := _open_snapshots(db, table, rest)) is not None:
            older = found if older is None else older & found
            if not older:
                return
            _turn_away(db, table, [connection for connection, _ in older])
        if time.monotonic() > deadline:
            raise ImportFailed(
                f"A transaction that is older than the import has stayed open for {patience:.0f} s"
                + "".join(f", in connection {id_}" for id_, _ in sorted(older or ()))
                + f". It could crash MySQL by reading the imported rows. {_WAY_OUT}"
            )


def _turn_away(db: Database, table: str, connections: Collection[int]) -> None:
    """End their queries that wait for the staging table, since we wait for them in turn."""
    # A query of information_schema.files, as mysqldump makes it, waits for each table's file.
    sql = (
        "SELECT id FROM information_schema.processlist WHERE id IN %s AND "
        "(state = %s AND INSTR(info, %s) OR state = 'Waiting for tablespace metadata lock')"
    )
    for (connection,) in db.rows(sql, connections, _WAITS_FOR_TABLE, table):
        try:
            db.rows(f"KILL QUERY {connection}")
        except MySQLError as error:
            if code_of(error) == ER.KILL_DENIED_ERROR:
                raise ImportFailed(
                    f"Connection {connection}, perhaps a dump, waits for {table} with a snapshot "
                    "that could crash MySQL. Without the privilege CONNECTION_ADMIN its query "
                    f"cannot be ended, so the import gives way. {_WAY_OUT}"
                ) from None
            if code_of(error) != ER.NO_SUCH_THREAD:
                raise


def _open_snapshots(db: Database, table: str, rest: float) -> Snapshots | None:
    """None if innodb_trx is out of date. When it is current, it lists this very query."""
    mark = secrets.token_hex(8)
    db.value("SELECT GET_LOCK(%s, -1)", _LOCK)
    try:
        time.sleep(rest)
        # This read puts us on the list. START TRANSACTION would too, but would unlock the table.
        db.rows(f"SELECT 1 FROM {table} LIMIT 1")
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
