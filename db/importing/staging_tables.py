"""Staging tables and their files: the only ones in MySQL's folder that we touch."""

import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from pymysql import MySQLError

from common.errors import IngestError
from db.connection import Database
from db.importing.layouts import LAYOUTS

_OUR_NAME = re.compile(r"ingest_import_[a-z_]+_[0-9a-f]{16}")
# A file gets MySQL's suffix only for its import: a server that starts reads every such file.
# Until then it has one that DROP DATABASE deletes, since any other would make that fail.
UNFINISHED = ".TMD"


class ImportFailed(IngestError):
    """A file could not be built or imported. The live tables are as they were."""


@contextmanager
def naming_faults(table: str) -> Iterator[None]:
    """The native core reports a wrong row or page as a ValueError."""
    try:
        yield
    except ValueError as error:
        raise ImportFailed(
            f"The file that was built for {table} is not used: {error}. Nothing is lost: run the "
            "same command with --load sql."
        ) from None


@dataclass(frozen=True)
class Blank:
    """A staging table that has given up its file, and waits for ours."""

    name: str
    file: Path  # it is empty, and belongs to MySQL's user
    template: bytes  # the file that MySQL had made
    space: int


def new_name(table: str) -> str:
    return f"ingest_import_{table}_{secrets.token_hex(8)}"


def folder_as_seen(db: Database, folder: Path | None) -> Path:
    """MySQL's data folder: where the settings say that we see it, else where MySQL says."""
    return folder or Path(db.variable("datadir"))


def database_folder(db: Database, folder: Path | None) -> Path:
    """MySQL writes a name's other characters by their codes."""
    name = re.sub(r"\W", lambda found: f"@{ord(found[0]):04x}", _stored_name(db))
    return folder_as_seen(db, folder) / name


def _stored_name(db: Database) -> str:
    name = db.target.database
    return name.lower() if name != name.lower() and db.variable("lower_case_table_names") else name


def space_of(db: Database, name: str) -> int | None:
    """The id of a table's or partition's file. It stays with the file through any exchange."""
    sql = "SELECT space FROM information_schema.innodb_tablespaces_brief WHERE name = %s"
    space = db.value(sql, f"{_stored_name(db)}/{name}")
    return None if space is None else int(space)


@contextmanager
def dropped_on_failure(db: Database, name: str, folder: Path | None) -> Iterator[None]:
    try:
        yield
    except Exception:
        discard(db, name, folder)
        raise


def discard(db: Database, name: str, folder: Path | None) -> None:
    """Drop it if that can be done now. Otherwise it is a stray for the next command."""
    with suppress(MySQLError, OSError):
        drop(db, name, folder)


def make_blank(db: Database, table: str, folder: Path | None) -> Blank:
    name = new_name(table)
    made = database_folder(db, folder) / f"{name}.ibd"
    with dropped_on_failure(db, name, folder):
        db.write(f"CREATE TABLE {name} {LAYOUTS[table].definition()}")
        # Only this server's folder can have a file of the name that we have just made up.
        if not os.access(made, os.R_OK):
            raise ImportFailed(
                f"MySQL's new file is not to be seen at {made}. Set mysql_folder to where this "
                "machine sees MySQL's datadir, or run with --load sql."
            )
        db.write(f"FLUSH TABLES {name} FOR EXPORT")
        try:
            like, template = made.stat(), made.read_bytes()
            description = made.with_suffix(".cfg").read_bytes()
        finally:
            db.write("UNLOCK TABLES")
        space = space_of(db, name)
        db.write(f"ALTER TABLE {name} DISCARD TABLESPACE")
        if space is None or space.to_bytes(4) != template[34:38]:
            raise ImportFailed(f"{made} is not the file of MySQL's table. Run with --load sql.")
        create_like(made.with_suffix(".cfg"), like, description)
        create_like(made.with_suffix(UNFINISHED), like)
    return Blank(name, made.with_suffix(UNFINISHED), template, space)


def create_like(path: Path, like: os.stat_result, data: bytes = b"") -> None:
    with path.open("xb") as file:
        if like.st_uid != os.geteuid():
            os.fchown(file.fileno(), like.st_uid, like.st_gid)
        os.fchmod(file.fileno(), like.st_mode & 0o666)
        file.write(data)


def drop(db: Database, name: str, folder: Path | None = None) -> None:
    """Drop a staging table, and then the files that MySQL does not know."""
    if not _OUR_NAME.fullmatch(name):
        raise ValueError(f"{name} is no staging table")
    db.write(f"DROP TABLE IF EXISTS {name}")
    for file in _our_files(db, folder):
        if _table_of(file) == name:
            file.unlink(missing_ok=True)


def drop_strays(db: Database, folder: Path | None = None) -> None:
    """Drop all staging tables and their files."""
    tables = {name for (name,) in db.rows(r"SHOW TABLES LIKE 'ingest\_import\_%'")}
    names = tables | set(map(_table_of, _our_files(db, folder)))
    for name in sorted(filter(_OUR_NAME.fullmatch, names)):
        drop(db, name, folder)


def _table_of(file: Path) -> str:
    return file.name.partition(".")[0]


def _our_files(db: Database, folder: Path | None) -> list[Path]:
    """None in a folder that is out of reach, or is another server's."""
    if not is_folder_of(db, folder_as_seen(db, folder)):
        return []
    return list(database_folder(db, folder).glob("ingest_import_*"))


def is_folder_of(db: Database, folder: Path) -> bool:
    """A copy of the server's folder passes too. Only a new table's file is proof."""
    try:
        return db.variable("server_uuid") in (folder / "auto.cnf").read_text(errors="replace")
    except OSError:
        return False
