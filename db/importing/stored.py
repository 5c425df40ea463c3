"""A table's stored rows as packed columns, in key order."""

from collections.abc import Generator, Iterator, Sequence

from pymysql import OperationalError
from pymysql.constants import CR
from pymysql.cursors import SSCursor
from pymysql.err import raise_mysql_exception

from ctmap._native import Column, ResultSet
from ctmap.ids import shard_of
from db.connection import Database
from db.importing.layouts import LAYOUTS
from db.keys import bounds

SLICE_BYTES = 8 << 20
FIRST_ROWS, MOST_ROWS = 2000, 50_000  # of a query

Slices = Generator[dict[str, Column], None, None]


def stored_rows(
    db: Database,
    table: str,
    low: bytes,
    high: bytes,
    names: Sequence[str] | None = None,
    where: str = "",
    name: str | None = None,
) -> Slices:
    """Those with low <= key < high, with their keys and these columns or else all.

    With a `name`, they come from that table, which is laid out like `table`.
    """
    layout = LAYOUTS[table]
    condition = f"{bounds(layout.order[0], low, high)} AND ({where or 'TRUE'})"
    for shard in range(shard_of(low or b"\0"), shard_of(high) + 1):
        yield from slices_of(db, table, shard, condition, names, name)


def slices_of(
    db: Database,
    table: str,
    shard: int | None,
    where: str,
    names: Sequence[str] | None = None,
    name: str | None = None,
) -> Slices:
    """On a connection of its own. Short queries, so that no exchange waits long for its lock."""
    layout = LAYOUTS[table]
    keys = layout.order
    names = list(dict.fromkeys([*keys, *(names or layout.given)]))
    source = f"{table} FORCE INDEX (key_UNIQUE)"
    order = ", ".join(keys)
    if layout.is_sharded:
        source, order = (
            f"{name or table} PARTITION (p{shard}) FORCE INDEX (PRIMARY)",
            ", ".join(layout.primary),
        )
    after, limit = "TRUE", FIRST_ROWS
    with _Reader(db.target) as reader:
        reader.write("SET SESSION character_set_results = binary, autocommit = 1")
        while True:
            rows = size = 0
            sql = (
                f"SELECT {', '.join(names)} FROM {source} WHERE ({where or 'TRUE'}) AND ({after}) "
                f"ORDER BY {order} LIMIT {limit}"
            )
            for columns, its_size in reader.columns(sql, len(names)):
                rows, size = rows + len(columns[0]), size + its_size
                after = _after(keys, [column[-1] for column in columns[: len(keys)]], shard)
                yield dict(zip(names, columns, strict=True))
            if rows < limit:
                return
            limit = min(MOST_ROWS, 1 + rows * SLICE_BYTES * 3 // (4 * size))


def _after(keys: Sequence[str], last: Sequence[bytes], shard: int | None) -> str:
    first = f"X'{last[0].hex()}'"
    if len(keys) == 1:
        return f"{keys[0]} > {first}"
    same = f"{keys[0]} = {first} AND shard = {shard}"
    return f"{keys[0]} > {first} OR {same} AND {keys[1]} > X'{last[1].hex()}'"


class _Reader(Database):
    def columns(self, sql: str, count: int) -> Iterator[tuple[list[Column], int]]:
        """Slices that have rows, with their sizes. PyMySQL reads only what precedes the rows."""
        cursor = self._link.cursor(SSCursor)
        cursor.execute(sql)
        cursor._result.unbuffered_active = False
        result, last_packet = ResultSet(count), None
        while not last_packet:
            last_packet = result.feed(self._receive())
            if last_packet and last_packet[0] == 0xFF:
                raise_mysql_exception(last_packet)
            size = result.size()
            if (last_packet or size >= SLICE_BYTES) and (columns := result.take())[0]:
                yield columns, size

    def _receive(self) -> bytes:
        try:
            data: bytes = self._link._rfile.read1(1 << 18)
        except OSError:
            data = b""
        if not data:
            raise OperationalError(CR.CR_SERVER_LOST, "Lost connection to MySQL during a query")
        return data
