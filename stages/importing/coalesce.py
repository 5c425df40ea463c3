"""Coalesce: all stored payloads, extended by the wave's links, fill a table aside."""

from collections.abc import Iterator, Sequence

import numpy as np

from ctmap.coalesce import Payloads
from ctmap.columns import as_list
from ctmap.ids import ID, Ids, Records, first_of_each, id_array, pick
from ctmap.parse import LINK
from ctmap.sorted_runs import RunWriter, ScratchLost, Slice, SortedRun, count_records, delete_runs
from db import aside, importing
from db.certs import lineages
from db.connection import Database
from db.domains import payload_columns
from db.keys import shards_with_rows
from db.pieces import has_pieces
from db.setup import analyze_tables
from stages.coalesce import Leaves, count_waiting, extended, recompute_waiting
from stages.importing.load import import_links
from stages.importing.partitions import Folders, building, partition_jobs
from stages.job import advance
from stages.leaves import leaf_records
from stages.load import Corrections, Loaded
from stages.parts import Part
from stages.stage import Stage

_PIECE = "payloads"
_READ = ("domain_id", "cert_ids", "policy_ids")


def coalesce(stage: Stage, loaded: Loaded, folders: Folders) -> Leaves:
    db, links = stage.db, loaded.links
    _begin_table(db)
    stage.meter.expect(count_records(links), "links")
    jobs = partition_jobs(
        _import_payloads,
        links,
        loaded.corrections,
        folders,
        piece=f"{_PIECE} {stage.meter.record.wave}",
        shards=shards_with_rows(db, "domain_payloads"),
        frees=not loaded.links_wait,
    )
    with building(stage, folders):
        leaves = [run for runs in stage.spread_mixed(jobs) for run in runs]
    analyze_tables(db, aside.NEXT_PAYLOADS)
    if waiting := count_waiting(stage):
        if loaded.links_wait:  # a dirty domain is computed from the stored links
            import_links(stage, links, folders, frees=True)
        stage.meter.expect_more(waiting)
        recompute_waiting(stage)
    stage.meter.record.rows = waiting + count_records(leaves)
    if loaded.links_wait and not waiting:
        return Leaves(leaves, links, aside.NEXT_PAYLOADS)
    db.make_durable()
    delete_runs(links)
    return Leaves(leaves, table=aside.NEXT_PAYLOADS)


def _begin_table(db: Database) -> None:
    if not has_pieces(db, _PIECE):
        aside.discard(db)
        aside.create_next_payloads(db)
    elif aside.NEXT_PAYLOADS not in aside.present(db):
        raise ScratchLost(f"The table {aside.NEXT_PAYLOADS} of the open wave is gone.")
    else:  # a partition that is built again loses its dirty domains' new payloads
        aside.forget_coalescing(db)


def _import_payloads(
    db: Database, part: Part, runs: Sequence[SortedRun], corrected: Corrections, folders: Folders
) -> list[SortedRun]:
    known, leaves = lineages(db), RunWriter(folders.scratch / f"leaves{part}")
    corrections = corrected.read()
    with folders.staging(db, "domain_payloads", part.shard) as table:
        for piece in part.merge(runs, LINK, with_blobs=False, split_prefixes=True):
            for old, links in _with_stored(db, piece):
                columns, values = payload_columns(extended(db, old, links, known, corrections))
                table.add(columns, nullable=list(columns)[1:])
                leaves.add(leaf_records(old.domains, values))
                advance(len(links))
        staged = table.finish()
    folders.exchange(db, staged, into=aside.NEXT_PAYLOADS)
    return leaves.finish()


def _with_stored(db: Database, piece: Slice) -> Iterator[tuple[Payloads, Records]]:
    """All domains in the slice's range, stored or new, a few at a time and with their links."""
    links = piece.records
    for rows in importing.stored_rows(db, "domain_payloads", piece.low, piece.high, _READ):
        domains, certs, policies = (as_list(rows[name]) for name in _READ)
        stored = Payloads(id_array(domains), certs, policies)
        (end,) = np.searchsorted(links["key"], stored.domains[-1:], "right")
        yield _widened(stored, links["key"][:end]), links[:end]
        links = links[end:]
    if len(links):
        yield _widened(Payloads(np.empty(0, ID), [], []), links["key"]), links


def _widened(stored: Payloads, more: Ids) -> Payloads:
    """With an empty payload for each of these domains that it lacks."""
    both = np.concatenate([stored.domains, more[first_of_each(more)]])
    order = np.argsort(both, kind="stable")
    order = order[first_of_each(both[order])]
    places = np.minimum(order, len(stored.domains))
    certs, policies = (pick([*ids, b""], places) for ids in (stored.cert_ids, stored.policy_ids))
    return Payloads(both[order], certs, policies)
