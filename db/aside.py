"""The tables that hold a change until the switch. Each exists only while its change is open.

A change in place keeps the payloads that it replaces or removes in `CHANGED_PAYLOADS`. An import
builds whole tables, which take the place of the live ones.
"""

from collections.abc import Sequence

from pymysql import OperationalError

from db.connection import Database
from db.errors import DENIED, code_of
from db.keys import KeyRange, bounds, has_rows
from db.waiting import without_holding_up

CHANGED_PAYLOADS = "ingest_changed_payloads"  # a row with no ids stands for a removal
NEXT_PAYLOADS, NEXT_TREE = "ingest_next_payloads", "ingest_next_tree"
_LIVE = {NEXT_PAYLOADS: "domain_payloads", NEXT_TREE: "tree"}
_OLD = {NEXT_PAYLOADS: "ingest_old_payloads", NEXT_TREE: "ingest_old_tree"}
TABLES = (CHANGED_PAYLOADS, *_LIVE, *_OLD.values())

_COLUMNS = "domain_id, cert_ids, cert_ids_id, policy_ids, policy_ids_id"
_APPLIED_AT_ONCE = 20_000


def present(db: Database) -> set[str]:
    sql = "SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE()"
    return {name for (name,) in db.rows(f"{sql} AND table_name IN %s", TABLES)}


def make_room_for_changes(db: Database) -> None:
    db.write(
        f"CREATE TABLE IF NOT EXISTS {CHANGED_PAYLOADS} (domain_id VARBINARY(32) PRIMARY KEY, "
        "shard TINYINT UNSIGNED AS (ORD(domain_id) >> 3), cert_ids LONGBLOB, "
        "cert_ids_id VARBINARY(32), policy_ids LONGBLOB, policy_ids_id VARBINARY(32)) "
        "ENGINE = InnoDB CHARSET = binary"
    )


def create_next_payloads(db: Database) -> None:
    db.write(f"CREATE TABLE {NEXT_PAYLOADS} LIKE domain_payloads")


def discard(db: Database) -> None:
    """Give up the tables aside. Dirty domains must then be coalesced again."""
    if found := present(db):
        # On MyISAM, 1.1.0 could mark a domain whose payload was then rolled back.
        if holds_payloads(db) or _is_myisam(db):
            forget_coalescing(db)
        if CHANGED_PAYLOADS in found:
            db.write(f"TRUNCATE TABLE {CHANGED_PAYLOADS}")
        _drop(db, found - {CHANGED_PAYLOADS})


def _is_myisam(db: Database) -> bool:
    return any(row[1] == "MyISAM" for row in db.rows("SHOW TABLE STATUS LIKE 'dirty'"))


def forget_coalescing(db: Database) -> None:
    db.write("UPDATE dirty SET coalesced = FALSE WHERE coalesced")
    db.commit()


def drop_all(db: Database) -> None:
    _drop(db, present(db))


def _drop(db: Database, tables: set[str]) -> None:
    if tables:
        db.write(f"DROP TABLE IF EXISTS {', '.join(sorted(tables))}")


def replacement_tables(db: Database) -> list[str]:
    """The tables that an import has built, to take the place of live ones."""
    return sorted(present(db) & _LIVE.keys())


def has_changes(db: Database) -> bool:
    return CHANGED_PAYLOADS in present(db) and has_rows(db, CHANGED_PAYLOADS)


def holds_payloads(db: Database) -> bool:
    """Whether some payload is newer than the one in `domain_payloads`."""
    return NEXT_PAYLOADS in present(db) or has_changes(db)


def apply_changes(db: Database, keys: KeyRange) -> None:
    """Write a key range's changes into `domain_payloads`. It commits as it goes."""
    low, end = keys
    while low != end:
        rest = f"SELECT domain_id FROM {CHANGED_PAYLOADS} WHERE {bounds('domain_id', low, end)}"
        high = db.value(f"{rest} ORDER BY domain_id LIMIT {_APPLIED_AT_ONCE}, 1") or end
        is_removal = "new.cert_ids IS NULL AND new.policy_ids IS NULL"
        db.write(
            f"REPLACE INTO domain_payloads ({_COLUMNS}) SELECT {_COLUMNS} FROM {CHANGED_PAYLOADS} "
            f"AS new WHERE {bounds('new.domain_id', low, high)} AND NOT ({is_removal})"
        )
        db.write(
            f"DELETE old FROM {CHANGED_PAYLOADS} AS new STRAIGHT_JOIN domain_payloads AS old "
            "ON old.domain_id = new.domain_id AND old.shard = new.shard "
            f"WHERE {bounds('new.domain_id', low, high)} AND {is_removal}"
        )
        db.commit()
        low = high


def outwait_readers(db: Database, replacements: Sequence[str]) -> None:
    """Wait until no long reader has a table open that the switch will rename."""
    if live := [_LIVE[table] for table in replacements]:
        try:
            without_holding_up(db, f"LOCK TABLES {' WRITE, '.join(live)} WRITE", " or ".join(live))
        except OperationalError as error:
            if code_of(error) not in DENIED:  # without that privilege, the RENAME waits
                raise
        db.rows("UNLOCK TABLES")


def put_in_place(db: Database, replacements: Sequence[str]) -> None:
    if replacements:
        moves = (f"{_LIVE[new]} TO {_OLD[new]}, {new} TO {_LIVE[new]}" for new in replacements)
        live = " or ".join(_LIVE[new] for new in replacements)
        without_holding_up(db, f"RENAME TABLE {', '.join(moves)}", live)
