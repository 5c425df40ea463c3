"""A stage's tools: a connection, a scratch folder, and workers to spread its jobs over."""

import secrets
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from ctmap.ids import SHARDS
from ctmap.runs import Run
from db.connection import Database
from db.target import Target
from stages.job import Usage, run_job
from stages.meter import Meter

T = TypeVar("T")
_LOOK_AHEAD = 256  # jobs that may pass one that is not ready


@dataclass(frozen=True)
class Workers:
    executor: Executor
    for_parsing: int
    for_database: int
    target: Target  # their connections cannot commit once the run's lock is gone
    wait_until_started: Callable[[], object] = lambda: None


@dataclass(frozen=True)
class Job:
    arguments: Callable[[], Sequence[Any]]  # asked for when it is ready
    is_ready: Callable[[], bool] = lambda: True


@dataclass(frozen=True)
class Stage:
    db: Database  # holds the lock
    scratch: Path
    workers: Workers
    meter: Meter
    note: Callable[[str], None]  # tells the operator, and keeps it for the report

    def holds(self, runs: Iterable[Run]) -> None:
        """These are all in the scratch folder now."""
        self.meter.scratch_peak = max(self.meter.scratch_peak, sum(run.size for run in runs))

    def spread(self, work: Callable[..., T], jobs: Sequence[Job]) -> list[T]:
        """Call `work` with each job's arguments. The results keep the jobs' order."""
        return self._spread(work, jobs, None, self.workers.for_parsing)

    def spread_connected(self, work: Callable[..., T], jobs: Iterable[Sequence[Any]]) -> list[T]:
        """The same, with a connection as the first argument. It is committed at the end."""
        self.db.commit()  # even a read holds locks that a job could wait for
        listed = [Job(partial(tuple, arguments)) for arguments in jobs]
        return self._spread(work, listed, self.workers.target, self.workers.for_database)

    def each_shard(
        self, work: Callable[..., T], *arguments: Any, shards: Iterable[int] = range(SHARDS)
    ) -> list[T]:
        return self.spread_connected(work, ((shard, *arguments) for shard in shards))

    def _spread(
        self, work: Callable[..., T], jobs: Sequence[Job], target: Target | None, most: int
    ) -> list[T]:
        record, submit = self.meter.record, self.workers.executor.submit
        record.workers = max(record.workers, most)
        path, began = self.scratch / f"progress-{secrets.token_hex(4)}", time.monotonic()
        waiting, results = dict(enumerate(jobs)), dict[int, T]()
        running: dict[Future[tuple[T, Usage]], int] = {}
        with path.open("w+b", buffering=0) as progress:
            try:
                while waiting or running:
                    ready = (at for at in islice(waiting, _LOOK_AHEAD) if jobs[at].is_ready())
                    for at in list(islice(ready, most - len(running))):
                        running[
                            submit(run_job, work, waiting.pop(at).arguments(), target, path)
                        ] = at
                    if not running:
                        time.sleep(0.02)
                    for future in wait(running, 0.1, FIRST_COMPLETED).done:
                        results[running.pop(future)], usage = future.result()
                        self.meter.add_job(usage)
                    news = progress.read()
                    self.meter.advance(int(np.frombuffer(news, "<i8", len(news) // 8).sum()))
            except Exception:
                # Jobs end when they miss this file. None may still write when the run goes on.
                path.unlink(missing_ok=True)
                wait(running)
                raise
            finally:
                path.unlink(missing_ok=True)
                record.spread_seconds += time.monotonic() - began
        return [results[at] for at in range(len(jobs))]
