"""Decide what needs copying, and spread it over streams."""

import heapq
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from ctmap.bundle_file import checksum_of
from ctmap.errors import Refused
from ctmap.logs import BUNDLE_FOLDER, Bundle, Log
from storage.copying import local, manifest, remote
from storage.copying.folder import (
    Stopped,
    entry_for,
    locked,
    looks_copied,
    staging_in,
    store_errors,
    sync_names,
)
from storage.copying.job import CopyResult, Job
from storage.copying.overlap import folder_in_store, refuse_remote_view
from storage.filesystem import is_spinning
from storage.source import is_remote

# Under the ten logins at a time that sshd takes by default.
_PARALLEL_STREAMS = 4


def default_streams(location: str) -> int:
    """One for a spinning disk, which would spend its time seeking between several."""
    return 1 if not is_remote(location) and is_spinning(Path(location)) else _PARALLEL_STREAMS


def missing_copies(log: Log, bundles: Sequence[Bundle], store: Path) -> list[Bundle]:
    """The bundles that `copy_bundles` would copy. Changes nothing."""
    folder = folder_in_store(log, bundles, store)
    with store_errors(folder):
        entries = manifest.read(folder).entries
        return [bundle for bundle in bundles if not _is_current(folder, bundle, entries)]


def copy_bundles(
    log: Log,
    bundles: Sequence[Bundle],
    store: Path,
    *,
    streams: int | None = None,
    progress: Callable[[int], None] = lambda count: None,
    stop: threading.Event | None = None,
    force: bool = False,
) -> CopyResult:
    """Copy what is missing or changed (with `force`, everything) to store/<log.folder>/.

    `progress` is told each further count of bytes, by one thread at a time.
    After `stop`, the result counts the copies that were finished.
    """
    if streams is not None and streams < 1:
        raise Refused(f"--copy-streams is {streams}, and must be at least 1.")
    cpu_before = time.thread_time()
    bundles = list(dict.fromkeys(bundles))
    folder = folder_in_store(log, bundles, store)
    with store_errors(folder):
        entries = manifest.read(folder).entries
        kept = set() if force else {b for b in bundles if _is_current(folder, b, entries)}
        wanted = [bundle for bundle in bundles if bundle not in kept]
        unrecorded = sorted(bundle for bundle in kept if bundle.name not in entries)
        groups = balanced_groups(wanted, streams or default_streams(log.location))
        result = CopyResult(skipped=len(kept), streams=len(groups))
        (folder / BUNDLE_FOLDER).mkdir(parents=True, exist_ok=True)
        with staging_in(folder) as staging, suppress(Stopped):
            job = Job(log, folder, staging, progress, stop, result)
            if wanted or unrecorded:
                refuse_remote_view(log, staging, job.stopped)
                _record(job, unrecorded)
                _run_streams(job, groups)
        sync_names(folder)
    result.stopped = result.files + len(result.failed) < len(wanted)
    result.cpu_seconds += time.thread_time() - cpu_before
    return result


def balanced_groups(bundles: Sequence[Bundle], count: int) -> list[list[Bundle]]:
    """At most `count` groups of about equal size: largest bundle first, to the lightest group."""
    groups: list[list[Bundle]] = [[] for _ in range(min(count, len(bundles)))]
    loads = [(0, index) for index in range(len(groups))]
    for bundle in sorted(bundles, key=lambda bundle: -bundle.size):
        load, index = loads[0]
        groups[index].append(bundle)
        heapq.heapreplace(loads, (load + max(bundle.size, 1), index))
    return [sorted(group) for group in groups]


def _is_current(folder: Path, bundle: Bundle, entries: Mapping[str, manifest.Entry]) -> bool:
    if not looks_copied(folder, bundle):
        return False
    if not (entry := entries.get(bundle.name)):
        return True
    # A remote listing has whole seconds only.
    unit = 1 if entry.mtime_ns % 10**9 and bundle.mtime_ns % 10**9 else 10**9
    return (entry.size, entry.mtime_ns // unit) == (bundle.size, bundle.mtime_ns // unit)


def _record(job: Job, bundles: Sequence[Bundle]) -> None:
    """Take in copies that `cp -a` made, or that a killed run had only just renamed."""
    for bundle in bundles:
        job.raise_if_stopped()
        with suppress(FileNotFoundError):  # deleted meanwhile
            digest = checksum_of(job.folder / bundle.name)
            with locked(job.folder):
                if looks_copied(job.folder, bundle):
                    manifest.append(job.folder, [entry_for(bundle, digest)])


def _run_streams(job: Job, groups: Sequence[Sequence[Bundle]]) -> None:
    copy_group = remote.copy_group if is_remote(job.log.location) else local.copy_group

    def stream(group: Sequence[Bundle]) -> None:
        cpu_before = time.thread_time()
        try:
            with suppress(Stopped):
                copy_group(job, group)
        except BaseException:
            job.abort.set()
            raise
        finally:
            job.spend(time.thread_time() - cpu_before)

    with ThreadPoolExecutor(max(1, len(groups)), "copy") as pool:
        try:
            list(pool.map(stream, groups))
        finally:
            job.abort.set()  # after Ctrl-C, the streams must not run on
