"""A run's workspace: its connection and lock, its scratch folder and its workers.

The lock is MySQL's and the journal is in the map, because no hook of Prefect's survives kill -9.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from pymysql import MySQLError

from db.connection import Database
from db.journal import Journal, read_journal, stored_version
from db.lock import lock_holder, take_lock
from db.map_server import enable_redo_log
from db.preflight import check_server
from db.schema import SCHEMA_VERSION
from db.server.process import server_process
from db.setup import check_schema, create_missing
from db.target import Target
from runtime.cluster import Cluster
from runtime.database import Server, no_map, select_map
from runtime.pool import LocalPool
from runtime.scratch import Scratch
from runtime.settings import Settings
from stages.importing import clean_up
from stages.map_server import MapServer
from stages.map_settings import foreign_procedures, settle
from stages.stage import Workers


class Workspace:
    """It ends with its connection. A run that loses it takes a new one."""

    def __init__(
        self,
        server: Server,
        settings: Settings,
        folders: Sequence[Path],
        scratch_name: str,
        creates: bool,
        writes: bool,
        shares: bool = False,
        map_server: MapServer | None = None,
    ) -> None:
        """A cluster must see the `folders`. A run that `shares` does without a lock that is taken.

        A run that may change the root gives its `map_server`, which is checked before any write.
        """
        if not creates and not server.exists:
            raise no_map(settings)
        with ExitStack() as stack:
            self.db = db = stack.enter_context(server.connect())
            self._is_guest = bool(shares and lock_holder(db))
            target = db.target if self._is_guest else take_lock(db)
            if not creates and not select_map(db):
                raise no_map(settings)
            self.advice = _check_for_writing(db, settings) if writes else []
            if map_server:
                map_server.check_before_work(db, read_journal(db))
            self.scratch = Scratch(settings, db, scratch_name, self._is_guest)
            workers = _workers(settings, target, self.scratch.folder, folders)
            self.workers = stack.enter_context(workers)
            if writes:
                create_missing(db, settings.engine)
                clean_up(db, settings.mysql_folder)
            self.journal, self.mysql, self._writes = Journal(db), server_process(db), writes
            if writes:
                self.found_procedures = foreign_procedures(db)  # before ours replace them
                self.advice += settle(self.journal, settings.link_looked_up, settings.sole_writer)
            self.scratch.clear_dead_runs()
            self.close = stack.pop_all().close

    def sign(self, holder: str) -> None:
        """Say who has the lock. A run that only reads leaves an old map as it is."""
        if self._writes:
            self.journal.set_holder(holder)
        elif not self._is_guest and stored_version(self.db) == SCHEMA_VERSION:
            with suppress(MySQLError):  # SELECT is enough to verify
                self.journal.set_holder(holder)


def _check_for_writing(db: Database, settings: Settings) -> list[str]:
    """Refuses a server or a map that we cannot write to. Gives advice for the operator."""
    advice = list(check_server(db, settings.db_processes + 1))
    check_schema(db, settings.engine)
    read_journal(db)
    if enable_redo_log(db):
        advice.append("InnoDB's redo log was off, as the map server leaves it. It is on now.")
    return advice


@contextmanager
def _workers(
    settings: Settings, target: Target, scratch: Path, folders: Sequence[Path]
) -> Iterator[Workers]:
    if settings.dask:
        with Cluster(settings.dask) as cluster:
            cluster.check(target, scratch, folders)
            threads = cluster.threads
            for_database = settings.db_processes if settings.db_workers else min(threads, 128)
            yield Workers(cluster, settings.workers or threads, for_database, target)
    else:
        with LocalPool(max(settings.parse_processes, settings.db_processes)) as pool:
            yield Workers(pool, settings.parse_processes, settings.db_processes, target)
