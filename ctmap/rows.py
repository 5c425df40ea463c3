"""Splitting a bundle's text into rows. Columns are never escaped, and names can span lines."""

import io
import re
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

from ctmap.bundle_file import BYTE_ORDER_MARK
from ctmap.certificate import decode, read_expiry
from ctmap.der import Unreadable

MAX_ROW = 16 << 20

_HOST = rb'[\w-]++\.[\w.-]++(?:[:/][^,]*+|")?'
_ROW_START = re.compile(rb'"?(?:https?://[^,]*+|(?P<host>%b)),("?)(?P<index>\d++)\2,' % _HOST)
_NUMBER = rb'"?-?\d++(?:\.\d*+)?(?:[eE][+-]?\d++)?"?'
_ROW_END = re.compile(rb",%b,%b\n?\Z" % (_NUMBER, _NUMBER))
_HEAD, _TAIL = 4096, 128  # enough of a line's start to hold the index, and of its end for the times


class Row(NamedTuple):
    line: int
    log_index: bytes | None
    leaf: bytes  # base64
    chain: bytes  # base64, joined by ";"
    fault: str | None = None  # why the row is rejected before its certificates are looked at


class SevenColumns(Row):
    """A row that lacks a column. Upstream Axeman writes names where the chain should stand."""


def read_rows(file: IO[bytes], growing: bool = False) -> Iterator[Row]:
    """Every row, sound or not. In a growing file, an unfinished last row is left for later."""
    row: Row | None = None  # held back until it ends, since its later lines count in its size
    size, last_line = 0, b""
    for number, line, length in _lines(file):
        started = _row_in(number, line)
        if row and not started and not _has_ended(last_line):
            size += length
            last_line = line
            continue
        if row:
            yield row if size <= MAX_ROW else _too_long(row)
        row, size, last_line = started, length, line
        if not row and number > 1 and line.strip() and (line.endswith(b"\n") or not growing):
            yield Row(number, None, b"", b"", "text that belongs to no row")
    if row and (_has_ended(last_line) or not growing):
        yield row if size <= MAX_ROW else _too_long(row)


def _row_in(number: int, line: bytes) -> Row | None:
    """The row that this line starts."""
    start = _ROW_START.match(line)
    if not start:
        return None
    columns = line[start.end() :].removesuffix(b"\n").split(b",", 3)
    if start["host"] and not (len(columns) > 1 and _is_certificate(_unquoted(columns[1]))):
        return None
    if len(columns) < 4:
        return Row(number, start["index"], b"", b"", "fewer than six columns")
    _, leaf, chain, rest = columns
    kind = SevenColumns if _ROW_END.match(b"," + rest) else Row
    return kind(number, start["index"], _unquoted(leaf), _unquoted(chain))


def _is_certificate(text: bytes) -> bool:
    try:
        read_expiry(decode(text))
    except Unreadable:
        return False
    return True


def _unquoted(field: bytes) -> bytes:
    return field[1:-1] if len(field) > 1 and field[0] == field[-1] == 0x22 else field


def _has_ended(line: bytes) -> bool:
    return _ROW_END.search(line[-_TAIL:]) is not None


def _too_long(row: Row) -> Row:
    return Row(row.line, row.log_index, b"", b"", "row is over 16 MiB")


def _lines(file: IO[bytes]) -> Iterator[tuple[int, bytes, int]]:
    """Each line's number, text and length. Empty lines in a row come as one."""
    text, number = io.BufferedReader(_LineFeeds(file)), 0
    while line := text.readline(MAX_ROW + 1):
        number += 1
        length = len(line)
        if length > MAX_ROW:
            line, length = _skip_long_line(text, line)
        yield number, line.removeprefix(BYTE_ORDER_MARK) if number == 1 else line, length
        if line == b"\n":
            ahead = text.peek()
            if empty := len(text.read(len(ahead) - len(ahead.lstrip(b"\n")))):
                number += empty
                yield number, line, empty


def _skip_long_line(file: IO[bytes], start: bytes) -> tuple[bytes, int]:
    """Read to the line's end. Its two ends are enough to tell where rows start and stop."""
    length, tail = len(start), start[-_TAIL:]
    while not tail.endswith(b"\n") and (piece := file.readline(1 << 20)):
        length, tail = length + len(piece), (tail + piece[-_TAIL:])[-_TAIL:]
    return start[:_HEAD] + tail, length


class _LineFeeds(io.RawIOBase):
    """The same text with LF for each CRLF and each CR."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._after_cr = file, False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._file.read(len(buffer))
        if self._after_cr and data.startswith(b"\n"):
            data = data[1:] or self._file.read(len(buffer))
        self._after_cr = data.endswith(b"\r")
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        buffer[: len(data)] = data
        return len(data)
