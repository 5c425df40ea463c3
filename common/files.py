"""Writing a scratch file so that it is whole or absent, also after a power cut."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def temporary_beside(path: Path) -> Path:
    """A name that nobody else uses: the same job can run twice at once."""
    return path.with_name(f"{path.name}.{secrets.token_hex(6)}.tmp")


@contextmanager
def appearing_whole(path: Path, *, first_wins: bool = False) -> Iterator[Path]:
    """Gives the file to write. It takes the name `path` once it is on disk.

    With `first_wins`, a file that has that name by then stays, and ours is dropped.
    """
    unfinished = temporary_beside(path)
    try:
        yield unfinished
        sync(unfinished)
        if first_wins:
            with suppress(FileExistsError):
                os.link(unfinished, path)
        else:
            unfinished.replace(path)
        sync(path.parent)
    finally:
        unfinished.unlink(missing_ok=True)


def write_whole(path: Path, data: bytes) -> None:
    with appearing_whole(path) as unfinished:
        unfinished.write_bytes(data)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
