"""Where a command's jobs run: its scratch folder and its workers."""

import secrets
import shutil
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from ctmap.ids import SHARDS
from db.connection import Database
from db.target import Target
from runtime.cluster import Cluster
from runtime.pool import LocalPool
from runtime.settings import Settings


@dataclass(frozen=True)
class Workers:
    executor: Executor
    for_parsing: int
    for_database: int
    starting: Sequence["Future[None]"] = ()


@contextmanager
def fresh_scratch(settings: Settings, db: Database) -> Iterator[Path]:
    """Under the lock, all that is in this database's folder is left over from dead runs."""
    identity = f"{db.value('SELECT @@server_uuid')}/{db.target.database}"
    own = settings.scratch_folder / f"ct-ingest-{sha256(identity.encode()).hexdigest()[:12]}"
    shutil.rmtree(own, ignore_errors=True)
    scratch = own / secrets.token_hex(4)  # no job of a dead run knows this name
    try:
        scratch.mkdir(parents=True)
        yield scratch
    finally:
        shutil.rmtree(own, ignore_errors=True)


@contextmanager
def started_workers(
    settings: Settings, target: Target, scratch: Path, folders: Sequence[Path]
) -> Iterator[Workers]:
    """Local processes, or a cluster that sees the database and all these folders."""
    if settings.dask:
        with Cluster(settings.dask) as cluster:
            cluster.check(target, scratch, folders)
            threads = cluster.threads
            yield Workers(
                cluster, settings.workers or threads, min(SHARDS, settings.db_workers or threads)
            )
    else:
        with LocalPool(max(settings.parse_processes, settings.db_processes)) as pool:
            yield Workers(pool, settings.parse_processes, settings.db_processes, pool.warm_up())
