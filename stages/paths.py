"""Reading the stored batches on many keys' paths, in the order in which MySQL holds them.

`tree` is ordered by hash, so following the paths a subtree at a time reads a page for each batch.
Here all keys go down together, a level at a time, and each level reads a page once at most.
This only saves time: a batch that is not read here is read when it is needed.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ctmap.ids import ID, NO_ID, Records, first_of_each, id_list
from ctmap.sorted_runs import (
    RunWriter,
    Slice,
    SortedRun,
    count_records,
    delete_runs,
    make_records,
    record_type,
)
from ctmap.tree.batch import LEVELS
from ctmap.tree.expand import step_down
from ctmap.tree.update import SPLIT_DEPTH
from db.connection import Database
from db.tree import Batches
from stages.job import advance
from stages.leaves import LEAF
from stages.parts import Part
from stages.stage import Stage

FEWEST_KEYS = 100_000  # fewer seldom share a page
_RUN_BYTES = 96 << 20

# Keyed by the hash of the batch that a domain has reached.
_STEP = record_type(("domain", ID))


def read_paths(stage: Stage, root: bytes, leaves: Sequence[SortedRun]) -> list[SortedRun]:
    """Gives runs to merge with the leaves, which `split_off_batches` tells apart again."""
    if count_records(leaves) < FEWEST_KEYS:
        return []
    scratch, stored = stage.scratch, list[SortedRun]()
    found = stage.each_part(_pass_top, leaves, root, scratch)
    steps = [run for runs in found for run in runs]
    for depth in range(SPLIT_DEPTH, 256, LEVELS):
        if count_records(steps) < FEWEST_KEYS:
            break
        stage.meter.expect_more(count_records(steps))
        results = stage.each_part(_read_level, steps, depth, scratch, turn=depth)
        delete_runs(steps)
        stored += [run for runs, _ in results for run in runs]
        steps = [run for _, runs in results for run in runs]
    delete_runs(steps)
    return stored


def split_off_batches(piece: Slice, batches: Batches) -> Records:
    """Hand the slice's stored batches to `batches`. Gives its leaves."""
    is_batch = piece.records["blob_size"] > 0
    at = np.flatnonzero(is_batch)
    batches.unpack(id_list(piece.records["value"][at]), piece.blobs(at))
    return piece.records.compress(~is_batch)


def _pass_top(
    db: Database, part: Part, leaves: Sequence[SortedRun], root: bytes, scratch: Path
) -> list[SortedRun]:
    steps, batches = RunWriter(scratch / f"steps{SPLIT_DEPTH}-{part}"), Batches(db)
    for piece in part.merge(leaves, LEAF, with_blobs=False):
        going = make_records(
            _STEP, key=np.full(len(piece.records), root, ID), domain=piece.records["key"]
        )
        for depth in range(0, SPLIT_DEPTH, LEVELS):
            going = _stepped(going, depth, batches)
        steps.add(going)
        advance(0)
    return steps.finish()


def _read_level(
    db: Database, part: Part, steps: Sequence[SortedRun], depth: int, scratch: Path
) -> tuple[list[SortedRun], list[SortedRun]]:
    stored = RunWriter(scratch / f"stored{depth}-{part}", _RUN_BYTES)
    further = RunWriter(scratch / f"steps{depth + LEVELS}-{part}")
    for piece in part.merge(steps, _STEP, with_blobs=False):
        batches, firsts = Batches(db), piece.records.compress(first_of_each(piece.records["key"]))
        further.add(_stepped(piece.records, depth, batches))
        # Under one of its domains, a batch lands in the same slice as all of them.
        records = make_records(LEAF, key=firsts["domain"], value=firsts["key"])
        stored.add(records, batches.packed(id_list(firsts["key"])))
        advance(len(piece.records))
    return stored.finish(), further.finish()


def _stepped(steps: Records, depth: int, batches: Batches) -> Records:
    below = step_down(steps["key"], steps["domain"], depth, batches)
    going = below != NO_ID
    return make_records(_STEP, key=below[going], domain=steps["domain"][going])
