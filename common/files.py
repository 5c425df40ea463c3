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
def replacing(path: Path, *, first_wins: bool = False) -> Iterator[Path]:
    """Gives the file to write, which then takes the name `path`. A power cut can damage it.

    With `first_wins`, a file that has that name by then stays, and ours is dropped.
    """
    unfinished = temporary_beside(path)
    try:
        yield unfinished
        if first_wins:
            with suppress(FileExistsError):
                os.link(unfinished, path)
        else:
            unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


@contextmanager
def appearing_whole(path: Path, *, first_wins: bool = False) -> Iterator[Path]:
    """Like `replacing`, but the file takes its name only when it is on disk."""
    with replacing(path, first_wins=first_wins) as unfinished:
        yield unfinished
        sync(unfinished)
    sync(path.parent)


def write_whole(path: Path, data: bytes) -> None:
    with appearing_whole(path) as unfinished:
        unfinished.write_bytes(data)


def drop_from_cache(path: Path) -> None:
    """For a file that is not read again. The next file then reuses its memory."""
    with suppress(OSError), path.open("rb", buffering=0) as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
