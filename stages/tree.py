"""Tree: store the new root's rows beside the old ones, which the stored root still needs."""

from collections.abc import Sequence

import numpy as np

from ctmap.ids import first_of_each, id_list
from ctmap.runs import Run, count_records, delete_runs, merge, shards_in
from ctmap.tree.batch import TreeDamaged
from db.connection import Database
from db.loader import load
from db.tree import last_row_id, list_obsolete, read_root
from stages.job import advance
from stages.leaves import stored_leaves
from stages.nodes import NODE, compute_tree, difference_from_stored
from stages.stage import Stage, stage

_ROWS_FOR_A_LEAF = 0.65  # in a new tree; only for the ETA


@stage("tree")
def update_tree(stage: Stage, leaves: Sequence[Run] = ()) -> bytes | None:
    """Take in these leaves and the dirty domains. Gives the root, which is not stored yet."""
    context = stage.context
    db, state = context.db, context.state
    if not state.rebuild_tree:
        dirty = stored_leaves(stage, "dirty")
        try:
            root, nodes = _compute(stage, read_root(db), [*leaves, *dirty])
        except TreeDamaged as damage:
            context.note(f"The tree lacks its row {damage.args[0]}, so it is built again.")
            state.rebuild_tree = True
            context.save()
    if state.rebuild_tree:
        root, nodes = _compute(stage, None, stored_leaves(stage, "domain_payloads"))
    stage.expect(stage.done + count_records(nodes), "nodes")
    # From here a crash leaves rows of no root. They are the ones above this id.
    state.adding_tree_rows, state.last_tree_id = True, last_row_id(db)
    context.save()
    if state.rebuild_tree:
        stage.record.rows = sum(stage.each_shard(_store_rebuilt, nodes))
    else:
        stage.record.rows = sum(stage.each_shard(_store_changes, nodes, shards=shards_in(nodes)))
    delete_runs(nodes)
    return root


def _compute(stage: Stage, root: bytes | None, leaves: list[Run]) -> tuple[bytes | None, list[Run]]:
    stage.expect(round(count_records(leaves) * (1 + _ROWS_FOR_A_LEAF)), "nodes")
    return compute_tree(stage, root, leaves) if leaves else (root, [])


def _store_changes(db: Database, shard: int, nodes: Sequence[Run]) -> int:
    added = 0
    for piece in merge(nodes, NODE, shard):
        hashes, row_ids = piece.records["key"], piece.records["row_id"]
        first, is_new = first_of_each(hashes), row_ids == 0
        node = np.cumsum(first) - 1
        # A row that was taken apart and built again stays as it is.
        needed = np.bincount(node, is_new)[node] > 0
        stored = np.bincount(node, ~is_new)[node] > 0
        new = np.flatnonzero(first & ~stored)
        load(db, "tree", {"key32": id_list(hashes[new]), "value": piece.blobs(new)})
        list_obsolete(db, row_ids[first & ~needed].tolist())
        db.commit()
        added += len(new)
        advance(len(hashes))
    return added


def _store_rebuilt(db: Database, shard: int, nodes: Sequence[Run]) -> int:
    added = 0
    for piece in merge(nodes, NODE, shard):
        found = difference_from_stored(db, piece)
        load(db, "tree", {"key32": list(found.missing), "value": list(found.missing.values())})
        for node, value in found.wrong.items():
            db.write("UPDATE tree SET value = %s WHERE key32 = %s", value, node)
        list_obsolete(db, list(found.stray.values()))
        db.commit()
        added += len(found.missing)
        advance(len(piece.records))
    return added
