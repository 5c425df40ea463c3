"""Copy: a wave's bundles go from the source to the store."""

import threading
import time
from collections.abc import Sequence
from pathlib import Path

from ctmap.logs import Bundle, Log
from report.progress import BYTES
from stages.stage import Stage, stage
from storage.copying import copy_bundles, missing_copies


@stage("copy", uses_mysql=False)
def copy(
    stage: Stage,
    log: Log,
    bundles: Sequence[Bundle],
    store: Path,
    streams: int | None,
    stop: threading.Event,
) -> dict[str, str]:
    """Gives the bundles that the source could not give, each with the reason."""
    stage.expect(sum(bundle.size for bundle in missing_copies(log, bundles, store)), BYTES)
    before = time.thread_time()
    result = copy_bundles(log, bundles, store, streams=streams, progress=stage.advance, stop=stop)
    record = stage.record
    record.bytes = record.disk_written = result.bytes
    record.cpu_seconds = result.cpu_seconds - time.thread_time() + before  # the streams'
    record.workers = max(1, result.streams)
    return result.failed
