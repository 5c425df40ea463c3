"""What a database holds, by MySQL's own views. Runs ask so often that the SQL is plain text."""

from collections.abc import Sequence

from db.connection import Database, Row


def stored_columns(db: Database, name: str) -> dict[str, int | None]:
    """A table's columns in order, each with its greatest length. Empty if it does not exist."""
    sql = (
        "SELECT column_name, character_maximum_length FROM information_schema.columns "
        "WHERE table_schema = %s AND table_name = %s ORDER BY ordinal_position"
    )
    return dict(db.rows(sql, db.target.database, name))


def about_files(db: Database, columns: str) -> Sequence[Row]:
    """Of the database's InnoDB files. It takes the PROCESS privilege."""
    sql = f"SELECT {columns} FROM information_schema.innodb_tablespaces WHERE LOCATE(%s, name) = 1"
    return db.rows(sql, f"{db.target.database}/")


def stored_procedures(db: Database) -> dict[str, str | None]:
    """Each one's body, or None where this user may not read it."""
    sql = "SELECT routine_name, routine_definition FROM information_schema.routines"
    return dict(db.rows(f"{sql} WHERE routine_schema = %s", db.target.database))
