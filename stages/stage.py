"""A stage's tools: a connection, a scratch folder, and workers to spread its jobs over."""

import secrets
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np

from ctmap.ids import SHARDS
from ctmap.sorted_runs import SortedRun, count_records, free_range, shards_in
from db.connection import Database
from db.keys import KeyRange, count_rows, shard_range, shards_with_rows
from db.setup import table_sizes
from db.target import Target
from stages.job import progress, run_job
from stages.meter import Meter
from stages.parts import WHOLE, cut_into_parts, parts_in_a_shard
from stages.pieces import Pieces

T = TypeVar("T")
Spent = tuple[Sequence[SortedRun], bytes, bytes]  # sorted runs, and a key range in them
_LOOK_AHEAD = 256  # jobs that may pass one that is not ready
FEW_ROWS = 8000


@dataclass(frozen=True)
class Workers:
    executor: Executor
    for_parsing: int
    for_database: int
    target: Target  # a job's connection cannot commit once the run's lock is gone


@dataclass(frozen=True)
class Job:
    arguments: Callable[[], Sequence[Any]]  # called when the job is ready
    is_ready: Callable[[], bool] = lambda: True
    piece: str | None = None  # the name under which the job's result is kept
    is_final: Callable[[Any], bool] = lambda _: True  # whether a result is worth keeping
    spent: Spent | None = None  # the input that is freed once the result is kept

    @classmethod
    def of(cls, *arguments: Any, piece: str | None = None, spent: Spent | None = None) -> Self:
        return cls(lambda: arguments, piece=piece, spent=spent)


