"""Tree: built from all leaves into a table aside, which is cheaper than reading the stored one."""

from collections.abc import Sequence

import numpy as np

from ctmap.columns import id_column
from ctmap.ids import SHARDS
from ctmap.sorted_runs import ScratchLost, SortedRun, count_records, delete_runs
from db import aside, importing
from db.connection import Database
from db.importing import Built, Section, Shared, Staged
from db.journal import Journal
from db.setup import analyze_tables
from stages.coalesce import Leaves
from stages.importing.load import LINK_TABLES, spread_links
from stages.importing.partitions import Folders, building
from stages.job import advance
from stages.leaves import stored_leaves
from stages.nodes import NODE
from stages.parts import Part, cut_into_parts, parts_in_a_shard
from stages.stage import Job, Stage
from stages.tree import begin_adding, new_tree

SMALLEST_SECTION = 32 << 20  # each leaves up to two extents unused


def update_tree(stage: Stage, journal: Journal, leaves: Leaves, folders: Folders) -> bytes | None:
    """Gives the root, which is not stored yet."""
    db, links = stage.db, leaves.waiting_links
    if aside.NEXT_PAYLOADS not in (built := aside.present(db)):
        raise ScratchLost(f"The table {aside.NEXT_PAYLOADS} of the open wave is gone.")
    root, nodes = new_tree(stage, None, [*leaves.runs, *stored_leaves(stage, "dirty")])
    stage.holds([*nodes, *links])
    stage.meter.record.rows = count_records(nodes)
    stage.meter.expect(stage.meter.done + count_records(nodes), "nodes")
    with building(stage, folders, *(LINK_TABLES if links else ())):
        importing_tree = []
        if aside.NEXT_TREE not in built:
            staged = _write_file(stage, nodes, folders)
            importing_tree = [Job.of(_import_file, staged, nodes)]
        # MySQL imports a file with one thread, so the other workers store the links meanwhile.
        spread_links(stage, links, folders, frees=True, beside=importing_tree)
    analyze_tables(db, aside.NEXT_TREE)
    begin_adding(journal)
    delete_runs([*nodes, *links])
    return root


def _write_file(stage: Stage, nodes: Sequence[SortedRun], folders: Folders) -> Staged:
    """Each worker writes the pages of a range of hashes."""
    size, workers = sum(run.size for run in nodes), stage.workers.for_database
    parts = sorted(cut_into_parts(range(SHARDS), parts_in_a_shard(size, workers)))
    step = -(-len(parts) // min(workers, 1 + size // SMALLEST_SECTION))
    shared = importing.begin_shared(stage.db, "tree", folders.mysql)
    # No section has more rows than the whole, so their ids cannot meet.
    jobs = (
        (parts[at : at + step], nodes, shared, 1 + at // step * count_records(nodes), folders)
        for at in range(0, len(parts), step)
    )
    return importing.stitch(shared, stage.spread_connected(_write_section, jobs))


def _write_section(
    db: Database,
    parts: Sequence[Part],
    nodes: Sequence[SortedRun],
    shared: Shared,
    first_id: int,
    folders: Folders,
) -> Built:
    with Section(db, shared, first_id, folders.scratch) as section:
        for part in parts:
            for piece in part.merge(nodes, NODE, split_prefixes=True):
                values = piece.column(np.arange(len(piece.records)))
                section.add({"key32": id_column(piece.records["key"]), "value": values})
                advance(len(values))
        return section.finish()


def _import_file(db: Database, staged: Staged, nodes: Sequence[SortedRun]) -> None:
    importing.set_aside(db, staged, aside.NEXT_TREE)
    delete_runs(nodes)
    db.bytes_loaded += staged.size
