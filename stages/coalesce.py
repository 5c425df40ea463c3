"""Coalesce: each changed domain gets its certificates and all their ancestors."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ctmap.coalesce import Lineages, Links, Payloads, coalesced
from ctmap.ids import Ids, Records, among, first_of_each, heads, id_array, id_list
from ctmap.parse import LINK
from ctmap.sorted_runs import RunWriter, SortedRun, count_records, delete_runs
from db.certs import CERTS, POLICIES, lineages, stored_parents
from db.connection import Database
from db.domains import (
    count_uncoalesced,
    domain_pages,
    latest_payloads,
    mark_coalesced,
    recomputed_payloads,
    store_payloads,
)
from stages.job import advance
from stages.leaves import leaf_records
from stages.load import Corrections, Loaded
from stages.parts import Part
from stages.stage import Stage


@dataclass(frozen=True)
class Leaves:
    """The new tree values: of a wave's domains, or of all domains in a wave's import.

    Any others are read from the tables later.
    """

    runs: Sequence[SortedRun] = ()
    waiting_links: Sequence[SortedRun] = ()  # which an import stores beside the tree
    table: str = "domain_payloads"  # an import reads all payloads there


def coalesce(stage: Stage, loaded: Loaded | None = None) -> Leaves:
    """Extend the payloads by a wave's links, then recompute the dirty domains from the tables."""
    leaves, waiting = [], count_waiting(stage)
    stage.meter.expect(
        waiting + (count_records(loaded.links) if loaded else 0), "links" if loaded else "domains"
    )
    if loaded:
        found = stage.each_part(
            _extend, loaded.links, loaded.corrections, stage.scratch, frees=True
        )
        leaves = [run for runs in found for run in runs]
        stage.db.make_durable()
        delete_runs(loaded.links)
    if waiting:
        recompute_waiting(stage)
    stage.meter.record.rows = waiting + count_records(leaves)
    return Leaves(leaves)


def count_waiting(stage: Stage) -> int:
    """The dirty domains that are not coalesced."""
    return sum(stage.each_key_range(count_uncoalesced, "dirty"))


def recompute_waiting(stage: Stage) -> None:
    stage.each_stored_part(_recompute, "dirty")


def _extend(
    db: Database, part: Part, runs: Sequence[SortedRun], corrected: Corrections, scratch: Path
) -> list[SortedRun]:
    known, leaves = lineages(db), RunWriter(scratch / f"leaves{part}")
    corrections = corrected.read()
    for piece in part.merge(runs, LINK, with_blobs=False, split_prefixes=True):
        records = piece.records
        old = latest_payloads(db, records["key"][first_of_each(records["key"])])
        new, changed = extended(db, old, records, known, corrections), None
        if any(old.cert_ids):
            changed = np.array(list(map(bytes.__ne__, new.cert_ids, old.cert_ids)))
        values = store_payloads(db, new, changed)
        db.commit()
        # Also the unchanged: a run that was killed may have written them, and not the tree.
        leaves.add(leaf_records(old.domains, values))
        advance(len(records))
    return leaves.finish()


def extended(
    db: Database, old: Payloads, links: Records, known: Lineages, corrections: NDArray[np.uint64]
) -> Payloads:
    """The payloads with these sorted links, whose domains must be among them."""
    first = first_of_each(links["key"])
    owners = np.cumsum(first) - 1
    if first.sum() < len(old.domains):
        owners = np.searchsorted(old.domains, links["key"][first])[owners]
    more = Links(owners, links["cert"], _parents(db, links, corrections))
    held = old.cert_ids if any(old.cert_ids) else ()
    return Payloads(old.domains, coalesced(len(old.domains), more, known, held), old.policy_ids)


def _parents(db: Database, links: Records, corrections: NDArray[np.uint64]) -> Ids:
    """The linked certificates' parents: their rows', unless an earlier appearance won."""
    parents: Ids = links["parent"].copy()
    if len(doubtful := np.flatnonzero(among(heads(links["cert"]), corrections))):
        certs = id_list(links["cert"][doubtful])
        stored = stored_parents(db, sorted(set(certs)))
        parents[doubtful] = id_array(stored[cert] for cert in certs)
    return parents


def _recompute(db: Database, part: Part) -> None:
    known = lineages(db, CERTS), lineages(db, POLICIES)
    for domains in domain_pages(db, "dirty", part.keys, "NOT coalesced"):
        store_payloads(db, recomputed_payloads(db, domains, known))
        db.commit()  # a MyISAM `dirty` keeps its marks, also if the payloads are rolled back
        mark_coalesced(db, domains)
        db.commit()
        advance(len(domains))
