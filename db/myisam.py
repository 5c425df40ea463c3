"""What only MyISAM needs: switching keys off for a load, and repair after a crash of MySQL."""

from common.errors import IngestError
from common.text import printable
from db.connection import Database
from db.setup import table_engines

KEYED_TABLES = ("domain_certs", "domains")
_SORT_BUFFER = 256 << 20


def myisam_tables(db: Database) -> list[str]:
    known = ("certs", "policies", "domain_policies", "domain_payloads", "dirty", "tree")
    engines = table_engines(db)
    return [table for table in (*KEYED_TABLES, *known) if engines.get(table) == "myisam"]


def server_start(db: Database) -> float:
    return float(db.value("SELECT UNIX_TIMESTAMP()")) - float(db.status("Uptime") or 0)


def disable_keys(db: Database, table: str) -> None:
    db.write(f"ALTER TABLE {table} DISABLE KEYS")


def tables_without_keys(db: Database) -> list[str]:
    return [
        table
        for table in KEYED_TABLES
        if db.rows(f"SHOW INDEX FROM {table} WHERE Comment = 'disabled'")
    ]


def enable_keys(db: Database, table: str) -> None:
    _allow_large_sorts(db)
    db.write(f"ALTER TABLE {table} ENABLE KEYS")


def any_crashed(db: Database) -> bool:
    checks = (db.rows(f"CHECK TABLE {table} FAST") for table in myisam_tables(db))
    return any(kind != "status" for rows in checks for _, _, kind, _ in rows)


def repair_table(db: Database, table: str) -> None:
    _allow_large_sorts(db)
    outcome = db.rows(f"REPAIR TABLE {table}")[-1][-1]
    if outcome != "OK":
        raise IngestError(
            f"MySQL could not repair the table {table}: {printable(outcome)}. "
            "Try myisamchk, or start over with `ingest db reset`."
        )


def _allow_large_sorts(db: Database) -> None:
    """The default of 8 MB cannot sort the keys of a large table."""
    if db.variable("myisam_sort_buffer_size") < _SORT_BUFFER:
        db.write(f"SET SESSION myisam_sort_buffer_size = {_SORT_BUFFER}")
