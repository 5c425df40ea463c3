"""A log's folder in the store: its lock, its temporary files, and how a copy enters it."""

import errno
import fcntl
import os
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from common.errors import IngestError, Refused
from common.files import sync
from common.text import printable
from ctmap.bundles import BUNDLE_FOLDER, Bundle, storable_time
from ctmap.logs import bundle_folders
from storage.copying import manifest
from storage.copying.syncing import SyncFiles, sync_each

STAGING_PREFIX = ".partial-"
# From 1981 to 2038. A filesystem may store another time in the place of an earlier or later one.
_TIMES_THAT_ALL_DISKS_KEEP = range(347_155_200 * 10**9, 2**31 * 10**9)


class Arrival(NamedTuple):
    """A whole copy that still has its temporary name."""

    bundle: Bundle
    temporary: Path
    digest: str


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


def folders_of(bundles: Iterable[Bundle]) -> set[str]:
    """The folders that these bundles need inside their log's."""
    return {BUNDLE_FOLDER, *(bundle.name.rpartition("/")[0] for bundle in bundles)} - {""}


def looks_copied(folder: Path, bundle: Bundle, any_time: bool = False) -> bool:
    """Whether a plain file with the bundle's size and whole second is there."""
    try:
        status = os.lstat(f"{folder}/{bundle.name}")
    except (FileNotFoundError, NotADirectoryError):
        return False
    return stat.S_ISREG(status.st_mode) and is_as_listed(status, bundle, any_time)


def is_as_listed(status: os.stat_result, bundle: Bundle, any_time: bool = False) -> bool:
    same_second = storable_time(status.st_mtime_ns) // 10**9 == bundle.mtime_ns // 10**9
    return status.st_size == bundle.size and (same_second or any_time)


def has_odd_time(bundle: Bundle) -> bool:
    """Whether a copy of it may show another time than the one that it was given."""
    return bundle.mtime_ns not in _TIMES_THAT_ALL_DISKS_KEEP


def publish(folder: Path, arrivals: Sequence[Arrival], sync_files: SyncFiles = sync_each) -> None:
    """Give finished temporary files their names and their lines in the manifest, for good."""
    for bundle, temporary, _ in arrivals:
        os.utime(temporary, ns=(bundle.mtime_ns, bundle.mtime_ns))
    sync_files([arrival.temporary for arrival in arrivals])
    with locked(folder):
        # A kill between these two leaves whole copies, which the next run records or replaces.
        for bundle, temporary, _ in arrivals:
            os.replace(temporary, f"{folder}/{bundle.name}")  # noqa: PTH105
        # The names first: after a power cut, no line may vouch for an older file of that name.
        for name in {arrival.bundle.name.rpartition("/")[0] for arrival in arrivals}:
            sync(folder / name)
        manifest.append(folder, [entry_for(bundle, digest) for bundle, _, digest in arrivals])
    sync(folder / manifest.MANIFEST_NAME)


def entry_for(bundle: Bundle, digest: str) -> manifest.ManifestLine:
    return manifest.ManifestLine(
        name=bundle.name, size=bundle.size, mtime_ns=bundle.mtime_ns, xxh3_128=digest
    )


def sync_names(folder: Path) -> None:
    """Make the folder, the names in it and its manifest last."""
    inside = [folder / name for name in (*bundle_folders(folder), manifest.MANIFEST_NAME)]
    for path in (*inside, folder, folder.parent):
        with suppress(FileNotFoundError):
            sync(path)
