"""A connection to the map's database: the one way to run SQL."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from socket import AF_UNIX, IPPROTO_TCP, TCP_KEEPIDLE
from ssl import SSLCertVerificationError
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import pymysql
from pymysql.constants import CLIENT, COMMAND
from pymysql.cursors import SSCursor
from pymysql.protocol import OKPacketWrapper

from common.errors import Refused
from db.errors import LockLost
from db.target import Target

if TYPE_CHECKING:
    from sqlalchemy import ClauseElement

Row = tuple[Any, ...]
Statement: TypeAlias = "str | ClauseElement"  # SQL with %s for each parameter, or SQLAlchemy Core

# Fixed here, so that no server default changes what is stored. READ COMMITTED takes no gap
# locks, which lets writers of different keys run side by side.
_SESSION = """
SET SESSION autocommit = 0, transaction_isolation = 'READ-COMMITTED',
    sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION',
    time_zone = '+00:00', lc_messages = 'en_US', range_optimizer_max_mem_size = 0,
    information_schema_stats_expiry = 0, wait_timeout = 31536000, net_read_timeout = 3600,
    net_write_timeout = 3600, max_execution_time = 0, sql_safe_updates = 0, unique_checks = 1,
    group_concat_max_len = 4294967295, sql_select_limit = 18446744073709551615
"""


class Database:
    """Nothing counts before `commit`, so a client that dies leaves no part of a write behind."""

    def __init__(self, target: Target, *, select: bool = True) -> None:
        self.target = target
        self.bytes_loaded = 0
        self.is_migrated = False  # our tables are known to have this release's columns and keys
        # The server may ask for LOAD DATA packets, but PyMySQL's own `local_infile` stays off:
        # it would open any file that the server names.
        options = {"charset": "utf8mb4", "client_flag": CLIENT.LOCAL_FILES, "autocommit": None}
        try:
            self._link: Any = pymysql.connect(
                **{**target.arguments, **options}, database=target.database if select else None
            )
        except (TypeError, ValueError) as error:
            raise Refused(f"--db has an option that PyMySQL cannot use: {error}.") from None
        except OSError as error:  # PyMySQL wraps those of the network, which leaves TLS's files
            raise Refused(
                f"--db: cannot use the files of its ssl_ options: {error.strerror or error}."
            ) from None
        except pymysql.OperationalError as error:
            # As a failed connection it would be tried again, and blamed on the address.
            if isinstance(cause := error.__context__, SSLCertVerificationError):
                raise Refused(
                    f"MySQL's TLS certificate fails the check: {cause.verify_message.rstrip('.')}. "
                    "In --db, ssl_ca must be the CA that signed it, and the host a name in it."
                ) from None
            raise
        self.rows(_SESSION)  # after the URL's init_command, so that these values hold
        if self.socket.family != AF_UNIX:
            # The lock's connection is silent for hours, and a firewall would forget it.
            self.socket.setsockopt(IPPROTO_TCP, TCP_KEEPIDLE, 60)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._link._force_close()  # `close` would write into a load that was cut short

    def rows(self, sql: Statement, *parameters: Any) -> Sequence[Row]:
        with self._link.cursor() as cursor:
            cursor.execute(*_for_driver(sql, parameters))
            result: Sequence[Row] = cursor.fetchall()
        return result

    def value(self, sql: Statement, *parameters: Any) -> Any:
        """The first column of the first row, or None."""
        rows = self.rows(sql, *parameters)
        return rows[0][0] if rows else None

    def stream(self, sql: Statement, *parameters: Any) -> Iterator[Row]:
        """Rows as they arrive. The connection is busy until the last one."""
        cursor = self._link.cursor(SSCursor)
        cursor.execute(*_for_driver(sql, parameters))
        try:
            yield from iter(cursor.fetchone, None)
        finally:
            cursor._result.unbuffered_active = False  # or PyMySQL reads on from a closed socket

    def write(self, sql: Statement, *parameters: Any) -> int:
        """Run a statement that changes something. Gives the number of rows changed."""
        with self._link.cursor() as cursor:
            changed: int = cursor.execute(*_for_driver(sql, parameters))
        return changed

    def send(self, sql: str, packets: Iterable[bytes | memoryview] = ()) -> str:
        """Run a bulk statement, with the data of a LOAD DATA LOCAL. Gives MySQL's summary."""
        self._link._execute_command(COMMAND.COM_QUERY, sql)
        reply = self._link._read_packet()
        if reply.is_load_local_packet():
            for packet in packets:
                self._write_packet(packet)
            self._link.write_packet(b"")
            reply = self._link._read_packet()
        result = OKPacketWrapper(reply)
        # A statement of one row has no summary.
        one_row = f"Records: 1  Duplicates: {int(result.affected_rows != 1)}"
        summary: str = result.message[1:].decode()  # its first byte is its length
        return summary or f"{one_row}  Warnings: {result.warning_count}"

    def _write_packet(self, packet: bytes | memoryview) -> None:
        # MySQL's frames hold 16 MB. A full one must be followed by another, if only an empty one.
        for start in range(0, len(packet) + 1, 0xFFFFFF):
            self._link.write_packet(packet[start : start + 0xFFFFFF])

    def commit(self) -> None:
        if self.target.lock and not self.user_of_lock(self.target.lock):
            raise LockLost("The run lost its lock on the database.")
        self.write("COMMIT")

    def user_of_lock(self, name: str | None) -> int | None:
        """The connection that holds a named lock."""
        holder: int | None = self.value("SELECT IS_USED_LOCK(%s)", name)
        return holder

    def make_durable(self) -> None:
        """Have all commits so far on disk, whatever innodb_flush_log_at_trx_commit is."""
        if self.variable("innodb_flush_log_at_trx_commit") != 1:
            self.write("FLUSH NO_WRITE_TO_BINLOG ENGINE LOGS")

    def variable(self, name: str) -> Any:
        """The value of one of MySQL's system variables."""
        return self.value(f"SELECT @@{name}")

    def status(self, name: str) -> str | None:
        rows = self.rows("SHOW GLOBAL STATUS LIKE %s", name)
        return str(rows[0][1]) if rows else None

    @cached_property
    def max_packet(self) -> int:
        return int(self.variable("max_allowed_packet"))

    @cached_property
    def loads_files(self) -> bool:
        return bool(self.variable("local_infile"))

    @property
    def socket(self) -> Any:
        return self._link._sock


def _for_driver(sql: Statement, parameters: Row) -> tuple[str, Row | None]:
    """Values pass between Python and PyMySQL as they are: a column's type converts nothing."""
    if isinstance(sql, str):
        return sql, parameters or None
    from sqlalchemy.dialects.mysql.pymysql import MySQLDialect_pymysql  # late: workers need none

    dialect = MySQLDialect_pymysql(paramstyle="format")
    compiled: Any = sql.compile(dialect=dialect)
    expanded = compiled.construct_expanded_state()
    return expanded.statement, expanded.positional_parameters


def id_set(ids: Iterable[bytes]) -> str:
    """Ids as an SQL list, for IN."""
    return "(X'" + "',X'".join(map(bytes.hex, ids)) + "')"
