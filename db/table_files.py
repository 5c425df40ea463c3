"""The files that hold the map's tables: what each takes, and what its rows would in full pages."""

from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

from pymysql import OperationalError
from sqlalchemy import VARBINARY, Column, DateTime, Table

from ctmap.ids import ID_SIZE
from db.catalog import about_files
from db.connection import Database
from db.schema import tables
from db.waiting import without_holding_up

_LONGEST_COUNTED = 1 << 16  # in a sample, or one popular name would stand for thousands
_PAGE_OVERHEAD, _RECORD_HEADER, _TRANSACTION = 132, 6, 13  # bytes


class TableFile(NamedTuple):
    """A partition, or a table that has none."""

    table: str
    partition: str | None = None

    def __str__(self) -> str:
        return f"{self.table} {self.partition}" if self.partition else self.table


def file_sizes(db: Database, table: str | None = None) -> dict[TableFile, int]:
    """Of all the map's tables, or of this one."""
    names, on_disk = [table] if table else list(vars(tables)), {}
    estimates = (
        "SELECT table_name, partition_name, data_length + index_length + data_free "
        "FROM information_schema.partitions WHERE table_schema = %s AND table_name IN %s"
    )
    try:
        for name, size in about_files(db, "name, file_size"):
            on_disk[TableFile(*name.lower().partition("/")[2].split("#p#"))] = int(size or 0)
    except OperationalError:  # it takes the PROCESS privilege, and MySQL's estimates lag
        with suppress(OperationalError):
            db.rows(f"ANALYZE NO_WRITE_TO_BINLOG TABLE {', '.join(names)}")
    rows = db.rows(estimates, db.target.database, names)
    files = {TableFile(name, part): int(size or 0) for name, part, size in rows}
    return {file: on_disk.get(file) or estimate for file, estimate in files.items()}


def size_in_full_pages(db: Database, file: TableFile, page_size: int, sample: int) -> int | None:
    """From its first rows. Keys are hashes, so the range that those cover tells their share.

    None for a table with more rows than a sample, and no such key.
    """
    key, *lengths = _sample_columns(file.table)
    source = f"{file.table} PARTITION ({file.partition})" if file.partition else file.table
    room = page_size - _PAGE_OVERHEAD
    # A record that takes over half a page moves to pages of its own.
    stored = f"IF(row_size * 2 > {room}, CEIL(row_size / {room}) * {page_size}, row_size)"
    count, first, last, end, whole, capped, entries = db.rows(
        f"SELECT COUNT(*), MIN(place), MAX(place), (SELECT MAX({key or 'NULL'}) FROM {source}), "
        f"SUM({stored}), SUM(LEAST({stored}, {_LONGEST_COUNTED})), SUM(entry_size) FROM "
        f"(SELECT {key or 'NULL'} AS place, {lengths[0]} AS row_size, {lengths[1]} AS entry_size "
        f"FROM {source} ORDER BY {key or 'NULL'} LIMIT {sample}) AS sample"
    )[0]
    if not count:
        return 0
    scale = 1.0
    if count == sample:
        if not key:
            return None
        first, last, end = (int.from_bytes(id_.ljust(ID_SIZE, b"\0")) for id_ in (first, last, end))
        scale, whole = (end - first + 1) / (last - first + 1), capped
    # Half a record's room is left over in each page.
    pages = sum(
        size / (room - min(size / count, room / 2) / 2) for size in (int(whole), int(entries))
    )
    return round(pages * scale * page_size)


@cache
def _sample_columns(name: str) -> tuple[str | None, str, str]:
    """As SQL: the hash to go by, and a row's bytes in the table and in its other index."""
    table: Table = getattr(tables, name)
    primary = list(table.primary_key)
    other = [each for index in table.indexes for each in index.columns]
    other += [table.c.key32] if name == "tree" else []
    # A link's certificate comes before its domain: one domain can fill a sample.
    hashes = (each for each in (*other, primary[0]) if _is_hash(each))
    entry = _record_size([*other, *(each for each in primary if each not in other)])
    row = f"{_record_size(list(table.columns))} + {_TRANSACTION}"
    return next((each.name for each in hashes), None), row, entry if other else "0"


def _is_hash(column: Column[Any]) -> bool:
    return isinstance(column.type, VARBINARY) and column.type.length == ID_SIZE


def _record_size(columns: list[Column[Any]]) -> str:
    def size(column: Column[Any]) -> str:
        if column.name == "shard":
            return "1"
        if isinstance(column.type, DateTime):
            return "5"
        if column.type.python_type is int:
            return "8"
        if column.primary_key and _is_hash(column):  # so that an index alone gives the sample
            return str(ID_SIZE + 1)
        return f"IFNULL(LENGTH(`{column.name}`) + 1, 0)"

    return " + ".join([str(_RECORD_HEADER), *map(size, columns)])


def rebuild_in_mysql(db: Database, file: TableFile) -> None:
    """MySQL copies the rows into a new file. Readers go on meanwhile."""
    how = f"REBUILD PARTITION `{file.partition}`" if file.partition else "FORCE"
    without_holding_up(db, f"ALTER TABLE {file.table} {how}", file.table)
