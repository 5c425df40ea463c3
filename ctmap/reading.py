"""A bundle's rows in plain Python, with the limits and the rejections of the native reader."""

import io
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from ctmap.bundle_file import START_SIZE, UnreadableBundle, is_packed, open_bundle, without_rows
from ctmap.certificate import decode, read_expiry
from ctmap.der import Unreadable
from ctmap.findings import Finding
from ctmap.limits import Limits
from ctmap.rows import Row, read_rows


def index_of(row: Row) -> int:
    return int((row.log_index or b"").lstrip(b"0")[:20] or b"0")


@dataclass
class BundleRows:
    """The counts, the findings and the checksum are complete after the last row."""

    path: Path
    limits: Limits
    rows: int = 0
    rejected: int = 0
    findings: list[Finding] = field(default_factory=list)
    checksum: str = ""

    def __iter__(self) -> Iterator[tuple[Row, bool]]:
        """Each row, and whether it is rejected. Raises UnreadableBundle, even after the last."""
        growing, has_row = not is_packed(self.path), False
        with open_bundle(self.path) as (text, checksum):
            measured = _Measured(text, self)
            try:
                for row in read_rows(io.BufferedReader(measured), growing):
                    self.rows += 1
                    self.check("rows", self.rows)
                    has_row |= bool(row.log_index)
                    yield row, self._rejects(row)
            except UnreadableBundle:
                if has_row or self.rejected <= self.limits.rejected:
                    raise
        if not has_row and (self.rows or not growing):
            raise without_rows(measured.start)
        self.checksum = checksum.hexdigest()

    def _rejects(self, row: Row) -> bool:
        try:
            if row.fault:
                raise Unreadable(row.fault)
            read_expiry(decode(row.leaf))
        except Unreadable as error:
            self.rejected += 1
            self.check("rejected", self.rejected)
            self.note(row, True, str(error))
            return True
        return False

    def note(self, row: Row, rejected: bool, reason: str) -> None:
        index = row.log_index[:40].decode() if row.log_index else None
        self.findings.append(Finding(row.line, index, rejected, reason))

    def check(self, limit: str, count: int) -> None:
        if count > getattr(self.limits, limit):
            raise self.limits.passed(limit)


class _Measured(io.RawIOBase):
    """Keeps the text's start, and holds its size against the rows so far."""

    def __init__(self, text: IO[bytes], reading: BundleRows) -> None:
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
