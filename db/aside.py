"""The tables that hold a change until the switch. Each exists only while its change is open.

A change in place keeps the payloads that it replaces or removes in `CHANGED_PAYLOADS`. An import
builds whole tables, which take the place of the live ones.
"""

from db.connection import Database

CHANGED_PAYLOADS = "ingest_changed_payloads"  # a row with no ids stands for a removal
NEXT_PAYLOADS, NEXT_TREE = "ingest_next_payloads", "ingest_next_tree"
TABLES = (CHANGED_PAYLOADS, NEXT_PAYLOADS, NEXT_TREE)


def present(db: Database) -> set[str]:
    sql = "SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE()"
    return {name for (name,) in db.rows(f"{sql} AND table_name IN %s", TABLES)}


def create_next_payloads(db: Database) -> None:
    db.write(f"CREATE TABLE {NEXT_PAYLOADS} LIKE domain_payloads")


def discard(db: Database) -> None:
    """Give up all that is aside. The dirty domains' payloads may be among it."""
    if found := present(db):
        db.write("UPDATE dirty SET coalesced = FALSE WHERE coalesced")
        db.commit()
        if CHANGED_PAYLOADS in found:
            db.write(f"TRUNCATE TABLE {CHANGED_PAYLOADS}")
        db.write(f"DROP TABLE IF EXISTS {NEXT_PAYLOADS}, {NEXT_TREE}")
