"""One file of `tree` from several workers. Each writes the leaves of a range of keys into it.

They take extents by a shared counter, so two attempts at one section never write the same page.
"""

import fcntl
import pickle
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Self

from common.files import temporary_beside
from ctmap import _native
from ctmap.sorted_runs import ScratchLost
from db.connection import Database
from db.importing.building import DIGESTS, Filling, Staged, staged_from
from db.importing.layouts import LAYOUTS
from db.importing.staging_tables import (
    UNFINISHED,
    Blank,
    ImportFailed,
    create_like,
    dropped_on_failure,
    make_blank,
    naming_faults,
)


@dataclass(frozen=True)
class Shared:
    table: str
    blank: Blank

    @property
    def name(self) -> str:
        return self.blank.name

    @property
    def counter(self) -> Path:
        """Its length is the number of extents taken. It is gone once the file is stitched."""
        return self.blank.file.with_suffix(f".extents{UNFINISHED}")

    @contextmanager
    def locked(self, how: int) -> Iterator[bool]:
        """Tells whether the file is still to be written. No writer may outlast the stitching."""
        try:
            file = self.blank.file.open("r+b")
        except FileNotFoundError:
            raise ImportFailed(
                f"{self.blank.file} is gone, or out of this machine's reach. Run the same command "
                "again, if need be with --load sql."
            ) from None
        with file:
            fcntl.flock(file, how)
            yield self.counter.exists()


@dataclass(frozen=True)
class Built:
    rows: int
    digest: int
    last_id: int
    pointers: Path  # a scratch file that lists its extents and leaves
    checksum: str


def begin_shared(db: Database, table: str, folder: Path | None = None) -> Shared:
    shared = Shared(table, make_blank(db, table, folder))
    with dropped_on_failure(db, shared.name, folder):
        create_like(shared.counter, shared.blank.file.stat())
    return shared


class Section(Filling):
    """The rows of a range of keys. Their ids start at `first_id`, above all earlier rows'."""

    def __init__(self, db: Database, shared: Shared, first_id: int, scratch: Path) -> None:
        super().__init__(db, shared.table, scratch)
        self._shared, self._first_id = shared, first_id

    def __enter__(self) -> Self:
        shared = self._shared
        try:
            if not self._cleanup.enter_context(shared.locked(fcntl.LOCK_SH)):
                raise ImportFailed(f"{shared.name} is complete, and takes no more rows.")
            self._start(shared.blank, None, self._first_id, shared.counter)
        except BaseException:
            self._cleanup.close()
            raise
        return self

    def finish(self) -> Built:
        with naming_faults(self._table):
            data = pickle.dumps(self._writer.finish())
        file = temporary_beside(self._scratch / "section")
        file.write_bytes(data)
        last_id = self._meant and self._first_id + self._meant - 1
        checksum = sha256(data).hexdigest()
        return Built(self._meant, self._digest, last_id, file, checksum)


def stitch(shared: Shared, sections: Sequence[Built]) -> Staged:
    """Link the sections, which come in key order, and complete the file."""
    blank, form = shared.blank, LAYOUTS[shared.table].form
    with shared.locked(fcntl.LOCK_EX) as is_open, naming_faults(shared.table):
        if is_open:
            claimed = shared.counter.stat().st_size
            stitcher = _native.Stitcher(blank.file, blank.template, form, claimed)
            for section in sections:
                stitcher.add(pickle.loads(_pointers_of(section)))
            stitcher.finish()
            shared.counter.unlink()
    for section in sections:
        section.pointers.unlink(missing_ok=True)
    counts = sum(each.rows for each in sections), 0
    digest = sum(each.digest for each in sections) % DIGESTS
    last_id = max((each.last_id for each in sections), default=0)
    return staged_from(blank, shared.table, None, counts, digest, last_id)


def _pointers_of(section: Built) -> bytes:
    data = section.pointers.read_bytes() if section.pointers.exists() else b""
    if sha256(data).hexdigest() != section.checksum:
        raise ScratchLost(f"The scratch file {section.pointers} is gone or damaged.")
    return data
