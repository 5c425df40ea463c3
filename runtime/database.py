"""Reaching the map's database: the one in --db, or the private MySQL."""

import errno
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from pymysql import MySQLError

from common.errors import IngestError, Refused
from common.text import printable
from db.connection import Database
from db.errors import explain
from db.journal import read_journal
from db.preflight import check_version
from db.server.private import PrivateServer, Tuning
from db.setup import check_schema, table_engines, use_database
from db.target import Target, target_from_url
from report.progress import Watcher
from runtime.settings import Settings
from storage.paths import nearest_existing


class Server:
    """Starts the private MySQL when it is needed, and keeps it up until the end of the block."""

    def __init__(self, settings: Settings, watcher: Watcher) -> None:
        self._url = settings.db and target_from_url(settings.db.get_secret_value())
        tuning = Tuning(settings.buffer_pool, not settings.unsafe_no_doublewrite)
        self._private = PrivateServer(settings.data_folder / "mysql", tuning, watcher.say)

    @property
    def exists(self) -> bool:
        return bool(self._url) or self._private.exists

    def start(self) -> Target:
        return self._url or self._private.start()

    def connect(self) -> Database:
        """No database is selected yet, since it may not exist."""
        db = Database(self.start(), select=False)
        check_version(db)
        return db

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._private.stop(hurry=kind is not None and not issubclass(kind, Exception))


def select_map(db: Database) -> bool:
    """Returns whether the database holds a map that this release can read."""
    check_schema(db, None)
    if not table_engines(db).keys() >= {"certs", "domain_payloads", "dirty", "tree", "root"}:
        return False
    use_database(db)
    read_journal(db)
    return True


@contextmanager
def map_if_any(settings: Settings, watcher: Watcher) -> Iterator[Database | None]:
    """For commands that only read. They create nothing, and do not wait for a run."""
    with explained(), Server(settings, watcher) as server:
        if not server.exists:
            yield None
            return
        with explained(Refused):
            db = server.connect()
        with db:
            yield db if select_map(db) else None


def no_map(settings: Settings) -> Refused:
    place = "the database that --db names" if settings.db else printable(str(settings.data_folder))
    return Refused(
        f"There is no map in {place}. `ingest run` or a follower makes one; --db, --data-dir or "
        "--store says where it is."
    )


@contextmanager
def explained(
    kind: type[IngestError] = IngestError, settings: Settings | None = None
) -> Iterator[None]:
    """Turn the errors of MySQL and of the disks into messages that say how to go on."""
    try:
        yield
    except MySQLError as error:
        raise kind(explain(error)) from error
    except BrokenPipeError:
        raise
    except MemoryError as error:
        raise kind(
            "Out of memory. Nothing is lost: lower --workers, --db-workers or buffer_pool, and run "
            "the same command again."
        ) from error
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise kind(_full_disk(error, settings)) from error
        place = f" at {printable(str(error.filename))}" if error.filename else ""
        raise kind(
            f"{error.strerror or error}{place}. Nothing is lost: check the space and permissions "
            "of --scratch, --store and --data-dir, then run the same command again."
        ) from error


def _full_disk(error: OSError, settings: Settings | None) -> str:
    """A failed write seldom names its file, so the fullest of our disks stands for it."""
    place = f"The disk of {error.filename}" if error.filename else "A disk"
    if settings and not error.filename:
        ours = {"--scratch": settings.scratch_folder, "--data-dir": settings.data_folder}
        ours |= {"--store": settings.store} if settings.store else {}
        flag = min(ours, key=lambda each: shutil.disk_usage(nearest_existing(ours[each])).free)
        place = f"The disk of {flag} ({ours[flag]})"
    return (
        f"{printable(place)} is full: {error.strerror}. Nothing is lost: free some space, and run "
        "the same command again."
    )
