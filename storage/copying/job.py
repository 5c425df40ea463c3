"""What the streams of one copy share: where to write, when to stop, and the tally."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from common.errors import IngestError
from common.text import printable
from ctmap.bundles import Bundle
from ctmap.logs import Log
from storage.copying.folder import Arrival, publish
from storage.copying.syncing import SyncFiles, sync_each
from storage.stopping import Stopped

CHANGED = "it changed after the source was listed"


@dataclass
class CopyResult:
    files: int = 0  # copied by this call
    bytes: int = 0
    skipped: int = 0  # already there
    streams: int = 0
    cpu_seconds: float = 0  # of this call's threads and rsync processes
    failed: dict[str, str] = field(default_factory=dict)  # bundle name -> why it cannot be read
    stopped: bool = False  # `stop` ended the call with bundles left to copy


@dataclass
class Job:
    log: Log
    folder: Path
    staging: Path
    progress: Callable[[int], None]
    stop: threading.Event | None
    result: CopyResult
    abort: threading.Event = field(default_factory=threading.Event)  # another stream has failed
    _lock: threading.Lock = field(default_factory=threading.Lock)
    arrived: Callable[[Bundle], None] | None = None

    def stopped(self) -> bool:
        return self.abort.is_set() or bool(self.stop and self.stop.is_set())

    def raise_if_stopped(self) -> None:
        if self.stopped():
            raise Stopped

    def advance(self, count: int) -> None:
        with self._lock:
            self.progress(count)

    def spend(self, cpu_seconds: float) -> None:
        with self._lock:
            self.result.cpu_seconds += cpu_seconds

    def finish(self, arrivals: Sequence[Arrival], sync_files: SyncFiles = sync_each) -> None:
        if not arrivals:
            return
        publish(self.folder, arrivals, sync_files)
        with self._lock:
            self.result.files += len(arrivals)
            self.result.bytes += sum(arrival.bundle.size for arrival in arrivals)
        self.announce(sorted(arrival.bundle for arrival in arrivals))

    def announce(self, bundles: Sequence[Bundle]) -> None:
        if self.arrived:
            for bundle in bundles:
                self.arrived(bundle)

    def fail(self, bundle: Bundle, reason: str) -> None:
        with self._lock:
            self.result.failed[bundle.name] = reason

    def source_gone(self, cause: str) -> IngestError:
        return IngestError(
            f"The source {printable(self.log.location)} is gone: {cause.rstrip('.')}. Is it "
            "plugged in, mounted and reachable? Run again when it is: finished copies are kept."
        )
