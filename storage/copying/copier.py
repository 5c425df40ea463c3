"""Decide what needs copying, and spread it over streams."""

import heapq
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from common.errors import Refused
from common.files import sync
from ctmap.bundle_file import checksum_of
from ctmap.bundles import BUNDLE_FOLDER, Bundle
from ctmap.logs import Log
from storage.copying import local, manifest, remote
from storage.copying.folder import (
    entry_for,
    folders_of,
    has_odd_time,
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
from storage.stopping import Stopped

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
    arrived: Callable[[Bundle], None] | None = None,
) -> CopyResult:
    """Copy what is missing or changed (with `force`, everything) to store/<log.folder>/.

    `progress` is told each further count of bytes, by one thread at a time.
    `arrived` is told, by any thread, each bundle that is safely on the store's disk: first those
    that were there, then the others in about their order. It is not told a bundle that failed.
    After `stop`, the result counts the copies that were finished.
    """
    if streams is not None and streams < 1:
        raise Refused(f"--copy-streams is {streams}, and must be at least 1.")
    cpu_before = time.thread_time()
    bundles = list(dict.fromkeys(bundles))
    folder = folder_in_store(log, bundles, store)
    with store_errors(folder):
        for name in folders_of(bundles):
            (folder / name).mkdir(parents=True, exist_ok=True)
        entries, failed = manifest.read(folder).entries, _clashes(log, bundles, folder)
        bundles = [bundle for bundle in bundles if bundle.name not in failed]
        kept = set() if force else {b for b in bundles if _is_current(folder, b, entries)}
        wanted = [bundle for bundle in bundles if bundle not in kept]
        count = min(len(wanted), streams or default_streams(log.location))
        result = CopyResult(skipped=len(kept), streams=count)
        with staging_in(folder) as staging, suppress(Stopped):
            job = Job(log, folder, staging, progress, stop, result, arrived=arrived)
            if wanted or any(bundle.name not in entries for bundle in kept):
                refuse_remote_view(log, staging, job.stopped)
            sync_names(folder)  # a killed run may have left these undone
            for bundle in sorted(kept):
                if bundle.name in entries or _record(job, bundle):
                    job.announce([bundle])
                else:  # deleted meanwhile
                    wanted.append(bundle)
                    result.skipped, result.streams = result.skipped - 1, max(count, 1)
            _run_streams(job, wanted)
        sync_names(folder)
    result.stopped = result.files + len(result.failed) < len(wanted)
    result.failed |= failed
    result.cpu_seconds += time.thread_time() - cpu_before
    return result


def balanced_groups(bundles: Sequence[Bundle], count: int) -> list[list[Bundle]]:
    """At most `count` groups that advance side by side: each bundle, in order, to the lightest."""
    groups: list[list[Bundle]] = [[] for _ in range(min(count, len(bundles)))]
    loads = [(0, index) for index in range(len(groups))]
    for bundle in sorted(bundles):
        load, index = loads[0]
        groups[index].append(bundle)
        heapq.heapreplace(loads, (load + max(bundle.size, 1), index))
    return groups


def _clashes(log: Log, bundles: Sequence[Bundle], folder: Path) -> dict[str, str]:
    """On a store that ignores letter case, the bundles whose place another one has."""
    capitals = folder / BUNDLE_FOLDER.upper()
    if not (capitals.exists() and capitals.samefile(folder / BUNDLE_FOLDER)):
        return {}
    owners = {bundle.name.lower(): bundle.name for bundle in log.bundles}
    return {
        bundle.name: f"the store cannot tell its name from {owner}: rename or delete one of them"
        for bundle in bundles
        if (owner := owners.get(bundle.name.lower(), bundle.name)) != bundle.name
    }


def _is_current(folder: Path, bundle: Bundle, entries: Mapping[str, manifest.ManifestLine]) -> bool:
    entry = entries.get(bundle.name)
    if not looks_copied(folder, bundle, any_time=bool(entry) and has_odd_time(bundle)):
        return False
    if not entry:
        return True
    # A remote listing has whole seconds only.
    unit = 1 if entry.mtime_ns % 10**9 and bundle.mtime_ns % 10**9 else 10**9
    return (entry.size, entry.mtime_ns // unit) == (bundle.size, bundle.mtime_ns // unit)


def _record(job: Job, bundle: Bundle) -> bool:
    """Take in a copy that `cp -a` made, or that a killed run had only just renamed."""
    job.raise_if_stopped()
    with suppress(FileNotFoundError):
        digest = checksum_of(job.folder / bundle.name)
        sync(job.folder / bundle.name)
        with locked(job.folder):
            if looks_copied(job.folder, bundle):
                manifest.append(job.folder, [entry_for(bundle, digest)])
                return True
    return False


def _run_streams(job: Job, bundles: Sequence[Bundle]) -> None:
    groups: Sequence[Iterable[Bundle]]
    if is_remote(job.log.location):
        copy_group, groups = remote.copy_group, balanced_groups(bundles, job.result.streams)
    else:
        copy_group, groups = (
            local.copy_group,
            [local.queue(job, sorted(bundles))] * job.result.streams,
        )

    def stream(group: Iterable[Bundle]) -> None:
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
