"""Creating what is missing of the database, and emptying it."""

from contextlib import suppress

from pymysql import OperationalError
from sqlalchemy import Table
from sqlalchemy.dialects import mysql
from sqlalchemy.schema import CreateTable

from ctmap.errors import Refused
from db.connection import Database
from db.migration import migrate
from db.procedures import PROCEDURES
from db.schema import map_tables, own_tables


def database_exists(db: Database) -> bool:
    sql = "SELECT 1 FROM information_schema.schemata WHERE schema_name = %s"
    return bool(db.value(sql, db.target.database))


def table_engines(db: Database) -> dict[str, str]:
    sql = "SELECT table_name, engine FROM information_schema.tables WHERE table_schema = %s"
    return {name: str(engine).lower() for name, engine in db.rows(sql, db.target.database)}


def table_sizes(db: Database) -> dict[str, tuple[int, int]]:
    """MySQL's estimates of each table's rows and bytes."""
    rows = db.rows(
        "SELECT table_name, table_rows, data_length + index_length + data_free "
        "FROM information_schema.tables WHERE table_schema = %s",
        db.target.database,
    )
    return {name: (int(count or 0), int(size or 0)) for name, count, size in rows}


def estimated_rows(db: Database, table: str) -> int:
    sql = "SELECT table_rows FROM information_schema.tables"
    sql += " WHERE table_schema = %s AND table_name = %s"
    return int(db.value(sql, db.target.database, table) or 0)


def database_bytes(db: Database) -> int:
    """The size of InnoDB's files where this user may see it, since the estimates lag."""
    sql = "SELECT SUM(file_size) FROM information_schema.innodb_tablespaces WHERE name LIKE %s"
    files = 0
    with suppress(OperationalError):
        files = int(db.value(sql, db.target.database.replace("_", "\\_") + "/%") or 0)
    return max(files, sum(size for _, size in table_sizes(db).values()))


def check_schema(db: Database, engine: str | None) -> None:
    """Refuse tables that have our names and other columns, or another engine than was asked."""
    found: dict[str, list[str]] = {}
    for table, column in db.rows(
        "SELECT table_name, column_name FROM information_schema.columns "
        "WHERE table_schema = %s ORDER BY ordinal_position",
        db.target.database,
    ):
        found.setdefault(table, []).append(column)
    for table in map_tables("innodb"):
        expected = table.columns.keys()
        if found.get(table.name, expected) != expected:
            raise Refused(
                f"The table {table.name} in {db.target} has the columns "
                f"{', '.join(found[table.name])}; an F-PKI map has {', '.join(expected)}. "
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
    if not database_exists(db):
        db.write(f"CREATE DATABASE `{db.target.database}` CHARACTER SET binary")
    db.write(f"USE `{db.target.database}`")
    present = table_engines(db)
    engine = present.get("certs") or engine or "innodb"
    for table in (*map_tables(engine), *own_tables()):
        if table.name not in present:
            db.write(_definition(table))
    sql = "SELECT routine_name FROM information_schema.routines WHERE routine_schema = %s"
    routines = {name for (name,) in db.rows(sql, db.target.database)}
    for name, definition in PROCEDURES.items():
        if name not in routines and engine == "innodb":
            db.write(definition)
    migrate(db)


def drop_map(db: Database) -> None:
    """Drop the map and the ledger. Other tables in the database stay."""
    if database_exists(db):
        db.write(f"USE `{db.target.database}`")
        # The ledger goes first: it must never list a bundle that the map lacks.
        names = [table.name for table in (*own_tables(), *map_tables("innodb"))]
        db.write(f"DROP TABLE IF EXISTS {', '.join(names)}")
        for name in PROCEDURES:
            db.write(f"DROP PROCEDURE IF EXISTS {name}")


def _definition(table: Table) -> str:
    """One statement, indexes included, so that no crash leaves a table without them."""
    text = str(CreateTable(table).compile(dialect=mysql.dialect()))
    keys = "".join(f"KEY {key.name} ({key.columns.keys()[0]}), " for key in table.indexes)
    return text.replace("PRIMARY KEY", f"{keys}PRIMARY KEY", 1)
