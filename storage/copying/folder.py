"""A log's folder in the store: its lock, its temporary files, and how a copy enters it."""

import errno
import fcntl
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from ctmap.errors import IngestError, Refused
from ctmap.logs import BUNDLE_FOLDER, Bundle
from ctmap.text import printable
from storage.copying import manifest

STAGING_PREFIX = ".partial-"
_SYNCS_AT_ONCE = 32


class Stopped(Exception):
    """The caller asked to stop."""


class Arrival(NamedTuple):
    """A whole copy that still has its temporary name."""

    bundle: Bundle
    temporary: Path
    digest: str


def never() -> bool:
    return False


def require_store(store: Path) -> None:
    """It is never created, since its disk may not be mounted."""
    if not store.is_dir():
        raise Refused(
            f"The store {printable(str(store))} is not a folder. "
            "Mount its disk, create it, or correct --store."
        )


@contextmanager
def locked(folder: Path, wait: bool = True) -> Iterator[None]:
    """Keep out other threads and processes. The kernel frees the lock of a killed holder."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield
    finally:
        fcntl.flock(descriptor, fcntl.LOCK_UN)  # closing is not enough after a fork
        os.close(descriptor)


@contextmanager
def staging_in(folder: Path) -> Iterator[Path]:
    """A folder for temporary files, locked while in use. Those of killed runs are removed."""
    with ExitStack() as stack:
        with locked(folder):
            for left in folder.glob(f"{STAGING_PREFIX}*"):
                with suppress(BlockingIOError, FileNotFoundError), locked(left, wait=False):
                    shutil.rmtree(left, ignore_errors=True)
            staging = Path(tempfile.mkdtemp(prefix=STAGING_PREFIX, dir=folder))
            stack.enter_context(locked(staging))
        stack.callback(shutil.rmtree, staging, ignore_errors=True)
        yield staging


@contextmanager
def store_errors(folder: Path) -> Iterator[None]:
    """Explain what the store's disk refuses."""
    try:
        yield
    except OSError as error:
        raise _store_error(folder, error) from error


def _store_error(folder: Path, error: OSError) -> IngestError:
    place = printable(str(folder))
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return IngestError(
            f"The store is full at {place}. Free some space or use --delete-copies, and run "
            "again: finished copies are kept."
        )
    advice = "Check that the store is mounted and that this user may write to it."
    if error.errno == errno.EINVAL and ":" in folder.name:
        advice = "exFAT and FAT refuse the colon in its name: put --store on ext4 or XFS."
    return IngestError(f"Cannot use the store at {place}: {error.strerror}. {advice}")


def looks_copied(folder: Path, bundle: Bundle) -> bool:
    """Whether a plain file with the bundle's size and whole second is there."""
    try:
        status = (folder / bundle.name).lstat()
    except (FileNotFoundError, NotADirectoryError):
        return False
    return stat.S_ISREG(status.st_mode) and is_as_listed(status, bundle)


def is_as_listed(status: os.stat_result, bundle: Bundle) -> bool:
    return (status.st_size, status.st_mtime_ns // 10**9) == (bundle.size, bundle.mtime_ns // 10**9)


def publish(folder: Path, arrivals: Sequence[Arrival]) -> None:
    """Give finished temporary files their names and their lines in the manifest."""
    for bundle, temporary, _ in arrivals:
        os.utime(temporary, ns=(bundle.mtime_ns, bundle.mtime_ns))
    # Side by side, they share the journal's commit and the drive's flush.
    with ThreadPoolExecutor(_SYNCS_AT_ONCE, "copy-fsync") as pool:
        list(pool.map(sync, [arrival.temporary for arrival in arrivals]))
    with locked(folder):
        # A kill between these two leaves whole copies, which the next run records or replaces.
        for bundle, temporary, _ in arrivals:
            temporary.replace(folder / bundle.name)
        manifest.append(folder, [entry_for(bundle, digest) for bundle, _, digest in arrivals])


def entry_for(bundle: Bundle, digest: str) -> manifest.Entry:
    return manifest.Entry(
        name=bundle.name, size=bundle.size, mtime_ns=bundle.mtime_ns, xxh3_128=digest
    )


def sync_names(folder: Path) -> None:
    """Make renames and manifest lines last. A power cut before this costs only a second copy."""
    for path in (folder / BUNDLE_FOLDER, folder / manifest.MANIFEST_NAME, folder, folder.parent):
        with suppress(FileNotFoundError):
            sync(path)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
