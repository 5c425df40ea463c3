"""Tree: built from all leaves into a table aside, which is cheaper than reading the stored one."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ctmap.coalesce import Payloads
from ctmap.columns import as_list, id_column
from ctmap.ids import SHARDS, id_array
from ctmap.sorted_runs import (
    RunWriter,
    ScratchLost,
    SortedRun,
    count_records,
    delete_runs,
    free_range,
)
from db import aside, importing
from db.connection import Database
from db.domains import truncate_dirty_if_coalesced
from db.importing import Built, Section, Shared, Staged
from db.journal import Journal
from db.keys import shard_range, shards_with_rows
from db.setup import analyze_tables, estimated_rows
from stages import tree
from stages.coalesce import Leaves
from stages.importing.load import LINK_TABLES, spread_links
from stages.importing.partitions import Folders, building
from stages.job import advance
from stages.leaves import leaf_records, stored_leaves
from stages.nodes import NODE
from stages.parts import Part, cut_into_parts, parts_in_a_shard
from stages.stage import Job, Stage

SMALLEST_SECTION = 32 << 20  # each leaves up to two extents unused


def update_tree(stage: Stage, journal: Journal, leaves: Leaves, folders: Folders) -> bytes | None:
    """Gives the root, which is not stored yet."""
    db, links = stage.db, leaves.waiting_links
    if leaves.table not in {"domain_payloads", *(built := aside.present(db))}:
        raise ScratchLost(f"The table {leaves.table} of the open wave is gone.")
    read = stored_leaves(stage, "dirty") if leaves.runs else _all_leaves(stage, leaves.table)
    root, nodes = tree.new_tree(stage, None, [*leaves.runs, *read])
    if not stage.pieces:  # another try would read them again
        delete_runs(read)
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
    tree.begin_adding(journal)
    delete_runs([*nodes, *links])
    return root


def claim_dirty(stage: Stage, journal: Journal) -> None:
    """With no payload aside, one note in the journal can stand for all the marks in `dirty`."""
    if not aside.holds_payloads(stage.db):
        journal.mark_damaged(journal.state.damage or "tree")
        stage.db.make_durable()
        truncate_dirty_if_coalesced(stage.db)
    tree.claim_dirty(stage)


def _all_leaves(stage: Stage, table: str) -> list[SortedRun]:
    stage.meter.expect(estimated_rows(stage.db, table), "domains")
    shards = shards_with_rows(stage.db, table)
    found = stage.each_shard(_read_leaves, table, stage.scratch, shards=shards)
    return [run for runs in found for run in runs]


def _read_leaves(db: Database, shard: int, table: str, scratch: Path) -> list[SortedRun]:
    leaves, names = RunWriter(scratch / f"stored{shard}"), ("cert_ids", "policy_ids")
    for rows in importing.stored_rows(db, "domain_payloads", *shard_range(shard), names, "", table):
        domains = id_array(as_list(rows["domain_id"]))
        payloads = Payloads(domains, rows["cert_ids"], rows["policy_ids"])
        leaves.add(leaf_records(domains, payloads.hashes()[2]))
        advance(len(domains))
    return leaves.finish()


def _write_file(stage: Stage, nodes: Sequence[SortedRun], folders: Folders) -> Staged:
    """Each worker writes the pages of a range of hashes."""
    size, workers = sum(run.size for run in nodes), stage.workers.for_database
    parts = sorted(cut_into_parts(range(SHARDS), parts_in_a_shard(size, workers)))
    step = -(-len(parts) // min(workers, 1 + size // SMALLEST_SECTION))
    shared = importing.begin_shared(stage.db, "tree", folders.mysql)
    # Pieces outlast a stop, and need their runs until the import. Other runs are made again anyway.
    rest = nodes, shared, folders, not stage.pieces
    # No section has more rows than the whole, so their ids cannot meet.
    jobs = (
        (parts[at : at + step], 1 + at // step * count_records(nodes), *rest)
        for at in range(0, len(parts), step)
    )
    return importing.stitch(shared, stage.spread_connected(_write_section, jobs))


def _write_section(
    db: Database,
    parts: Sequence[Part],
    first_id: int,
    nodes: Sequence[SortedRun],
    shared: Shared,
    folders: Folders,
    frees: bool,
) -> Built:
    with Section(db, shared, first_id, folders.scratch) as section:
        for part in parts:
            for piece in part.merge(nodes, NODE, split_prefixes=True):
                values = piece.column(np.arange(len(piece.records)))
                section.add({"key32": id_column(piece.records["key"]), "value": values})
                advance(len(values))
            if frees:
                free_range(nodes, *part.keys)
        return section.finish()


def _import_file(db: Database, staged: Staged, nodes: Sequence[SortedRun]) -> None:
    importing.set_aside(db, staged, aside.NEXT_TREE)
    delete_runs(nodes)
    db.bytes_loaded += staged.size
