"""An audit of one server folder: each bundle is read once, and shown to each check."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from common.errors import IngestError
from ctlog.audit.defects import Defect, Defects
from ctlog.audit.offline import OfflineCheck
from ctlog.audit.online import SampleCheck, WholeCheck
from ctlog.audit.rows import EMPTY, Held, read_held
from ctlog.audit_record import AuditRecord
from ctlog.heads import Head
from ctlog.reader import LogReader
from ctlog.store import Store, head_summary
from ctmap.bundles import Bundle
from ctmap.logs import Log, log_in

Show = Callable[[int, int, str], None]


@dataclass(frozen=True)
class Auditor:
    pool: Executor
    workers: int
    progress: Callable[[str], AbstractContextManager[Show]]
    warn: Callable[[str], None]
    loose: bool = False

    def audit(
        self,
        log: Log,
        report: Callable[[Defect], None],
        open_reader: Callable[[], LogReader] | None = None,
        sample: int | None = None,
    ) -> dict[str, Any]:
        """Offline without `open_reader`. With it, all rows are compared, or else a sample."""
        defects, rows, error = Defects(report), 0, None
        head, online = None, None
        try:
            with ExitStack() as stack:
                if open_reader:
                    reader = open_reader()
                    head, record = self._begin(Path(log.location), reader, stack)
                    against = reader, head, defects, record
                    online = SampleCheck(*against, sample) if sample else WholeCheck(*against)
                log = log_in(Path(log.location), self.loose) or log  # a fetch may have come first
                offline = OfflineCheck(log, defects)
                for bundle, held in self._read(log):
                    rows += len(held.rows)
                    offline.take(bundle, held)
                    if online:
                        online.take(bundle, held.rows)
                offline.finish(head.size if head else None)
                if isinstance(online, SampleCheck):
                    with self.progress(f"sample {log.name}") as show:
                        online.finish(show)
        except IngestError as failure:
            error = str(failure)
        except OSError as failure:
            error = f"{failure.filename or log.location}: {failure.strerror}."
        return {
            "name": log.name,
            "folder": log.location,
            "ok": not (error or defects.has_faults),
            "error": error,
            "mode": "offline" if not open_reader else "sample" if sample else "whole",
            "head": head_summary(head) if head else None,
            "bundles": len(log.bundles),
            "first": min((bundle.first for bundle in log.bundles), default=None),
            "last": max((bundle.last for bundle in log.bundles), default=None),
            "rows": rows,
            "compared": online.compared if online else 0,
            "same": online.same if online else 0,
            "chains_unchecked": online.chains_unchecked if online else 0,
            "counts": dict(defects.counts),
        }

    def _begin(self, folder: Path, reader: LogReader, stack: ExitStack) -> tuple[Head, AuditRecord]:
        """The lock also keeps a fetch from merging bundles under us."""
        store = Store(folder)
        if os.access(folder, os.W_OK):
            stack.enter_context(store.locked(reader.log))
            record = AuditRecord(folder)
            stack.callback(record.save)
            return store.advance(reader), record
        self.warn(f"{folder} cannot be written, so `ingest status` will not know of this audit.")
        heads = [reader.head(), *([store.state.head] if store.state else [])]
        heads.sort(key=lambda head: head.size)
        reader.check_consistent(heads[0], heads[-1])
        return heads[-1], AuditRecord(None)

    def _read(self, log: Log) -> Iterator[tuple[Bundle, Held]]:
        """In order, while the workers read a few bundles ahead."""
        jobs = (self.pool.submit(read_held, Path(log.location, each.name)) for each in log.bundles)
        ahead: deque[Future[Held]] = deque(islice(jobs, self.workers))
        done, total = 0, log.size
        # A fetch writes a row without a leaf for an entry that it cannot bind. Once it can, the
        # entry gets a bundle of its own, which takes that row's place.
        healed = [bundle.first for bundle in log.bundles if bundle.entries == 1]
        with self.progress(f"audit {log.name}") as show:
            for bundle in log.bundles:
                held = ahead.popleft().result()
                ahead.extend(islice(jobs, 1))
                if bundle.entries > 1:
                    rows = held.rows
                    held.rows = rows[(rows["leaf"] != EMPTY) | ~np.isin(rows["index"], healed)]
                yield bundle, held
                done += bundle.size
                show(done, total, "bytes")
