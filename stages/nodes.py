"""Computing a new tree into runs of its rows, sorted by hash. Nothing is written to MySQL."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ctmap.ids import first_of_each, id_list
from ctmap.sorted_runs import (
    RunWriter,
    Slice,
    SortedRun,
    delete_runs,
    make_records,
    record_type,
)
from ctmap.tree.update import Graft, Rows, update_subtrees, update_top
from db.connection import Database
from db.tree import Batches, rows_between
from stages.job import advance
from stages.leaves import LEAF
from stages.parts import Part
from stages.paths import read_paths, split_off_batches
from stages.stage import Stage

# Keyed by hash. A row of the new tree has its value as blob; a replaced one has its row's id.
NODE = record_type(("row_id", "<i8"))


def compute_tree(
    stage: Stage, root: bytes | None, leaves: Sequence[SortedRun]
) -> tuple[bytes | None, list[SortedRun]]:
    """Apply the leaves to the stored tree, where later runs win. Gives the root and the rows."""
    scratch = stage.scratch
    stored = read_paths(stage, root, leaves) if root else []
    both = [*leaves, *stored]
    results = stage.each_part(_subtrees, both, root, scratch, frees=True)
    nodes = [run for _, runs in results for run in runs]
    stage.holds([*both, *nodes])
    delete_runs(stored)
    batches, top = Batches(stage.db), RunWriter(scratch / "top")
    new_root, rows = update_top(root, [graft for grafts, _ in results for graft in grafts], batches)
    _add(top, rows, batches)
    return new_root, [*nodes, *top.finish()]


def _subtrees(
    db: Database, part: Part, runs: Sequence[SortedRun], root: bytes | None, scratch: Path
) -> tuple[list[Graft], list[SortedRun]]:
    grafts, nodes = [], RunWriter(scratch / f"nodes{part}", limit=96 << 20)
    # A key in a filled tree brings its path's rows into memory, so fewer go at once.
    for piece in part.merge(runs, LEAF, with_blobs=bool(root), most=20_000 if root else 60_000):
        if len(piece.records):
            batches = Batches(db)
            leaves = split_off_batches(piece, batches) if root else piece.records
            latest = leaves.compress(np.roll(first_of_each(leaves["key"]), -1))
            graft, rows = update_subtrees(root, latest["key"], latest["value"], batches)
            grafts.append(graft)
            _add(nodes, rows, batches)
            advance(len(leaves))
    return grafts, nodes.finish()


def _add(nodes: RunWriter, rows: Rows, batches: Batches) -> None:
    nodes.add(make_records(NODE, key=rows.hashes), rows.values)
    row_ids = [batches.row_ids[node] for node in id_list(rows.replaced)]
    nodes.add(make_records(NODE, key=rows.replaced, row_id=row_ids), [b""] * len(row_ids))


@dataclass
class Difference:
    """What turns the stored rows into those of the new tree."""

    missing: dict[bytes, bytes]
    wrong: dict[bytes, bytes]  # stored with another value
    stray: dict[bytes, int]  # with their rows' ids


def difference_from_stored(db: Database, piece: Slice) -> Difference:
    """For a tree that was computed from nothing."""
    values = piece.blobs(np.arange(len(piece.records)))
    found = Difference(dict(zip(id_list(piece.records["key"]), values, strict=True)), {}, {})
    for node, value, row_id in rows_between(db, piece.low, piece.high):
        right = found.missing.pop(node, None)
        if right is None:
            found.stray[node] = row_id
        elif right != value:
            found.wrong[node] = right
    return found
