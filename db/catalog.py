"""MySQL's own views of what a database holds, with the columns that we read."""

from sqlalchemy import TableClause, column, select, table

from db.connection import Database


def _view(name: str, *columns: str) -> TableClause:
    return table(name, *map(column, columns), schema="information_schema")


SCHEMATA = _view("schemata", "schema_name")
TABLES = _view(
    "tables",
    *("table_schema", "table_name", "engine", "create_options", "table_rows"),
    *("data_length", "index_length", "data_free"),
)
PARTITIONS = _view(
    "partitions",
    *("table_schema", "table_name", "partition_name"),
    *("data_length", "index_length", "data_free"),
)
COLUMNS = _view(
    "columns",
    *("table_schema", "table_name", "column_name", "ordinal_position", "character_maximum_length"),
)
ROUTINES = _view("routines", "routine_schema", "routine_name", "routine_definition")
TABLESPACES = _view("innodb_tablespaces", "name", "file_size")


def stored_columns(db: Database, name: str) -> dict[str, int | None]:
    """A table's columns in order, each with its greatest length. Empty if it does not exist."""
    c = COLUMNS.c
    return dict(
        db.rows(
            select(c.column_name, c.character_maximum_length)
            .where(c.table_schema == db.target.database, c.table_name == name)
            .order_by(c.ordinal_position)
        )
    )


def stored_procedures(db: Database) -> dict[str, str | None]:
    """Each one's body, or None where this user may not read it."""
    c = ROUTINES.c
    bodies = select(c.routine_name, c.routine_definition)
    return dict(db.rows(bodies.where(c.routine_schema == db.target.database)))
