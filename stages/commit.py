"""Commit: the one point at which a change counts, and the clearing up on either side of it."""

from collections.abc import Sequence

from ctmap.parse import Parsed
from db import ledger, tree
from db.connection import Database
from db.keys import empty
from db.state import Wave
from stages.job import advance
from stages.stage import Context, Stage, stage


@stage("commit")
def commit(
    stage: Stage, root: bytes | None, wave: Wave | None = None, parsed: Sequence[Parsed] = ()
) -> None:
    """Store the root and the ledger together. Before that a crash repeats the work."""
    context = stage.context
    db, state = context.db, context.state
    tree.write_root(db, root)
    state.root, state.last_tree_id = root.hex() if root else None, tree.last_row_id(db)
    state.adding_tree_rows = state.rebuild_tree = state.repairing = False
    state.prune_cut, state.removing_tree_rows = None, True
    _commit_wave(context, wave, parsed)
    # From here a crash leaves old tree rows, which are listed, and dirty domains that are done.
    _remove_obsolete(stage)
    empty(db, "dirty")
    state.removing_tree_rows = state.dirty_is_ours = False
    context.save()


@stage("ledger")
def commit_without_tree(stage: Stage, wave: Wave, parsed: Sequence[Parsed]) -> None:
    """For a run that stops early: `dirty` holds what is left to do."""
    _commit_wave(stage.context, wave, parsed)


def _commit_wave(context: Context, wave: Wave | None, parsed: Sequence[Parsed]) -> None:
    if wave:
        ledger.record_wave(context.db, wave, parsed)
        context.state.wave = None
    if context.myisam:
        context.state.myisam_certs = context.db.value("SELECT COUNT(*) FROM certs")
    context.save()
    context.db.make_durable()  # before old rows or copies are deleted


@stage("tidy")
def tidy_tree(stage: Stage) -> None:
    """Leave only the stored root's rows, on whichever side of its commit an update ended."""
    db, state = stage.context.db, stage.context.state
    if state.adding_tree_rows:
        empty(db, "ingest_obsolete")
        stage.spread_connected(tree.delete_rows_after, [(state.last_tree_id,)])
    else:
        db.make_durable()
        _remove_obsolete(stage)
    state.adding_tree_rows = state.removing_tree_rows = False
    stage.context.save()


def _remove_obsolete(stage: Stage) -> None:
    lists = tree.obsolete_lists(stage.context.db)
    stage.expect(sum(lists.values()))
    numbers, jobs = list(lists), min(len(lists), stage.context.db_workers)
    stage.spread_connected(_delete_listed, ((numbers[job::jobs],) for job in range(jobs)))
    stage.record.rows = sum(lists.values())


def _delete_listed(db: Database, numbers: Sequence[int]) -> None:
    for number in numbers:
        deleted = tree.delete_obsolete(db, number)
        db.commit()
        advance(deleted)
