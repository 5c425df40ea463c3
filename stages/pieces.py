"""Pieces: the results of a wave's finished jobs, kept so that a stop costs only the jobs it hit.

A result is a file in the scratch folder. The map holds the file's path and digest, so a file that
is damaged, or that somebody else wrote, is never unpickled. Forgetting all pieces is always safe:
the wave is then done again from its bundles.
"""

import io
import os
import pickle
import secrets
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from common.files import sync, write_whole
from ctmap.ids import ID_SIZE, digest
from ctmap.sorted_runs import SortedRun, delete_runs
from db import myisam, updates
from db import pieces as stored
from db.connection import Database
from db.journal import Journal
from db.keys import has_rows

# Raise it when a job's result changes its meaning, its classes or their modules, or when the
# layout of sorted runs changes. A wave with pieces of another format is done again.
FORMAT = b"pieces 2\n"
PARSED = "parse"  # begins the names of the pieces that depend on nothing but bundles


class _SyncingPickler(pickle.Pickler):
    def persistent_id(self, each: object) -> None:
        if isinstance(each, SortedRun):
            sync(each.path)


class Pieces:
    def __init__(self, db: Database, scratch: Path) -> None:
        self._db, self._scratch, self._recorded = db, scratch, stored.read_pieces(db)

    def find(self, name: str) -> list[Any]:
        """A list with the job's result, or an empty one."""
        data = self._read(name.encode())
        return [pickle.loads(data)] if data else []

    def save(self, result: object) -> bytes:
        """Have the result and its sorted runs on disk. Any thread may call this."""
        file, data = self._scratch / f"piece-{secrets.token_hex(8)}", io.BytesIO()
        _SyncingPickler(data).dump(result)
        write_whole(file, data.getvalue())  # this also syncs the folder, with the runs' names
        return FORMAT + digest(data.getvalue()) + os.fsencode(file)

    def record(self, name: str, saved: bytes) -> None:
        stored.record_piece(self._db, name.encode(), saved)
        self._db.commit()
        self._db.make_durable()  # before the job's input is freed

    def forget_maker_of(self, lost: Path | None) -> None:
        """Bundles can be parsed again. Any other job's input is gone, so then all pieces go."""
        parsed = (name for name in self._recorded if name.startswith(PARSED.encode()))
        makers = (name for name in parsed if lost and os.fsencode(lost.name) in self._read(name))
        stored.forget_pieces(self._db, next(makers, None))
        self._db.commit()

    def drop_parsed_except(self, names: Collection[str | None]) -> None:
        """Bundles that were parsed for another request, or in other groups, only take space."""
        for name in [each.decode() for each in self._recorded]:
            if name.startswith(PARSED) and name not in names:
                for parsed in self.find(name):
                    delete_runs([*parsed.certificates, *parsed.issuers, *parsed.links])
                    delete_runs(parsed.sightings)
                stored.forget_pieces(self._db, name.encode())
        self._db.commit()

    def _read(self, name: bytes) -> bytes:
        if (record := self._recorded.get(name, b"")).startswith(FORMAT):
            record = record.removeprefix(FORMAT)
            with suppress(OSError):
                data = Path(os.fsdecode(record[ID_SIZE:])).read_bytes()
                if digest(data) == record[:ID_SIZE]:
                    return data
        return b""


def has_piece_files(scratch: Path) -> bool:
    return any(scratch.glob("piece-*"))


def forget_if_in_doubt(journal: Journal, tables_changed: bool) -> None:
    """Before a run builds on an earlier run's pieces. The caller commits.

    `tables_changed` tells of a crash or another writer that may have undone the jobs' writes.
    """
    db = journal.db
    if not stored.has_pieces(db):
        return
    is_other_format = any(not each.startswith(FORMAT) for each in stored.read_pieces(db).values())
    # Our prune_expired refuses open work. F-PKI's can delete the jobs' rows unnoticed.
    is_unguarded = not (updates.is_guarded(db) or myisam.myisam_tables(db))
    # Another writer may have marked domains that the tree's finished jobs have not seen.
    lacks_domains = has_rows(db, "dirty") and stored.has_pieces(db, "tree")
    has_written = journal.state.intent is not None  # parsing alone writes no row
    if is_other_format or (has_written and (tables_changed or is_unguarded or lacks_domains)):
        stored.forget_pieces(db)
