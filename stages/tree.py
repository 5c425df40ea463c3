"""Tree: store the new root's rows beside the old ones, which the stored root still needs."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ctmap.columns import id_column
from ctmap.ids import SHARDS, first_of_each
from ctmap.sorted_runs import SortedRun, count_records, delete_runs
from ctmap.tree.batch import TreeDamaged
from db.connection import Database
from db.domains import claim_coalesced
from db.journal import Journal, Phase
from db.loader import load
from db.tree import correct_row, last_row_id, list_obsolete, read_root
from stages.job import advance
from stages.leaves import stored_leaves
from stages.nodes import NODE, compute_tree, difference_from_stored
from stages.parts import Part
from stages.scratch_space import need_scratch, scratch_for_tree
from stages.stage import Stage

_ROWS_FOR_A_LEAF = 0.65  # in a new tree; only for the ETA


def claim_dirty(stage: Stage) -> None:
    stage.each_key_range(claim_coalesced, "dirty")


def update_tree(stage: Stage, journal: Journal, leaves: Sequence[SortedRun] = ()) -> bytes | None:
    """Take in these leaves and the dirty domains. Gives the root, which is not stored yet."""
    db = stage.db
    if not journal.state.damage:
        dirty = stored_leaves(stage, "dirty")
        try:
            root, nodes = new_tree(stage, read_root(db), [*leaves, *dirty])
        except TreeDamaged as damage:
            stage.note(f"The tree lacks its row {damage.args[0]}, so it is built again.")
            journal.mark_damaged("tree")
    if journal.state.damage:
        stage = replace(stage, pieces=None)  # a rebuild goes by the tables, not by the wave
        need_scratch(stage, "Building the tree again", scratch_for_tree(db))
        root, nodes = new_tree(stage, None, stored_leaves(stage, "domain_payloads"))
    stage.meter.expect(stage.meter.done + count_records(nodes), "nodes")
    begin_adding(journal)
    if journal.state.damage:
        stage.meter.record.rows = sum(stage.each_part(_store_rebuilt, nodes, shards=range(SHARDS)))
    else:
        stage.meter.record.rows = sum(stage.each_part(_store_changes, nodes, frees=True))
    db.make_durable()
    delete_runs(nodes)
    return root


def begin_adding(journal: Journal) -> None:
    if journal.state.phase != Phase.ADDING_TREE_ROWS:  # else an earlier try has added some rows
        journal.begin_adding_tree_rows(last_row_id(journal.db))
        journal.db.make_durable()  # MyISAM's rows must not outlast the record of them


def new_tree(
    stage: Stage, root: bytes | None, leaves: list[SortedRun]
) -> tuple[bytes | None, list[SortedRun]]:
    work = round(count_records(leaves) * (1 + _ROWS_FOR_A_LEAF))
    stage.meter.expect(stage.meter.done + work, "nodes")
    return compute_tree(stage, root, leaves) if leaves else (root, [])


def _store_changes(db: Database, part: Part, nodes: Sequence[SortedRun]) -> int:
    added = 0
    for piece in part.merge(nodes, NODE, split_prefixes=True):
        hashes, row_ids = piece.records["key"], piece.records["row_id"]
        first, is_new = first_of_each(hashes), row_ids == 0
        node = np.cumsum(first) - 1
        # A row that was taken apart and built again stays as it is.
        needed = np.bincount(node, is_new)[node] > 0
        stored = np.bincount(node, ~is_new)[node] > 0
        new = np.flatnonzero(first & ~stored)
        load(db, "tree", {"key32": id_column(hashes[new]), "value": piece.column(new)})
        list_obsolete(db, row_ids[first & ~needed].tolist())
        db.commit()
        added += len(new)
        advance(len(hashes))
    return added


def _store_rebuilt(db: Database, part: Part, nodes: Sequence[SortedRun]) -> int:
    added = 0
    for piece in part.merge(nodes, NODE, split_prefixes=True):
        found = difference_from_stored(db, piece)
        load(db, "tree", {"key32": list(found.missing), "value": list(found.missing.values())})
        for node, value in found.wrong.items():
            correct_row(db, node, value)
        list_obsolete(db, list(found.stray.values()))
        db.commit()
        added += len(found.missing)
        advance(len(piece.records))
    return added
