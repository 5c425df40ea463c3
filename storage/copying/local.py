"""One stream of copies from a local source."""

import errno
import os
import stat
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from io import FileIO
from pathlib import Path

import xxhash

from ctmap.bundles import Bundle
from storage.copying.folder import Arrival, is_as_listed
from storage.copying.job import CHANGED, Job
from storage.copying.syncing import syncing_in
from storage.filesystem import block_device

_BLOCK = 1 << 20
_READ_AHEAD = 32  # files
_WRITE_OUT = 8 << 20
_BATCH_FILES, _BATCH_BYTES = 512, 32 << 20  # small files share the wait for the disk
_DEVICE_GONE = {errno.ENODEV, errno.ENXIO, errno.ENOTCONN, errno.ESTALE, errno.ESHUTDOWN}


class _Unreadable(Exception):
    """The source's fault, where a bare OSError is the store's."""

    def __init__(self, reason: str, number: int | None = None) -> None:
        self.reason, self.number = reason, number


def queue(job: Job, bundles: Sequence[Bundle]) -> Iterator[Bundle]:
    """The bundles in order, for streams to share. Small ones are asked of the disk in advance."""

    def take(index: int) -> Bundle:
        ahead = index + _READ_AHEAD
        if ahead < len(bundles) and 0 < bundles[ahead].size < _BLOCK:
            with suppress(OSError):  # its turn will show what is wrong with it
                file = os.open(f"{job.log.location}/{bundles[ahead].name}", os.O_NONBLOCK)
                try:
                    os.posix_fadvise(file, 0, 0, os.POSIX_FADV_WILLNEED)
                finally:
                    os.close(file)
        return bundles[index]

    return map(take, range(len(bundles)))  # unlike a generator, it may be in several threads


def copy_group(job: Job, bundles: Iterable[Bundle]) -> None:
    origin = Path(job.log.location)
    device, buffer = block_device(origin), memoryview(bytearray(_BLOCK))
    with _finishing(job) as finish:
        for bundle in bundles:
            temporary = job.staging / bundle.name.replace("/", "_")
            try:
                digest = _transfer(job, bundle, temporary, buffer)
            except _Unreadable as error:
                temporary.unlink(missing_ok=True)
                if error.number in _DEVICE_GONE or not _is_present(origin, device):
                    raise job.source_gone(error.reason) from None
                job.fail(bundle, error.reason)
            else:
                finish(Arrival(bundle, temporary, digest))


@contextmanager
def _finishing(job: Job) -> Iterator[Callable[[Arrival], None]]:
    """Publish copies on another thread, so that the source is read on during their fsync."""
    batch: list[Arrival] = []
    underway: list[Future[None]] = []
    size = 0

    def wait() -> None:
        if underway:
            underway.pop().result()

    def add(arrival: Arrival) -> None:
        nonlocal size
        batch.append(arrival)
        size += arrival.bundle.size
        if len(batch) >= _BATCH_FILES or size >= _BATCH_BYTES:
            wait()
            underway.append(finisher.submit(job.finish, batch.copy(), sync_files))
            batch.clear()
            size = 0

    with syncing_in(job.staging) as sync_files, ThreadPoolExecutor(1, "copy-sync") as finisher:
        try:
            yield add
        finally:
            job.spend(finisher.submit(time.thread_time).result())
            wait()
            job.finish(batch, sync_files)  # whole copies are kept after a stop or a lost source too


def _transfer(job: Job, bundle: Bundle, temporary: Path, buffer: memoryview) -> str:
    digest, written, sent = xxhash.xxh3_128(), 0, 0
    with FileIO(temporary, "w") as copy, closing(_blocks(job, bundle, buffer)) as blocks:
        for block in blocks:
            digest.update(block)
            done = 0
            while done < len(block):
                done += copy.write(block[done:])
            written += done
            if written - sent >= _WRITE_OUT or written == bundle.size >= _BLOCK:
                # On dirty pages this starts the writing, so the fsync has less to wait for.
                os.posix_fadvise(copy.fileno(), sent, 0, os.POSIX_FADV_DONTNEED)
                sent = written
            job.advance(done)
    return digest.hexdigest()


def _blocks(job: Job, bundle: Bundle, buffer: memoryview) -> Generator[memoryview, None, None]:
    """The bundle as it was listed. Of a loose file that has grown since, that is its start."""
    file = f"{job.log.location}/{bundle.name}"  # a Path would cost as much as a small file's copy
    try:
        if not stat.S_ISREG(os.stat(file).st_mode):  # noqa: PTH116
            raise _Unreadable("it is not a plain file")  # opening a pipe would wait for ever
        with FileIO(file) as source:
            if bundle.size > _BLOCK:
                os.posix_fadvise(source.fileno(), 0, 0, os.POSIX_FADV_SEQUENTIAL)
            left = bundle.size
            while left and (count := source.readinto(buffer[:left])):
                job.raise_if_stopped()
                left -= count
                yield buffer[:count]
            if left or not (bundle.loose or is_as_listed(os.fstat(source.fileno()), bundle)):
                raise _Unreadable(CHANGED)
            # It is not read again, and the database has better use for the memory.
            os.posix_fadvise(source.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    except OSError as error:
        raise _Unreadable(error.strerror or str(error), error.errno) from None


def _is_present(origin: Path, device: Path | None) -> bool:
    """A pulled disk can still show cached folders, so its device is asked for too."""
    try:
        return any(origin.iterdir()) and (device is None or device.exists())
    except OSError:
        return False
