"""Commit: the one point at which a change counts, and the clearing up on either side of it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from db import ledger, myisam, tree
from db.connection import Database
from db.journal import Journal, Phase
from db.keys import count_rows, empty, has_rows
from db.pieces import forget_pieces
from stages.job import advance
from stages.parse import ParsedWave
from stages.stage import Stage


def commit(journal: Journal, root: bytes | None, parsed: ParsedWave | None) -> None:
    """The root and the ledger change in one transaction."""
    db, state = journal.db, journal.state
    if state.phase == Phase.COMMITTED:  # an earlier try got through
        return
    tree.write_root(db, root)
    journal.move(
        Phase.COMMITTED,
        root=root.hex() if root else None,
        last_tree_id=tree.last_row_id(db),
        damage=None if state.damage == "tree" else state.damage,
        **_record(db, parsed),
    )


def commit_without_tree(journal: Journal, parsed: ParsedWave) -> None:
    """For a run that stops early: `dirty` holds what is left to do."""
    if journal.state.phase != Phase.IDLE:
        journal.move(Phase.IDLE, **_record(journal.db, parsed))


def _record(db: Database, parsed: ParsedWave | None) -> dict[str, Any]:
    """Write the ledger. Gives the facts for the journal."""
    if parsed:
        forget_pieces(db)
    for log, results in parsed.by_log() if parsed else ():
        if parsed and (read := {b: each for b, each in results.items() if not each.unreadable}):
            stored, wave = replace(log, bundles=tuple(read)), parsed.wave
            ledger.record_log(db, stored, wave.number, wave.as_of, list(read.values()))
    return {"myisam_certs": count_rows(db, "certs")} if myisam.myisam_tables(db) else {}


def tidy(stage: Stage, journal: Journal, keep_dirty: bool) -> None:
    """Delete what only the old root needed."""
    if journal.state.phase == Phase.IDLE:
        return
    stage.db.make_durable()  # a run that was killed may have left its commit in memory
    lists = tree.obsolete_lists(stage.db)
    stage.meter.expect(sum(lists.values()))
    numbers, jobs = list(lists), min(len(lists), stage.workers.for_database)
    stage.spread_connected(_delete_listed, ((numbers[job::jobs],) for job in range(jobs)))
    stage.meter.record.rows = sum(lists.values())
    if not keep_dirty:
        empty(stage.db, "dirty")
    journal.move(Phase.IDLE, dirty_is_ours=has_rows(stage.db, "dirty"))


def take_back_tree_rows(stage: Stage, journal: Journal) -> None:
    """Delete the rows of a root that was never stored."""
    if journal.state.phase == Phase.ADDING_TREE_ROWS:
        forget_pieces(stage.db)  # some of them stand for these rows
        empty(stage.db, "ingest_obsolete")
        stage.spread_connected(tree.delete_rows_after, [(journal.state.last_tree_id,)])
        journal.move(Phase.CHANGING_TABLES)


def _delete_listed(db: Database, numbers: Sequence[int]) -> None:
    for number in numbers:
        deleted = tree.delete_obsolete(db, number)
        db.commit()
        advance(deleted)
