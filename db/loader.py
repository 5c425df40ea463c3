"""The one bulk loader: LOAD DATA LOCAL from memory, or multi-row INSERT where that is off."""

import re
import secrets
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from common.errors import IngestError
from common.text import printable
from ctmap import _native
from ctmap.ids import sizes_of
from db.connection import Database
from db.errors import DUPLICATE_KEY

Columns = Mapping[str, Sequence[bytes]]

_PACKET = 1 << 18
_STATEMENT = 4 << 20
_LARGEST_PACKET = 1 << 30
_SLACK = 4096  # of a packet, for a statement's own words


def load(
    db: Database,
    table: str,
    columns: Columns,
    *,
    replace: bool = False,
    nullable: Collection[str] = (),
) -> int:
    """Send rows, which should be in key order. Gives how many it stored. The caller commits.

    A row whose key is stored is skipped, or replaces the stored one. In the `nullable`
    columns, empty bytes stand for NULL.
    """
    if not _count(columns):
        return 0
    if db.loads_files:
        sql, packets, _ = _statement(table, columns, replace, nullable)
        return _send(db, table, sql, _each(packets), packets.sizes, _count(columns), replace)
    return _insert(db, table, *_with_values(columns, nullable), replace)


@dataclass(frozen=True)
class LoadData:
    """One LOAD DATA statement with its data, to be sent later."""

    table: str
    sql: str
    data: bytes
    row_end: bytes
    count: int
    replace: bool

    @classmethod
    def of(cls, table: str, columns: Columns, replace: bool, nullable: Collection[str]) -> Self:
        sql, packets, row_end = _statement(table, columns, replace, nullable)
        return cls(table, sql, b"".join(_each(packets)), row_end, _count(columns), replace)

    def send(self, db: Database) -> None:
        packets = list(_whole_rows(self.data, self.row_end))
        _send(db, self.table, self.sql, packets, list(map(len, packets)), self.count, self.replace)


def _statement(
    table: str, columns: Columns, replace: bool, nullable: Collection[str]
) -> tuple[str, _native.Packets, bytes]:
    """Its SQL, its data, and what ends each row."""
    columns, nulls = _with_values(columns, nullable)
    # Separators that no certificate can guess spare a pass of escaping over all the data.
    # Their first byte does not recur in them, so the end of a value cannot start one early.
    field_end, row_end = (mark + secrets.token_urlsafe(8).encode() for mark in (b"\x1f", b"\x1e"))
    ends = [field_end] * (len(columns) - 1) + [row_end]
    names = ", ".join(f"@{name}" if name in nulls else name for name in columns)
    sets = ", ".join(f"{name} = NULLIF(@{name}, _binary'')" for name in sorted(nulls))
    sql = (
        f"LOAD DATA LOCAL INFILE 'rows' {'REPLACE' if replace else 'IGNORE'} "
        f"INTO TABLE {table} CHARACTER SET binary FIELDS TERMINATED BY X'{field_end.hex()}' "
        f"ESCAPED BY '' LINES TERMINATED BY X'{row_end.hex()}' ({names})"
        f"{sets and ' SET '}{sets}"
    )
    return sql, _native.Packets(list(zip(columns.values(), ends, strict=True)), _PACKET), row_end


def _send(
    db: Database,
    table: str,
    sql: str,
    packets: Iterable[bytes | memoryview],
    sizes: Sequence[int],
    count: int,
    replace: bool,
) -> int:
    """Packets end with a row: MySQL would store a row cut short, and MyISAM would keep it."""
    _check_size(db, table, max(sizes))
    db.bytes_loaded += sum(sizes)
    return _check_outcome(db, table, count, replace, db.send(sql, packets))


def _each(packets: _native.Packets) -> Iterator[bytes]:
    return map(packets.packet, range(len(packets.sizes)))


def _count(columns: Columns) -> int:
    return len(next(iter(columns.values())))


def _with_values(columns: Columns, nullable: Collection[str]) -> tuple[Columns, set[str]]:
    """The columns that are not NULL throughout, and those of them that have a NULL."""
    sizes = {name: sizes_of(columns[name]) for name in nullable if name in columns}
    columns = {
        name: each for name, each in columns.items() if name not in sizes or sizes[name].any()
    }
    return columns, {name for name in sizes if name in columns and not sizes[name].all()}


def _whole_rows(data: bytes, row_end: bytes) -> Iterator[memoryview]:
    start = 0
    while start < len(data):
        end = data.find(row_end, min(start + _PACKET, len(data) - len(row_end))) + len(row_end)
        yield memoryview(data)[start:end]
        start = end


def _insert(db: Database, table: str, columns: Columns, nulls: set[str], replace: bool) -> int:
    verb = "REPLACE" if replace else "INSERT IGNORE"
    may_be_null = [name in nulls for name in columns]
    waiting: list[str] = []
    size = stored = 0

    def flush() -> int:
        sql = f"{verb} INTO {table} ({', '.join(columns)}) VALUES ({'),('.join(waiting)})"
        _check_size(db, table, len(sql))
        return _check_outcome(db, table, len(waiting), replace, db.send(sql))

    for row in zip(*columns.values(), strict=True):
        # With its introducer, a hexadecimal literal is text also for a number or a time.
        text = ",".join(
            "NULL" if null and not value else f"_binary X'{value.hex()}'"
            for value, null in zip(row, may_be_null, strict=True)
        )
        if waiting and size + len(text) > _STATEMENT:
            stored += flush()
            waiting.clear()
            size = 0
        waiting.append(text)
        size += len(text)
        db.bytes_loaded += sum(map(len, row))
    return stored + flush()


def _check_size(db: Database, table: str, size: int) -> None:
    if size + _SLACK <= db.max_packet:
        return
    advice = f"Run SET PERSIST max_allowed_packet = {_LARGEST_PACKET}, then the same command again."
    if size + _SLACK > _LARGEST_PACKET:
        advice = (
            "No MySQL takes that much, so one name has too many certificates. Make a new map with "
            "a later --as-of."
            if db.loads_files
            else "Run SET PERSIST local_infile = ON, which halves it, then the same command again."
        )
    raise IngestError(
        f"A row of {table} needs a packet of {size:,} bytes, and MySQL's max_allowed_packet "
        f"is {db.max_packet:,}. {advice}"
    )


def _check_outcome(db: Database, table: str, sent: int, replace: bool, summary: str) -> int:
    """MySQL turns a load's errors into warnings. Only one for each duplicate is expected."""
    numbers = {name: int(number) for name, number in re.findall(r"(\w+): (\d+)", summary)}
    skipped = numbers.get("Skipped", 0 if replace else numbers.get("Duplicates", 0))
    warnings = db.rows("SHOW WARNINGS LIMIT 64") if numbers.get("Warnings") else ()
    others = [text for _, code, text in warnings if code != DUPLICATE_KEY]
    if numbers.get("Records") != sent or numbers.get("Warnings") != skipped or others:
        said = printable("; ".join([summary.strip(), *others[:3]]))
        raise IngestError(
            f"MySQL did not store the {sent:,} rows for {table} as they were sent: {said}. "
            "Check that the table is as the formats page describes it."
        )
    return sent - skipped
