"""Building a staging table's file from new rows, and from the stored ones between them."""

from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from common.files import temporary_beside
from ctmap import _native
from ctmap._native import Column
from db.connection import Database
from db.importing.layouts import LAYOUTS
from db.importing.staging_tables import (
    Blank,
    discard,
    dropped_on_failure,
    make_blank,
    naming_faults,
)
from db.importing.stored import Slices, slices_of
from db.loader import Columns

SORT_MEMORY = 64 << 20
DIGESTS = 1 << 64


@dataclass(frozen=True)
class Staged:
    """A staging table whose file is built, and what that file is meant to hold."""

    name: str
    table: str
    shard: int | None
    rows: int
    stored: int  # rows that were read from the live table
    size: int
    space: int  # the file's id in MySQL
    file: str
    digest: int
    last_id: int  # of `tree`, or 0


class Filling:
    """Takes rows as `db.loader.load` does, slice after slice in strict key order."""

    def __init__(self, db: Database, table: str, scratch: Path) -> None:
        self._db, self._table, self._scratch = db, table, scratch
        self._layout, self._cleanup = LAYOUTS[table], ExitStack()
        self._source: Slices | None = None
        self._old, self._old_at = self._no_rows(), 0
        self._meant = self._stored = self._digest = 0

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def add(
        self,
        columns: Columns,
        replace: bool = False,
        nullable: Collection[str] = (),
        delete: NDArray[np.bool_] | None = None,
    ) -> int:
        """Gives how many keys were new. The rows that `delete` marks only remove their keys."""
        given, count = self._layout.given, len(next(iter(columns.values())))
        if set(columns) - set(given) or (delete is not None and len(delete) != count):
            raise ValueError(f"{', '.join(columns)} are not rows of {self._table}")
        new = [
            Column.of(columns[name], name in nullable)
            if name in columns
            else Column.of_nulls(count)
            for name in given
        ]
        if not self._has_stored() and delete is None:
            self._meant += count
            self._write(new)
            return count
        at = all_added = 0
        keys, marks = len(self._layout.order), b"" if delete is None else delete.tobytes()
        while at < count:
            has_ended = not self._has_stored()
            merged, (self._old_at, at), added, deleted = _native.merge_rows(
                (self._old, new), (self._old_at, at), keys, replace, marks, has_ended
            )
            self._write(merged)
            self._meant += added - deleted
            all_added += added
        return all_added

    def _start(
        self, blank: Blank, stored: Slices | None, first_id: int, counter: Path | None
    ) -> None:
        self._source = stored and self._cleanup.enter_context(closing(stored))
        spill = temporary_beside(self._scratch / "index"), SORT_MEMORY
        with naming_faults(self._table):
            self._writer = _native.TableWriter(
                blank.file, blank.template, self._layout.form, spill, first_id, counter
            )
        self._cleanup.callback(self._writer.close)

    def _has_stored(self) -> bool:
        """Whether stored rows are left. If so, some of them are at hand."""
        if self._source and self._old_at == len(self._old[0]):
            columns = next(self._source, None)
            self._old, self._old_at = list(columns.values()) if columns else self._no_rows(), 0
            self._stored += len(self._old[0])
            self._meant += len(self._old[0])
        return self._old_at < len(self._old[0])

    def _write_last_stored(self, advance: Callable[[int], None]) -> None:
        while self._has_stored():
            advance(len(self._old[0]) - self._old_at)
            rest = np.arange(self._old_at, len(self._old[0]), dtype=np.intp).tobytes()
            self._write([column.take(rest) for column in self._old])
            self._old_at = len(self._old[0])

    def _write(self, columns: Sequence[Column]) -> None:
        with naming_faults(self._table):
            self._writer.add(columns)
        self._digest = (self._digest + _native.digest_of_rows(self._layout.form, columns)) % DIGESTS

    def _no_rows(self) -> list[Column]:
        return [Column.of_nulls(0)] * len(self._layout.given)


class Staging(Filling):
    """One partition, or `tree`. Unless it is finished, it is dropped at the end of its block.

    With `merge` it also holds the live table's rows, or those that meet the SQL in `where`.
    """

    def __init__(
        self,
        db: Database,
        table: str,
        shard: int | None,
        scratch: Path,
        folder: Path | None = None,
        merge: bool = False,
        where: str = "",
    ) -> None:
        super().__init__(db, table, scratch)
        self._shard, self._folder, self._is_finished = shard, folder, False
        self._live = slices_of(db, table, shard, where) if merge else None

    def __enter__(self) -> Self:
        self._blank = make_blank(self._db, self._table, self._folder)
        with dropped_on_failure(self._db, self._blank.name, self._folder):
            self._start(self._blank, self._live, 1, None)
        return self

    def finish(self, advance: Callable[[int], None] = lambda _: None) -> Staged:
        """`advance` hears of the stored rows that are still to be written."""
        self._write_last_stored(advance)
        with naming_faults(self._table):
            self._writer.finish()
        self._is_finished = True
        last_id = 0 if self._layout.is_sharded else self._meant
        return staged_from(
            self._blank,
            self._table,
            self._shard,
            (self._meant, self._stored),
            self._digest,
            last_id,
        )

    def __exit__(self, *error: object) -> None:
        super().__exit__(*error)
        if not self._is_finished:
            discard(self._db, self._blank.name, self._folder)


def staged_from(
    blank: Blank, table: str, shard: int | None, counts: tuple[int, int], digest: int, last_id: int
) -> Staged:
    size, file = blank.file.stat().st_size, str(blank.file)
    return Staged(blank.name, table, shard, *counts, size, blank.space, file, digest, last_id)
