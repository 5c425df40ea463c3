"""How fast a filesystem creates, finds, reads, rewrites and deletes many small files."""

import os
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from pydantic import BaseModel

from common.errors import IngestError
from common.text import printable
from storage.commands import run

FILE_SIZE = 4096
_FILES_IN_FOLDER = 100


class SmallFiles(BaseModel):
    files: int
    file_size: int = FILE_SIZE
    files_per_second: dict[str, float]  # for each phase, in the order run


def measure_small_files(folder: Path, count: int, forget: Callable[[], None]) -> SmallFiles:
    """`forget` empties the filesystem's caches before a phase, and is not timed."""
    try:
        root = Path(tempfile.mkdtemp(prefix=".small-files-", dir=folder))
        try:
            return SmallFiles(files=count, files_per_second=_run_phases(root, count, forget))
        finally:
            shutil.rmtree(root, ignore_errors=True)
    except OSError as error:
        place = printable(str(folder))
        raise IngestError(f"Small files in {place}: {error.strerror}. Try fewer --files.") from None


def _run_phases(root: Path, count: int, forget: Callable[[], None]) -> dict[str, float]:
    files = [root / str(number // _FILES_IN_FOLDER) / str(number) for number in range(count)]
    folders = [file.parent for file in files[::_FILES_IN_FOLDER]]
    first, second = os.urandom(FILE_SIZE), os.urandom(FILE_SIZE)

    def create() -> None:
        for folder in folders:
            folder.mkdir()
        for file in files:
            file.write_bytes(first)

    def find() -> None:
        sizes = [file.stat().st_size for folder in root.iterdir() for file in folder.iterdir()]
        _expect(sizes == [FILE_SIZE] * count, root)

    def read() -> None:
        _expect(all(file.read_bytes() == first for file in files), root)

    def rewrite() -> None:
        for file in files:
            with file.open("r+b") as handle:
                handle.write(second)

    def delete() -> None:
        for folder in folders:
            shutil.rmtree(folder)

    rates = {}
    for phase in (create, find, read, rewrite, delete):
        forget()
        start = time.perf_counter()
        phase()
        if phase not in (find, read):
            run(["sync", "--file-system", root])  # a write is done when it is on the disk
        rates[phase.__name__] = count / (time.perf_counter() - start)
    return rates


def _expect(sound: bool, root: Path) -> None:
    if not sound:
        place = printable(str(root.parent))
        raise IngestError(f"Files in {place} did not read back as written. Check the disks.")
