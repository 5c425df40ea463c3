"""Pieces: the results of a wave's finished jobs, kept so that a stop costs only the jobs it hit.

A result is a file in the scratch folder. The map holds its place and its digest, so a file that
is damaged, or that somebody else wrote, is never unpickled.
"""

import os
import pickle
import secrets
from collections.abc import Collection
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from common.files import write_whole
from ctmap.ids import ID_SIZE, digest
from ctmap.sorted_runs import delete_runs
from db.connection import Database
from db.pieces import forget_pieces, read_pieces, record_piece

PARSED = "parse"  # begins the names of the pieces that depend on nothing but bundles


class Pieces:
    def __init__(self, db: Database, scratch: Path) -> None:
        self._db, self._scratch, self._recorded = db, scratch, read_pieces(db)
        self._release = version("ct-ingest").encode()  # no other one knows this one's files

    def find(self, name: str) -> list[Any]:
        """The result, or nothing."""
        data = self._read(name.encode())
        return [pickle.loads(data)] if data else []

    def keep(self, name: str, result: object) -> None:
        file, data = self._scratch / f"piece-{secrets.token_hex(8)}", pickle.dumps(result)
        write_whole(file, data)
        record_piece(self._db, name.encode(), digest(self._release + data) + os.fsencode(file))
        self._db.commit()
        self._db.make_durable()  # before its input is freed

    def forget_maker_of(self, lost: Path | None) -> None:
        """Bundles can be parsed again. Any other job's input is gone, so then all must go."""
        parsed = (name for name in self._recorded if name.startswith(PARSED.encode()))
        makers = (name for name in parsed if lost and os.fsencode(lost.name) in self._read(name))
        forget_pieces(self._db, next(makers, None))
        self._db.commit()

    def drop_parsed_except(self, names: Collection[str | None]) -> None:
        """Those of another request, or of other workers, would only take this wave's space."""
        for name in [each.decode() for each in self._recorded]:
            if name.startswith(PARSED) and name not in names:
                for parsed in self.find(name):
                    delete_runs([*parsed.certificates, *parsed.issuers, *parsed.links])
                forget_pieces(self._db, name.encode())
        self._db.commit()

    def _read(self, name: bytes) -> bytes:
        with suppress(KeyError, OSError):
            stored = self._recorded[name]
            data = Path(os.fsdecode(stored[ID_SIZE:])).read_bytes()
            if digest(self._release + data) == stored[:ID_SIZE]:
                return data
        return b""


def has_piece_files(scratch: Path) -> bool:
    return any(scratch.glob("piece-*"))
