"""What only a MyISAM map needs: its keys rebuilt, and its tables repaired after a crash."""

from collections.abc import Callable, Iterable

from common.text import count_text
from db import ledger, myisam
from db.connection import Database
from db.intents import Prune
from db.journal import Journal
from db.keys import count_rows, has_rows
from stages import pieces
from stages.stage import Stage

_SIGNS_OF_LOSS = {"damaged_certificate", "missing_parent", "dangling_link"}


def rebuild_keys(stage: Stage) -> None:
    if myisam.myisam_tables(stage.db):
        tables = myisam.tables_without_keys(stage.db)
        stage.spread_connected(myisam.enable_keys, ((table,) for table in tables))


def restarted_while_writing(journal: Journal) -> bool:
    began = journal.state.myisam_server_start
    return began is not None and abs(myisam.server_start(journal.db) - began) > 1.5


def notice_crash(journal: Journal) -> None:
    db = journal.db
    # A server can repair its tables by itself, which leaves only their rows to go by.
    if myisam.any_crashed(db) or (restarted_while_writing(journal) and _lost_certs(journal)):
        journal.mark_damaged("tables")  # at once, since a check clears a table's mark
    # MyISAM has no log that keeps a job's rows together with its piece.
    may_have_lost_rows = journal.state.damage == "tables" or restarted_while_writing(journal)
    pieces.forget_if_in_doubt(journal, tables_changed=may_have_lost_rows)
    journal.set_myisam_server_start(myisam.server_start(db))


def repair_tables(stage: Stage, journal: Journal) -> None:
    tables = myisam.myisam_tables(stage.db)
    stage.spread_connected(myisam.repair_table, ((table,) for table in tables))
    if _lost_certs(journal):
        _read_all_again(stage.db, stage.note)


def end_repair(journal: Journal, problems: Iterable[str], note: Callable[[str], None]) -> None:
    """`problems` are the kinds of problem that the repair found."""
    if _SIGNS_OF_LOSS.intersection(problems):
        _read_all_again(journal.db, note)
    else:
        note(
            "MySQL crashed while it wrote MyISAM tables. They are repaired and verified: only "
            "the bundles that `ingest status` does not count must be read again."
        )
    journal.mark_repaired()


def _lost_certs(journal: Journal) -> bool:
    pruning = isinstance(journal.state.intent, Prune) or journal.state.cut
    is_deleting = pruning or (not journal.state.intent and has_rows(journal.db, "ingest_leaving"))
    return not is_deleting and count_rows(journal.db, "certs") < journal.state.myisam_certs


def _read_all_again(db: Database, note: Callable[[str], None]) -> None:
    note(
        "MySQL crashed, and its MyISAM tables lost certificates. All "
        f"{count_text(ledger.distrust_all(db), 'bundle')} in the ledger must be read again: "
        "`ingest run` does so for the logs that it is given."
    )
