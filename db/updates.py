"""The map server's own updates: whether our procedures guard the map, and what is under way."""

from contextlib import suppress

from pymysql import OperationalError

from db.connection import Database
from db.keys import has_rows
from db.procedures import DIRTY_FILE, PROCEDURES, PRUNING_LOCK, SIGNATURE


def is_guarded(db: Database) -> bool:
    """Whether both procedures are ours, which refuse an update while we work."""
    return ours_among_procedures(db) == PROCEDURES.keys()


def ours_among_procedures(db: Database) -> set[str]:
    """Goes by their comment: only some users may read a procedure's body."""
    sql = "SELECT routine_name FROM information_schema.routines WHERE routine_schema = %s"
    rows = db.rows(f"{sql} AND routine_comment = %s", db.target.database, SIGNATURE)
    return {name for (name,) in rows}


def has_begun(db: Database) -> bool:
    """Whether an update has begun since we last took over the map."""
    return has_rows(db, "ingest_updates")


def under_way(db: Database) -> bool:
    """Whether that update runs, or was cut short. Its last step is TRUNCATE of `dirty`."""
    for has_coalesced, dirty_file in db.rows("SELECT coalesced, dirty_file FROM ingest_updates"):
        if has_rows(db, "dirty"):
            return True
        # An update that finds nothing to do calls no procedure after the first.
        return not has_coalesced and (dirty_file is None or _dirty_file(db) in (None, dirty_file))
    return False


def forget(db: Database) -> None:
    """The caller commits."""
    db.write("DELETE FROM ingest_updates")


def _dirty_file(db: Database) -> int | None:
    with suppress(OperationalError):  # it takes the PROCESS privilege
        number: int | None = db.value(DIRTY_FILE)
        return number
    return None


def running_statements(db: Database) -> dict[int, str]:
    """What other connections do in this database. Without PROCESS, only this user's are seen."""
    others = db.rows(
        "SELECT id, command, IFNULL(LEFT(info, 200), '') FROM information_schema.processlist "
        "WHERE db = DATABASE() AND id <> CONNECTION_ID()"
    )
    running = {number: text for number, command, text in others if command != "Sleep"}
    pruning = db.value(f"SELECT IS_USED_LOCK({PRUNING_LOCK})")
    if pruning and (pruning in running or all(pruning != row[0] for row in others)):
        running[pruning] = "CALL prune_expired"
    return running
