"""Making files last through a power cut."""

import ctypes
import os
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from common.files import sync
from storage.filesystem import mount_of

SyncFiles = Callable[[Sequence[Path]], None]
_AT_ONCE = 8
# Fewer files are not worth waiting for all that others have written to the filesystem.
_MANY = 32


def sync_each(files: Sequence[Path]) -> None:
    # Side by side, they share the journal's commit and the drive's flush.
    shares = filter(None, (files[start::_AT_ONCE] for start in range(_AT_ONCE)))
    with ThreadPoolExecutor(_AT_ONCE, "copy-fsync") as pool:
        list(pool.map(lambda share: list(map(sync, share)), shares))


@contextmanager
def syncing_in(folder: Path) -> Iterator[SyncFiles]:
    """As `sync_each`, for files written in the folder from now on. Many get a single sync."""
    whole = _syncfs_is_as_safe_as_fsync(folder)
    descriptor = os.open(folder, os.O_RDONLY)  # it learns of every failed write after its opening

    def sync_files(files: Sequence[Path]) -> None:
        if not whole or len(files) < _MANY:
            return sync_each(files)
        if ctypes.CDLL(None, use_errno=True).syncfs(descriptor):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return sync(files[-1])  # without a journal, syncfs ends with no flush of the drive

    try:
        yield sync_files
    finally:
        os.close(descriptor)


def _syncfs_is_as_safe_as_fsync(folder: Path) -> bool:
    """It does not reach the disk behind FUSE or a share, and hides errors before Linux 5.8."""
    kernel = [int(number) for number in re.findall(r"\d+", os.uname().release)[:2]]
    return kernel >= [5, 8] and mount_of(folder)[1] in ("ext4", "xfs", "btrfs")
