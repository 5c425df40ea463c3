"""Our copy beside `cp -a` and `sync`: the same bundles, the same disks, in turns."""

import shutil
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from common.errors import IngestError, Refused
from common.files import drop_from_cache
from common.text import printable, size_text
from ctmap.bundles import Bundle
from ctmap.logs import Log
from storage import commands
from storage.copying.copier import copy_bundles, default_streams
from storage.copying.folder import staging_in, store_errors
from storage.copying.overlap import folder_in_store

_FILES_IN_A_COMMAND = 1000


@dataclass
class CopyBenchmark:
    files: int
    bytes: int
    streams: int
    our_seconds: list[float] = field(default_factory=list)  # one for each round
    cp_seconds: list[float] = field(default_factory=list)

    @property
    def speedup(self) -> float:
        """Of the medians. Above 1 when our copy is the faster."""
        return statistics.median(self.cp_seconds) / statistics.median(self.our_seconds)


def benchmark_copy(
    log: Log,
    bundles: Sequence[Bundle],
    store: Path,
    *,
    streams: int | None = None,
    rounds: int = 3,
    say: Callable[[str], None] = lambda text: None,
) -> CopyBenchmark:
    """Copy a local log into a temporary folder in the store. The store's copies are left alone."""
    size = sum(bundle.size for bundle in bundles)
    if not size:
        raise Refused(f"{printable(log.location)} has no bundles to copy. Name another log.")
    if rounds < 1:
        raise Refused(f"--rounds is {rounds}, and must be at least 1.")
    folder_in_store(log, bundles, store)
    if size > (free := shutil.disk_usage(store).free) // 2:
        raise Refused(
            f"{size_text(size)} of copies would take over half of the {size_text(free)} free at "
            f"{printable(str(store))}. Give a smaller --limit-bundles."
        )
    result = CopyBenchmark(
        len(bundles), size, min(len(bundles), streams or default_streams(log.location))
    )
    files = [Path(log.location, bundle.name) for bundle in bundles]

    def ours(target: Path) -> None:
        for name, why in copy_bundles(log, bundles, target, streams=result.streams).failed.items():
            raise IngestError(f"Cannot read {name}: {why}. Measure on another log.")

    def cp(target: Path) -> None:
        for first in range(0, len(files), _FILES_IN_A_COMMAND):
            some = files[first : first + _FILES_IN_A_COMMAND]
            commands.run(["cp", "-a", "--dereference", "--", *some, target])
        _sync(target)

    turns = [(ours, result.our_seconds), (cp, result.cp_seconds)]
    with store_errors(store), staging_in(store.absolute()) as staging:
        for number in range(1, rounds + 1):
            say(f"Round {number} of {rounds}.")
            for copy, times in turns:
                times.append(_timed(copy, files, staging))
            turns.reverse()  # the drive's own cache favours the second
    return result


def _timed(copy: Callable[[Path], None], files: Sequence[Path], staging: Path) -> float:
    with tempfile.TemporaryDirectory(dir=staging) as target:
        _sync(staging)  # neither side pays for what was written or deleted before
        for file in filter(Path.is_file, files):
            with suppress(OSError):  # the copy will say what is wrong with it
                drop_from_cache(file)
        start = time.perf_counter()
        copy(Path(target))
        return time.perf_counter() - start


def _sync(folder: Path) -> None:
    commands.run(["sync", "--file-system", folder])
