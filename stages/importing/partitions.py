"""Jobs that each build one partition, and the clearing up around them."""

import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pymysql import MySQLError

from ctmap.sorted_runs import SortedRun, shards_in
from db import census, importing
from db.connection import Database
from db.guard import drop_guard, raise_guard
from db.importing import Staged, Staging
from db.keys import has_rows
from db.setup import analyze_tables
from planning.wave_cost import PARTITIONS_AT_ONCE
from stages.parts import cut_into_parts
from stages.stage import Job, Stage


@dataclass(frozen=True)
class Folders:
    """Where a job builds its files."""

    scratch: Path
    mysql: Path | None  # its data folder as this machine sees it; None: where MySQL says it is

    def staging(self, db: Database, table: str, shard: int, merge: bool = False) -> Staging:
        return Staging(db, table, shard, self.scratch, self.mysql, merge=merge)

    def exchange(self, db: Database, staged: Staged, into: str | None = None) -> None:
        importing.exchange(db, staged, into=into)
        importing.drop(db, staged.name, self.mysql)
        db.bytes_loaded += staged.size


def partition_jobs(
    work: Callable[..., Any],
    runs: Sequence[SortedRun],
    *arguments: Any,
    piece: str,
    shards: Iterable[int] = (),
    frees: bool = False,
) -> list[Job]:
    """For `work(db, part, runs, *arguments)` on each of the runs' shards, and on these."""
    return [
        Job.of(
            work,
            part,
            runs,
            *arguments,
            piece=f"{piece} {part}",
            spent=(runs, *part.keys) if frees else None,
        )
        for part in cut_into_parts(sorted({*shards_in(runs), *shards}), 1)
    ]


def at_once(stage: Stage, table: str, runs: Sequence[SortedRun]) -> int | None:
    """How many jobs may run. A new partition takes disk space beside its old file and its runs."""
    has_room = shutil.disk_usage(stage.scratch).free > 4 * sum(run.size for run in runs)
    return None if has_room and not has_rows(stage.db, table) else PARTITIONS_AT_ONCE


@contextmanager
def building(stage: Stage, folders: Folders, *exchanged: str) -> Iterator[None]:
    """Around jobs that build files, and exchange partitions of these live tables."""
    db = stage.db
    clean_up(db, folders.mysql)
    try:
        raise_guard(db, exchanged, stage.workers.target.lock)
        yield
    except Exception:
        with suppress(MySQLError, OSError):  # a full disk gets its space back at once
            clean_up(db, folders.mysql)
        raise
    clean_up(db, folders.mysql)
    stage.spread_connected(analyze_tables, ((table,) for table in exchanged))


def clean_up(db: Database, mysql_folder: Path | None = None) -> None:
    """Remove what an import's jobs have left, however they ended."""
    # The staging tables go first. Then a job that wakes late has no table to exchange.
    importing.drop_strays(db, folder=mysql_folder)
    census.settle(db)
    db.commit()
    drop_guard(db)