@dataclass(frozen=True)
class Stage:
    db: Database  # holds the lock
    scratch: Path
    workers: Workers
    meter: Meter
    note: Callable[[str], None]  # tells the operator, and keeps it for the report
    pieces: Pieces | None = None  # None in a wave below `pieces_from`
    keep_free: int = 0
    few: int = 0  # work on fewer rows is done here, since sharing it out would cost more

    def is_few(self, rows: int) -> bool:
        return rows < self.few

    def do_here(self, work: Callable[..., T], *arguments: Any) -> T:
        """One job in this thread. `work` gets the run's connection first."""
        token, loaded = progress.set(self.meter.advance), self.db.bytes_loaded
        try:
            result = work(self.db, *arguments)
        finally:
            progress.reset(token)
        self.db.commit()
        self.meter.record.bytes += self.db.bytes_loaded - loaded
        return result

    def holds(self, runs: Iterable[SortedRun]) -> None:
        """Note, for the report, that these runs are in the scratch folder at one time."""
        self.meter.scratch_peak = max(self.meter.scratch_peak, sum(run.size for run in runs))

    def spread(self, work: Callable[..., T], jobs: Sequence[Job]) -> list[T]:
        """Call `work` with each job's arguments. The results keep the jobs' order."""
        return self._spread(work, jobs, None, self.workers.for_parsing)

    def spread_connected(self, work: Callable[..., T], jobs: Iterable[Sequence[Any]]) -> list[T]:
        """Like `spread`, but `work` gets a connection first, which is committed at its end."""
        listed = [Job.of(*arguments) for arguments in jobs]
        return self._spread(work, listed, self.workers.target, self.workers.for_database)

    def spread_mixed(self, jobs: Sequence[Job], most: int | None = None) -> list[Any]:
        """Each job's first argument is its work, which gets a connection. `most` run at once."""
        workers = self.workers.for_database
        return self._spread(_call, jobs, self.workers.target, min(workers, most or workers))

    def each_shard(
        self, work: Callable[..., T], *arguments: Any, shards: Iterable[int] = range(SHARDS)
    ) -> list[T]:
        return self.spread_connected(work, ((shard, *arguments) for shard in shards))

    def each_stored_part(self, work: Callable[..., T], table: str, *arguments: Any) -> list[T]:
        """Call `work(db, part, *arguments)` for all of a sharded table."""
        if self.is_few(rows := count_rows(self.db, table, self.few)):
            return [self.do_here(work, WHOLE, *arguments)] if rows else []
        shards = shards_with_rows(self.db, table, "cert_id" if table == "certs" else "domain_id")
        count = parts_in_a_shard(table_sizes(self.db)[table][1], self.workers.for_database)
        return self.spread_connected(work, ((p, *arguments) for p in cut_into_parts(shards, count)))

    def each_key_range(self, work: Callable[[Database, KeyRange], T], table: str) -> list[T]:
        """Call `work(db, keys)` for all of a table that is keyed by domain, a shard at most."""
        if self.is_few(rows := count_rows(self.db, table, self.few)):
            return [self.do_here(work, WHOLE.keys)] if rows else []
        shards = shards_with_rows(self.db, table)
        return self.spread_connected(work, ((shard_range(shard),) for shard in shards))

    def over_all_keys(self, work: Callable[..., T], rows: int, *arguments: Any) -> list[T]:
        """Call `work(db, keys, *arguments)` for all keys at once, or for each shard's."""
        if self.is_few(rows):
            return [self.do_here(work, WHOLE.keys, *arguments)]
        return self.spread_connected(work, ((shard_range(n), *arguments) for n in range(SHARDS)))

    def each_part(
        self,
        work: Callable[..., T],
        runs: Sequence[SortedRun],
        *arguments: Any,
        shards: Iterable[int] | None = None,
        frees: bool = False,
        turn: int = 0,
    ) -> list[T]:
        """Call `work(db, part, runs, *arguments)` for the runs' shards, or for these.

        With `frees`, nothing reads the runs later. `turn` tells calls of the same work apart.
        """
        is_one_job = shards is None and self.is_few(count_records(runs))
        if is_one_job and not self.pieces:
            return [self.do_here(work, WHOLE, runs, *arguments)] if count_records(runs) else []
        name = f"{self.meter.record.name} {self.meter.record.wave} {work.__name__} {turn}"
        size = sum(run.size for run in runs)
        count = 0 if is_one_job else parts_in_a_shard(size, self.workers.for_database)
        if self.pieces:  # a run with more workers must cut the runs into the same parts
            (count,) = self.pieces.find(name) or [count]
            self.pieces.record(name, self.pieces.save(count))
        shards = shards_in(runs) if shards is None else shards
        jobs = [
            Job.of(
                part,
                runs,
                *arguments,
                piece=f"{name} {count} {part}",
                spent=(runs, *part.keys) if frees else None,
            )
            for part in (cut_into_parts(shards, count) if count else [WHOLE] if shards else [])
        ]
        return self._spread(work, jobs, self.workers.target, self.workers.for_database)

    def _spread(
        self, work: Callable[..., T], jobs: Sequence[Job], target: Target | None, most: int
    ) -> list[T]:
        self.db.commit()  # even a read holds locks that a job could wait for
        record, submit = self.meter.record, self.workers.executor.submit
        record.workers = max(record.workers, most)
        path, began = self.scratch / f"progress-{secrets.token_hex(4)}", time.monotonic()
        results: dict[int, T] = self._finished_before(jobs)
        waiting = {at: job for at, job in enumerate(jobs) if at not in results}
        running: dict[Future[Any], int] = {}
        saving: dict[Future[Any], Job] = {}
        # Saving and freeing wait for the disk, so they take threads and not workers.
        with path.open("w+b", buffering=0) as reports, ThreadPoolExecutor(most, "disk") as disk:
            try:
                while True:
                    ended = wait([*running, *saving], 0.1, FIRST_COMPLETED).done
                    for future in ended & saving.keys():
                        self._record(saving.pop(future), future.result(), disk)
                    done = {running.pop(each): each.result() for each in ended & running.keys()}
                    ready = (at for at in islice(waiting, _LOOK_AHEAD) if jobs[at].is_ready())
                    for at in list(islice(ready, most - len(running))):
                        arguments = waiting.pop(at).arguments()
                        running[submit(run_job, work, arguments, target, path)] = at
                    for at, (result, usage) in done.items():
                        results[at] = result
                        self.meter.add_job(usage)
                        if self.pieces and jobs[at].piece and jobs[at].is_final(result):
                            saving[disk.submit(self.pieces.save, result)] = jobs[at]
                    news = reports.read()
                    self.meter.advance(int(np.frombuffer(news, "<i8", len(news) // 8).sum()))
                    if not (running or saving):
                        if not waiting:
                            return [results[at] for at in range(len(jobs))]
                        time.sleep(0.02)
            except Exception:
                # A job ends when this file is gone. No job may still write when the run goes on.
                path.unlink(missing_ok=True)
                wait(running)
                raise
            finally:
                path.unlink(missing_ok=True)
                record.spread_seconds += time.monotonic() - began

    def _finished_before(self, jobs: Sequence[Job]) -> dict[int, Any]:
        found = {
            at: result
            for at, job in enumerate(jobs)
            for result in (self.pieces.find(job.piece) if self.pieces and job.piece else ())
        }
        self.meter.record.reused_jobs += len(found)
        return found

    def _record(self, job: Job, saved: bytes, disk: Executor) -> None:
        if self.pieces and job.piece:
            self.pieces.record(job.piece, saved)
        if job.spent:
            disk.submit(free_range, *job.spent)


def _call(db: Database, work: Callable[..., T], *arguments: Any) -> T:
    return work(db, *arguments)
