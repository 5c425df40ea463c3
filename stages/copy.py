"""Copy: a wave's bundles go from the source to the store, while parsing follows."""

import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from ctmap.bundles import Bundle
from ctmap.logs import Log
from report.progress import BYTES
from stages.meter import Meter
from storage.copying.copier import copy_bundles, missing_copies


class Copies:
    """What the copy tells the parse: which bundles are still to come, and which never will."""

    def __init__(self, logs: Sequence[Log] = (), store: Path | None = None) -> None:
        self.logs, self.store, self.stop = logs, store, threading.Event()
        self.awaited = {(log.folder, bundle) for log in logs for bundle in log.bundles}
        self.failed: dict[tuple[str, Bundle], str] = {}  # with the reason
        self.raise_if_failed: Callable[[], object] = lambda: None

    def have_come(self, bundles: Sequence[tuple[Log, Bundle]]) -> bool:
        self.raise_if_failed()
        return not any((log.folder, bundle) in self.awaited for log, bundle in bundles)


def copy(meter: Meter, copies: Copies, streams: int | None) -> None:
    assert copies.store
    missing = (missing_copies(log, log.bundles, copies.store) for log in copies.logs)
    meter.expect(sum(bundle.size for bundles in missing for bundle in bundles), BYTES)
    for log in copies.logs:
        if not copies.stop.is_set():
            _copy_log(meter, copies, log, copies.store, streams)


def _copy_log(meter: Meter, copies: Copies, log: Log, store: Path, streams: int | None) -> None:
    before = time.thread_time()
    result = copy_bundles(
        log,
        log.bundles,
        store,
        streams=streams,
        progress=meter.advance,
        stop=copies.stop,
        arrived=lambda bundle: copies.awaited.discard((log.folder, bundle)),
    )
    for bundle in log.bundles:
        if bundle.name in result.failed:
            copies.failed[log.folder, bundle] = result.failed[bundle.name]
        copies.awaited.discard((log.folder, bundle))
    record = meter.record
    record.bytes = record.disk_written = record.bytes + result.bytes
    record.cpu_seconds += result.cpu_seconds - time.thread_time() + before  # the streams'
    record.workers = max(record.workers, result.streams)
