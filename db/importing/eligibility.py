"""Whether files may be imported into this server, and if not, what would allow it."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from pymysql import MySQLError

from common.text import printable
from db.connection import Database
from db.errors import is_passing
from db.grants import read_grants
from db.importing.canary import fly_once
from db.importing.layouts import LAYOUTS
from db.importing.staging_tables import ImportFailed, database_folder, folder_as_seen, is_folder_of

SERVER_PRIVILEGES = ("RELOAD", "PROCESS", "REPLICATION CLIENT")
DATABASE_PRIVILEGES = (
    *("SELECT", "INSERT", "DELETE", "CREATE", "DROP", "ALTER", "LOCK TABLES", "TRIGGER"),
)
_SETTINGS = {
    "innodb_page_size": ("16384", "32768", "65536"),
    "innodb_file_per_table": ("1",),
    "innodb_default_row_format": ("dynamic",),
    "innodb_checksum_algorithm": ("crc32", "strict_crc32"),
    "default_table_encryption": ("0",),
}


@dataclass(frozen=True)
class Obstacle:
    reason: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.reason}. {self.remedy}."


def why_not(db: Database, folder: Path | None = None, canary: bool = True) -> Obstacle | None:
    """The first obstacle. Without the canary it writes nothing, and needs no database."""
    if obstacle := next(obstacles(db, folder), None):
        return obstacle
    try:
        if canary:
            fly_once(db, folder)
    except (ImportFailed, MySQLError, OSError) as error:
        if is_passing(error):
            raise
        said = printable(str(error)).rstrip(".")
        return Obstacle(f"A trial import failed: {said}", "MySQL's error log may say more")
    return None


def obstacles(db: Database, folder: Path | None = None) -> Iterator[Obstacle]:
    """All that can be seen without writing. Some show only once the privileges are there."""
    yield from _server(db)
    yield from (lacking := list(_privileges(db)))
    yield from islice(_folder(db, folder), 1)  # the others follow from the first
    if not lacking:
        yield from chain(_replica(db), _tables(db, folder))


def is_known_version(version: str, maker: str) -> bool:
    """Whether the canary may decide."""
    major, minor, release = map(int, re.findall(r"\d+", version)[:3])
    if re.search("MariaDB|Percona|TiDB", f"{version} {maker}", re.I):
        return False
    return major == 9 or (major, minor) == (8, 4) or ((major, minor) == (8, 0) and release >= 33)


def _server(db: Database) -> Iterator[Obstacle]:
    version, maker = db.rows("SELECT @@version, @@version_comment")[0]
    if not is_known_version(version, maker):
        yield Obstacle(
            f"Importing is not tested on this server, {printable(version)}",
            "Use MySQL 8.0 from 8.0.33, 8.4 or 9",
        )
    if db.variable("log_bin"):
        yield Obstacle(
            "MySQL keeps a binary log, which would lack the imported rows",
            "If no replica or backup needs it, start MySQL with skip-log-bin",
        )
    for name, allowed in _SETTINGS.items():
        if (value := str(db.variable(name))) not in allowed:
            yield Obstacle(f"MySQL's {name} is {value}", f"Set it to {' or '.join(allowed)}")


def _privileges(db: Database) -> Iterator[Obstacle]:
    grants = read_grants(db)
    if lacking := grants.lacking(*SERVER_PRIVILEGES, *DATABASE_PRIVILEGES):
        yield Obstacle(
            f"The user in --db lacks privileges: {', '.join(lacking)}",
            f"Run {' '.join(grants.statements).removesuffix(';')}",
        )


def _folder(db: Database, folder: Path | None) -> Iterator[Obstacle]:
    data = folder_as_seen(db, folder)
    shown, as_owner = printable(str(data)), "Run as root or as MySQL's user"
    if os.access(data, os.F_OK) and not os.access(data, os.R_OK | os.X_OK):
        yield Obstacle(f"This user may not read MySQL's data folder, {shown}", as_owner)
    if not is_folder_of(db, data):
        yield Obstacle(
            f"{shown} on this machine is not that server's data folder",
            f"{as_owner} on its machine, or share its datadir and set mysql_folder to it",
        )
    if os.geteuid() not in (0, (data / "auto.cnf").stat().st_uid):
        yield Obstacle(f"The files in {shown} belong to another user", as_owner)
    if not os.access(data, os.W_OK):
        yield Obstacle(f"{shown} cannot be written from here", "Share it for writing")


def _replica(db: Database) -> Iterator[Obstacle]:
    if db.rows("SHOW REPLICA STATUS"):
        yield Obstacle("This server is a replica", "Use a server that takes no part in replication")


def _tables(db: Database, folder: Path | None) -> Iterator[Obstacle]:
    database, names = db.target.database, tuple(LAYOUTS)
    new_map = "A new map, in another database, would allow it"
    sql = "SELECT default_encryption FROM information_schema.schemata WHERE schema_name = %s"
    if db.value(sql, database) == "YES":
        yield Obstacle("The database is encrypted", new_map)
    sql = "SELECT table_name, engine FROM information_schema.tables"
    for name, engine in db.rows(
        f"{sql} WHERE table_schema = %s AND table_name IN %s", database, names
    ):
        if engine != "InnoDB":
            yield Obstacle(f"The table {name} uses {engine}", "A map in InnoDB would allow it")
        if _definition(db, name) != LAYOUTS[name].live_definition:
            yield Obstacle(
                f"The table {name} has other columns, indexes or options than F-PKI's",
                "Undo what was altered, which SHOW CREATE TABLE shows",
            )
    for (name,) in db.rows(
        "SELECT event_object_table FROM information_schema.triggers WHERE trigger_schema = %s "
        "AND event_object_table IN %s AND LEFT(trigger_name, 7) != 'ingest_' UNION "
        "SELECT referenced_table_name FROM information_schema.referential_constraints "
        "WHERE unique_constraint_schema = %s AND referenced_table_name IN %s",
        *(database, names) * 2,
    ):
        yield Obstacle(f"A trigger or foreign key depends on the table {name}", "Drop that")
    # A definition shows neither an earlier default row format, nor a column that came and went.
    for (name,) in db.rows(
        "SELECT SUBSTRING_INDEX(name, '#', 1) AS whole FROM information_schema.innodb_tables "
        "WHERE row_format != 'Dynamic' OR space_type != 'Single' OR instant_cols "
        "OR total_row_versions HAVING whole IN %s",
        [f"{database_folder(db, folder).name}/{name}" for name in names],
    ):
        table = name.rpartition("/")[2]
        yield Obstacle(
            f"The table {table} has another row format, or columns that were changed instantly",
            f"Run ALTER TABLE {table} FORCE",
        )


def _definition(db: Database, table: str) -> str:
    shown = db.rows(f"SHOW CREATE TABLE `{db.target.database}`.{table}")[0][1]
    return " ".join(re.sub(r"`|AUTO_INCREMENT=\d+", "", shown).split()[3:])
