"""What a bundle gives, row by row in plain Python. This defines what the native reader must do."""

import io
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, NamedTuple

from ctmap.bundle_file import START_SIZE, UnreadableBundle, is_packed, open_bundle, without_rows
from ctmap.certificate import decode, read_expiry, read_names
from ctmap.der import Unreadable
from ctmap.findings import Finding
from ctmap.limits import Limits
from ctmap.names import is_findable, linked_names
from ctmap.rows import Row, SevenColumns, read_rows

MOST_RANGES = 1000  # of covered indexes; the higher ones then count as missing
_NO_CHAIN = "no chain: the row has seven columns, as upstream Axeman writes them"


class Certificate(NamedTuple):
    der: bytes
    expiry: int


class LiveRow(NamedTuple):
    """A row that goes into the map."""

    certificates: list[Certificate]  # the leaf, then its chain
    names: set[bytes]  # that the leaf is linked to


@dataclass
class Reading:
    """One bundle. The counts are complete when `entries` has ended."""

    path: Path
    as_of: int
    limits: Limits
    link_looked_up: bool = False
    rows: int = 0
    ingested: int = 0
    expired: int = 0
    rejected: int = 0
    warnings: int = 0
    unfindable: int = 0
    findings: list[Finding] = field(default_factory=list)
    indexes: set[int] = field(default_factory=set)
    checksum: str = ""
    earliest_expiry: int | None = None
    _has_row: bool = False

    def entries(self) -> Iterator[LiveRow]:
        """Raises UnreadableBundle, even after the last entry. Then none of them counts."""
        growing = not is_packed(self.path)
        with open_bundle(self.path) as (text, checksum):
            measured = _Measured(text, self)
            try:
                for row in read_rows(io.BufferedReader(measured), growing):
                    if entry := self._take(row):
                        yield entry
            except UnreadableBundle:
                if self._has_row or self.rejected <= self.limits.rejected:
                    raise
        if not self._has_row and (self.rows or not growing):
            raise without_rows(measured.start)
        self.checksum = checksum.hexdigest()

    @property
    def covered(self) -> list[tuple[int, int]]:
        firsts = sorted(index for index in self.indexes if index - 1 not in self.indexes)
        lasts = sorted(index for index in self.indexes if index + 1 not in self.indexes)
        return list(zip(firsts, lasts, strict=True))[:MOST_RANGES]

    def _take(self, row: Row) -> LiveRow | None:
        self.rows += 1
        self._check("rows", self.rows)
        if row.log_index:
            self._has_row = True
            if (index := int(row.log_index.lstrip(b"0")[:20] or b"0")) < 1 << 63:
                self.indexes.add(index)
        try:
            if row.fault:
                raise Unreadable(row.fault)
            expiry, subject, end = read_expiry(der := decode(row.leaf))
        except Unreadable as error:
            self.rejected += 1
            self._check("rejected", self.rejected)
            self._note(row, True, str(error))
            return None
        if expiry < self.as_of:
            self.expired += 1
            return None
        names, warning = read_names(der, subject, end)
        self._check("names", len(names))
        if warning:
            self._warn(row, warning)
        self.ingested += 1
        names = linked_names(names, self.link_looked_up)
        self.unfindable += not is_findable(names)
        certificates = [Certificate(der, expiry), *self._chain(row)]
        earliest = min(each.expiry for each in certificates)
        if self.earliest_expiry is None or earliest < self.earliest_expiry:
            self.earliest_expiry = earliest
        return LiveRow(certificates, names)

    def _chain(self, row: Row) -> list[Certificate]:
        members, warning = [], None
        for number, text in enumerate(row.chain.split(b";") if row.chain else (), 1):
            try:
                members.append(Certificate(der := decode(text), read_expiry(der)[0]))
            except Unreadable as error:
                warning = f"chain ends before member {number}: {error}"
                break
            self._check("chain", number)
        if isinstance(row, SevenColumns) and not members:
            warning = _NO_CHAIN
        if warning:
            self._warn(row, warning)
        return members

    def _warn(self, row: Row, reason: str) -> None:
        self.warnings += 1
        self._check("warnings", self.warnings)
        self._note(row, False, reason)

    def _note(self, row: Row, rejected: bool, reason: str) -> None:
        index = row.log_index[:40].decode() if row.log_index else None
        self.findings.append(Finding(row.line, index, rejected, reason))

    def _check(self, limit: str, count: int) -> None:
        if count > getattr(self.limits, limit):
            raise self.limits.passed(limit)


class _Measured(io.RawIOBase):
    """Keeps the text's start, and holds its size against the rows so far."""

    def __init__(self, text: IO[bytes], reading: Reading) -> None:
        self._text, self._reading, self._size = text, reading, 0
        self.start = b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data, limits = self._text.read(len(buffer)), self._reading.limits
        self.start += data[: START_SIZE - len(self.start)]
        self._size += len(data)
        if self._size > limits.text + limits.text_per_row * self._reading.rows:
            raise limits.passed("text")
        buffer[: len(data)] = data
        return len(data)
