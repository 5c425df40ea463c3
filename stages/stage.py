"""What every stage gets, and how it spreads its jobs and is measured."""

import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import wraps
from itertools import islice
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np
import psutil

from ctmap.ids import SHARDS
from ctmap.runs import Run
from db.connection import Database
from db.state import State, write_state
from db.target import Target
from report.progress import Show, Watcher
from report.record import RunRecord, StageRecord
from stages.job import Usage, run_job

P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True)
class Context:
    db: Database  # holds the lock
    target: Target  # for the jobs' connections
    state: State
    executor: Executor
    workers: int
    db_workers: int
    scratch: Path
    watcher: Watcher
    record: RunRecord
    mysql: psutil.Process | None
    myisam: bool
    server: str | None = None
    wave: int | None = None

    def about(self, server: str, wave: int) -> "Context":
        return replace(self, server=server, wave=wave)

    def save(self) -> None:
        """Commit the state, together with whatever this connection has written."""
        write_state(self.db, self.state)
        self.db.commit()

    def note(self, text: str) -> None:
        """Tell the operator now, once, and keep it for the report."""
        if text not in self.record.notes:
            self.record.notes.append(text)
            self.watcher.warn(text)


class Stage:
    def __init__(self, context: Context, record: StageRecord, show: Show) -> None:
        self.context, self.record, self._show = context, record, show
        self._done, self._total, self._unit = 0, 0, "rows"

    def expect(self, total: int, unit: str = "rows") -> None:
        self._total, self._unit = total, unit

    def expect_more(self, amount: int) -> None:
        self._total += amount

    def advance(self, amount: int) -> None:
        self._done += amount
        self._show(self._done, self._total, self._unit)

    def holds(self, runs: Iterable[Run]) -> None:
        """These are all in the scratch folder now."""
        record = self.context.record
        record.scratch_peak = max(record.scratch_peak, sum(run.size for run in runs))

    @property
    def done(self) -> int:
        return self._done

    def spread(self, work: Callable[..., T], jobs: Iterable[Sequence[Any]]) -> list[T]:
        """Call `work` with each job's arguments. The results keep the jobs' order."""
        return self._spread(work, jobs, None, self.context.workers)

    def spread_connected(self, work: Callable[..., T], jobs: Iterable[Sequence[Any]]) -> list[T]:
        """The same, with a connection as the first argument. It is committed at the end."""
        self.context.db.commit()  # even a read holds locks that a job could wait for
        return self._spread(work, jobs, self.context.target, self.context.db_workers)

    def each_shard(
        self, work: Callable[..., T], *arguments: Any, shards: Iterable[int] = range(SHARDS)
    ) -> list[T]:
        return self.spread_connected(work, ((shard, *arguments) for shard in shards))

    def _spread(
        self,
        work: Callable[..., T],
        jobs: Iterable[Sequence[Any]],
        target: Target | None,
        most: int,
    ) -> list[T]:
        self.record.workers = max(self.record.workers, most)
        path, waiting = self.context.scratch / "progress", iter(jobs)
        futures: list[Future[tuple[T, Usage]]] = []
        running: set[Future[tuple[T, Usage]]] = set()
        began = time.monotonic()
        with path.open("w+b", buffering=0) as progress:
            try:
                while True:
                    for job in islice(waiting, most - len(running)):
                        futures.append(
                            self.context.executor.submit(run_job, work, job, target, path)
                        )
                        running.add(futures[-1])
                    if not running:
                        return [future.result()[0] for future in futures]
                    finished, running = wait(running, 0.25, FIRST_COMPLETED)
                    for future in finished:
                        self.add_usage(future.result()[1])
                    news = progress.read()
                    self.advance(int(np.frombuffer(news, "<i8", len(news) // 8).sum()))
            finally:
                path.unlink(missing_ok=True)
                self.record.spread_seconds += time.monotonic() - began

    def add_usage(self, usage: Usage) -> None:
        self.record.cpu_seconds += usage.cpu_seconds
        self.record.disk_read += usage.disk_read
        self.record.disk_written += usage.disk_written
        self.record.bytes += usage.bytes_loaded
        self.record.peak_memory = max(self.record.peak_memory, usage.peak_memory)


def stage(
    name: str, uses_mysql: bool = True
) -> Callable[[Callable[Concatenate[Stage, P], T]], Callable[Concatenate[Context, P], T]]:
    """Make a function a stage: one task, one progress bar and one line of the report."""

    def decorate(work: Callable[Concatenate[Stage, P], T]) -> Callable[Concatenate[Context, P], T]:
        @wraps(work)
        def run(context: Context, /, *args: P.args, **kwargs: P.kwargs) -> T:
            words = name, context.server, context.wave and f"wave {context.wave}"
            label = " ".join(str(word) for word in words if word)

            def measured() -> T:
                record = StageRecord(name=name, server=context.server, wave=context.wave)
                with context.watcher.progress(label) as show:
                    current = Stage(context, record, show)
                    meter = _Meter(current, context.mysql if uses_mysql else None)
                    try:
                        return work(current, *args, **kwargs)
                    finally:
                        meter.stop()
                        context.record.stages.append(record)

            return context.watcher.as_task(name, label, measured)

        return run

    return decorate


class _Meter:
    """Wall time, and what this thread and a local MySQL used meanwhile."""

    def __init__(self, measured: Stage, mysql: psutil.Process | None) -> None:
        self._stage, self._mysql = measured, mysql
        measured.record.start = time.time() - measured.context.record.started.timestamp()
        self._began, self._ours, self._theirs = time.monotonic(), Usage.of_thread(), self._server()

    def stop(self) -> None:
        record = self._stage.record
        record.seconds = time.monotonic() - self._began
        self._stage.add_usage(Usage.since(self._ours))
        if (before := self._theirs) and (after := self._server()):
            record.mysql_cpu_seconds = after.cpu_seconds - before.cpu_seconds
            record.disk_read += after.disk_read - before.disk_read
            record.disk_written += after.disk_written - before.disk_written

    def _server(self) -> Usage | None:
        usage = None
        if self._mysql:
            # Another user's process shows its CPU time and hides its disk traffic.
            with suppress(psutil.Error, OSError):
                times = self._mysql.cpu_times()
                usage = Usage(times.user + times.system, 0, 0)
                traffic = self._mysql.io_counters()
                usage.disk_read, usage.disk_written = traffic.read_bytes, traffic.write_bytes
        return usage
