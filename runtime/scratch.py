"""A run's scratch folder. Only this module removes a run's folder, its own or a dead run's.

The folders of all runs on a map lie side by side. While the map records pieces, none is removed,
since a piece can name files in any of them.
"""

import secrets
import shutil
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from db.connection import Database
from db.pieces import has_pieces
from runtime.settings import Settings
from stages import pieces


def scratch_of_map(settings: Settings, db: Database) -> Path:
    """Holds the scratch folders of all runs on this map."""
    identity = sha256(f"{db.variable('server_uuid')}/{db.target.database}".encode())
    return settings.scratch_folder / f"ct-ingest-{identity.hexdigest()[:12]}"


def bytes_in_scratch(settings: Settings, db: Database) -> int:
    total = 0
    for file in scratch_of_map(settings, db).rglob("*"):
        with suppress(FileNotFoundError):  # a dry run can look on while a run deletes it
            total += file.lstat().st_size
    return total


def new_scratch_name() -> str:
    return secrets.token_hex(4)  # so that no job of a dead run knows the folder


class Scratch:
    def __init__(self, settings: Settings, db: Database, name: str, is_guest: bool) -> None:
        """A guest runs without the lock. Its folder lies apart, where no other run clears it."""
        self._db, self._is_guest = db, is_guest
        of_map = scratch_of_map(settings, db)
        self.folder = (of_map.with_suffix(".guests") if is_guest else of_map) / name
        self.folder.mkdir(parents=True, exist_ok=True)

    def clear_dead_runs(self) -> None:
        """This run has the lock, so every other folder is a dead run's."""
        self._remove({*self.folder.parent.glob("*")} - {self.folder})

    def clear(self) -> None:
        """Between two changes of the map, when no step needs an earlier step's files."""
        self._remove({*self.folder.parent.glob("*")})

    def recover(self, lost: Path | None) -> None:
        """After a file was lost or damaged. With its path, only its own jobs may be done again."""
        pieces.Pieces(self._db, self.folder).forget_maker_of(lost)
        self.clear()

    def close(self, has_failed: bool) -> None:
        """A run that failed leaves its pieces for the next one. This needs no connection."""
        if not (has_failed and pieces.has_piece_files(self.folder)):
            shutil.rmtree(self.folder, ignore_errors=True)
            with suppress(OSError):
                self.folder.parent.rmdir()

    def _remove(self, folders: set[Path]) -> None:
        if not (self._is_guest or has_pieces(self._db)):
            for folder in folders:
                shutil.rmtree(folder, ignore_errors=True)
        self.folder.mkdir(parents=True, exist_ok=True)
