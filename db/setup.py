"""Creating what is missing of the database, and emptying it."""

from collections.abc import Sequence
from contextlib import suppress

from pymysql import OperationalError
from sqlalchemy import Table
from sqlalchemy.dialects import mysql
from sqlalchemy.schema import CreateTable

from common.errors import Refused
from db import aside
from db.catalog import about_files, stored_columns, stored_procedures
from db.connection import Database, Row
from db.importing import drop_strays
from db.migration import migrate
from db.procedures import PROCEDURES
from db.schema import map_tables, own_tables


def database_exists(db: Database) -> bool:
    sql = "SELECT 1 FROM information_schema.schemata WHERE schema_name = %s"
    return bool(db.rows(sql, db.target.database))


def use_database(db: Database) -> None:
    db.write(f"USE `{db.target.database}`")


def _about_tables(db: Database, columns: str, name: str | None = None) -> Sequence[Row]:
    sql = f"SELECT {columns} FROM information_schema.tables WHERE table_schema = %s"
    if name:
        return db.rows(f"{sql} AND table_name = %s", db.target.database, name)
    return db.rows(sql, db.target.database)


def table_engines(db: Database) -> dict[str, str]:
    return {name: str(engine).lower() for name, engine in _about_tables(db, "table_name, engine")}


def table_sizes(db: Database) -> dict[str, tuple[int, int]]:
    """MySQL's estimates of each table's rows and bytes."""
    rows = _about_tables(db, "table_name, table_rows, data_length + index_length + data_free")
    return {name: (int(count or 0), int(size or 0)) for name, count, size in rows}


def estimated_rows(db: Database, table: str) -> int:
    return sum(int(count or 0) for (count,) in _about_tables(db, "table_rows", table))


def lacks_partitions(db: Database) -> bool:
    """Whether the map is InnoDB, and yet not partitioned."""
    certs = _about_tables(db, "engine, create_options", "certs")
    return any(engine == "InnoDB" and "partitioned" not in options for engine, options in certs)


def database_bytes(db: Database) -> int:
    """The size of InnoDB's files where this user may see it, since the estimates lag."""
    files = 0
    with suppress(OperationalError):
        files = int(about_files(db, "SUM(file_size)")[0][0] or 0)
    return max(files, sum(size for _, size in table_sizes(db).values()))


def analyze_tables(db: Database, *names: str) -> None:
    """Renew the statistics by which MySQL plans its queries."""
    db.rows(f"ANALYZE TABLE {', '.join(names)}")
    db.commit()


def check_engine(db: Database, engine: str | None) -> None:
    """Refuse an engine in which this server creates no tables."""
    if engine and engine in str(db.variable("disabled_storage_engines")).lower():
        raise Refused(
            f"The server at {db.target.address} has {engine} in its disabled_storage_engines. "
            "Leave --engine out, or start MySQL without that setting."
        )


def check_schema(db: Database, engine: str | None) -> None:
    """Refuse tables that have our names and other columns, or another engine than was asked."""
    for table in map_tables("innodb"):
        found, expected = list(stored_columns(db, table.name)), table.columns.keys()
        if found and found != expected:
            raise Refused(
                f"The table {table.name} in {db.target} has the columns "
                f"{', '.join(found)}; an F-PKI map has {', '.join(expected)}. "
                "Name another database in --db."
            )
    stored = table_engines(db).get("certs")
    if engine and stored and stored != engine:
        raise Refused(
            f"The map in {db.target} uses {stored}, and --engine says {engine}. Leave --engine "
            f"out, name another database, or start over with `ingest db reset --engine {engine}`."
        )


def create_missing(db: Database, engine: str | None) -> None:
    """Each step stands alone, so a run that was killed here simply goes on."""
    present = table_engines(db)
    if "certs" not in present:
        check_engine(db, engine)
    if not database_exists(db):
        db.write(f"CREATE DATABASE `{db.target.database}` CHARACTER SET binary")
    use_database(db)
    engine = present.get("certs") or engine or "innodb"
    for table in (*map_tables(engine), *own_tables()):
        if table.name not in present:
            db.write(_definition(table))
    migrate(db)
    db.is_migrated = True
    stored = stored_procedures(db)
    for name, definition in PROCEDURES.items():
        if name not in stored and engine == "innodb":
            db.write(definition)


def drop_database(db: Database) -> None:
    db.write(f"DROP DATABASE IF EXISTS `{db.target.database}`")


def drop_map(db: Database) -> None:
    """Drop the map and the ledger. Other tables in the database stay."""
    if database_exists(db):
        use_database(db)
        drop_strays(db)
        # The ledger goes first: it must never list a bundle that the map lacks.
        names = [table.name for table in (*own_tables(), *map_tables("innodb"))]
        db.write(f"DROP TABLE IF EXISTS {', '.join([*names, *aside.TABLES])}")
        for name in PROCEDURES:
            db.write(f"DROP PROCEDURE IF EXISTS {name}")


def _definition(table: Table) -> str:
    """One statement, indexes included, so that no crash leaves a table without them."""
    text = str(CreateTable(table).compile(dialect=mysql.dialect()))
    keys = "".join(f"KEY {key.name} ({key.columns.keys()[0]}), " for key in table.indexes)
    return text.replace("PRIMARY KEY", f"{keys}PRIMARY KEY", 1)
