"""Handing a built file to MySQL, and putting it in place. Each step can be repeated."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pymysql import MySQLError

from common.files import drop_from_cache, sync
from ctmap import _native
from db.connection import Database
from db.errors import code_of
from db.importing.building import Staged
from db.importing.layouts import LAYOUTS
from db.importing.snapshots import hidden_from_older_snapshots
from db.importing.staging_tables import ImportFailed, naming_faults, space_of
from db.waiting import PATIENCE, without_holding_up

_DISCARDED = 1814


def attach(db: Database, staged: Staged) -> None:
    """Validate the file and import it. The staging table then holds its rows."""
    with _alone_with(db, staged) as is_waiting:
        if is_waiting:
            _attach(db, staged, PATIENCE)


def exchange(
    db: Database, staged: Staged, into: str | None = None, patience: float = PATIENCE
) -> None:
    """Swap with the live partition or table, or with that of `into`, unless that has happened.

    The staging table then holds the old rows. Rows that were stored since they were read are there.
    """
    name, live = staged.name, into or staged.table
    if staged.shard is None:
        between = name.replace("import", "swap")
        sql = f"RENAME TABLE {live} TO {between}, {name} TO {live}, {between} TO {name}"
    else:
        partition = f"PARTITION p{staged.shard}"
        sql = f"ALTER TABLE {live} EXCHANGE {partition} WITH TABLE {name} WITHOUT VALIDATION"
    _move(db, staged, live, sql, patience)


def set_aside(db: Database, staged: Staged, name: str, patience: float = PATIENCE) -> None:
    """Give a whole table a name that is free, unless that has happened."""
    _move(db, staged, name, f"RENAME TABLE {staged.name} TO {name}", patience)


def is_exchanged(db: Database, staged: Staged, into: str | None = None) -> bool:
    if (held := space_of(db, staged.name)) is not None:
        return held != staged.space
    partition = "" if staged.shard is None else f"#p#p{staged.shard}"
    return space_of(db, f"{into or staged.table}{partition}") == staged.space


@contextmanager
def _alone_with(db: Database, staged: Staged) -> Iterator[bool]:
    """Tells whether the staging table still has the file. A second exchange undoes the first."""
    db.commit()
    if not db.value("SELECT GET_LOCK(%s, -1)", staged.name):
        raise ImportFailed(f"The wait for {staged.name} was ended. Run the same command again.")
    try:
        yield space_of(db, staged.name) == staged.space
    finally:
        with suppress(MySQLError):
            db.value("SELECT RELEASE_LOCK(%s)", staged.name)


def _attach(db: Database, staged: Staged, patience: float) -> None:
    built = Path(staged.file)
    imported = built.with_suffix(".ibd")
    if _lacks_file(db, staged.name):
        with suppress(FileNotFoundError):
            imported.rename(built)  # an earlier import was cut short
        # Only now, since a power cut after the building can leave empty pages, which MySQL accepts.
        _validate(built, staged)
        built.rename(imported)
        with hidden_from_older_snapshots(db, staged.name, patience):
            db.write(f"ALTER TABLE {staged.name} IMPORT TABLESPACE")
        built.with_suffix(".cfg").unlink(missing_ok=True)
        sync(built.parent)
        drop_from_cache(imported)  # MySQL has its own cache
    if staged.last_id:  # the import leaves the counter at 1
        db.write(f"ALTER TABLE {staged.name} AUTO_INCREMENT = {staged.last_id + 1}")


def _lacks_file(db: Database, name: str) -> bool:
    try:
        db.value(f"SELECT 1 FROM {name} LIMIT 1")
    except MySQLError as error:
        if code_of(error) != _DISCARDED:
            raise
        return True
    finally:
        db.write("COMMIT")
    return False


def _validate(file: Path, staged: Staged) -> None:
    with naming_faults(staged.table):
        if not file.exists():
            raise ValueError(f"{file} is gone, or out of this machine's reach")
        found = _native.validate_table(file, LAYOUTS[staged.table].form, staged.shard)
        if found != (staged.rows, staged.digest, staged.last_id):
            raise ValueError(f"its {found[0]:,} rows are not the {staged.rows:,} that were meant")


def _move(db: Database, staged: Staged, to: str, sql: str, patience: float) -> None:
    with _alone_with(db, staged) as is_waiting:
        if is_waiting:
            _attach(db, staged, patience)
            without_holding_up(db, sql, to, patience)
        elif not is_exchanged(db, staged, to):
            raise ImportFailed(f"The table {staged.name} is gone. Run the same command again.")
