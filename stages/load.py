"""Load: each shard's certificates, domains and links go to MySQL in key order."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ctmap.ids import Ids, Mask, among, first_of_each, heads, id_array, id_list, pairs
from ctmap.parse import CERTIFICATE, LINK, Parsed
from ctmap.runs import Run, Slice, count_records, delete_runs, merge, shards_in
from db import descent, myisam
from db.certs import store_certs, stored_parents
from db.connection import Database
from db.domains import mark_dirty, store_domains, store_links
from db.keys import in_chunks, shard_range
from db.loader import load as load_rows
from db.state import Wave
from stages.descendants import dirty_below_watched
from stages.job import advance
from stages.myisam import rebuild_keys
from stages.stage import Stage, stage


@dataclass(frozen=True)
class Loaded:
    links: list[Run]
    # The heads of the ids of certificates whose stored parent is not the one in some row.
    corrections: Path


@dataclass(frozen=True)
class _Rules:
    wave: int
    overwrite: bool
    job_has_other_waves: bool
    job_goes_on: bool
    mark_dirty: bool


@stage("load")
def load(stage: Stage, wave: Wave, parsed: Sequence[Parsed]) -> Loaded:
    context = stage.context
    issuers = [run for each in parsed for run in each.issuers]
    certificates = [run for each in parsed for run in each.certificates]
    links = [run for each in parsed for run in each.links]
    stage.record.rows = count_records(certificates) + count_records(links)
    stage.expect(stage.record.rows)
    # Issuers first: if the bundles are lost after a crash, a repair still finds every parent.
    stage.each_shard(_load_issuers, issuers, shards=shards_in(issuers))
    if context.myisam:
        _disable_keys_for_large_wave(context.db, count_records(links))
    earlier = bool(context.state.job and context.state.job.first_wave < wave.number)
    rules = _Rules(wave.number, wave.overwrite, earlier, not wave.last_of_job, bool(wave.until))
    shards = shards_in([*certificates, *links])
    found = stage.each_shard(_load_shard, certificates, links, rules, shards=shards)
    delete_runs([*issuers, *certificates])
    rebuild_keys(stage)
    dirty_below_watched(stage)
    corrections = context.scratch / "corrections.npy"
    np.save(corrections, np.concatenate([np.empty(0, np.uint64), *found]))
    return Loaded(links, corrections)


def _disable_keys_for_large_wave(db: Database, links: int) -> None:
    """Rebuilding sorts the whole table, which pays only when much of it is new."""
    if links * 4 > db.value("SELECT COUNT(*) FROM domain_certs"):
        for table in myisam.KEYED_TABLES:
            myisam.disable_keys(db, table)


def _load_issuers(db: Database, shard: int, runs: Sequence[Run]) -> None:
    for piece in merge(runs, CERTIFICATE, shard):
        firsts = np.flatnonzero(first_of_each(piece.records["key"]))
        store_certs(db, piece.records[firsts], piece.blobs(firsts), True, "ingest_issuers")


def _load_shard(
    db: Database, shard: int, certificates: Sequence[Run], links: Sequence[Run], rules: _Rules
) -> NDArray[np.uint64]:
    corrections = []
    for piece in merge(certificates, CERTIFICATE, shard):
        corrections.append(heads(_load_certificates(db, piece, rules)))
        db.commit()
        advance(len(piece.records))
    descent.copy_issuers_parents(db, shard_range(shard))
    db.commit()  # MySQL 9 warns of a transaction that writes to both InnoDB and MyISAM
    for piece in merge(links, LINK, shard):
        _load_links(db, piece, rules)
        db.commit()
        advance(len(piece.records))
    return np.unique(np.concatenate(corrections))


def _load_certificates(db: Database, piece: Slice, rules: _Rules) -> Ids:
    """Store each one's first appearance. Gives those that some row gave another parent."""
    records = piece.records
    first = first_of_each(records["key"])
    firsts = np.flatnonzero(first)
    ids, parents = records["key"][firsts], records["parent"][firsts]
    stored = stored_parents(db, id_list(ids))
    at, old_parents = np.searchsorted(ids, id_array(stored)), id_array(stored.values())
    kept = _written_by_job(db, ids[at], rules) if rules.overwrite else np.ones(len(at), bool)
    parents[at[kept]] = old_parents[kept]
    if len(changed := at[old_parents != parents[at]]):
        descent.watch(db, id_list(ids[changed]))
        db.commit()  # before the old parent is gone, also where `certs` has no transactions
    if rules.overwrite and rules.job_goes_on:
        waves = [b"%d" % rules.wave] * len(ids)
        load_rows(db, "ingest_overwritten", {"cert_id": id_list(ids), "wave": waves})
        db.commit()
    new = np.delete(firsts, at[kept])
    store_certs(db, records.take(new), piece.blobs(new), rules.overwrite)
    corrected: Ids = records["key"][records["parent"] != parents[np.cumsum(first) - 1]]
    return corrected


def _written_by_job(db: Database, ids: Ids, rules: _Rules) -> Mask:
    """Overwriting keeps a run's first appearance, whichever wave it was in."""
    select = f"SELECT cert_id FROM ingest_overwritten WHERE wave < {rules.wave} AND cert_id IN "
    chunks = in_chunks(id_list(ids) if rules.job_has_other_waves else [])
    return among(
        ids, np.sort(id_array(row[0] for part in chunks for row in db.rows(select + part)))
    )


def _load_links(db: Database, piece: Slice, rules: _Rules) -> None:
    domains = piece.records["key"]
    firsts = np.flatnonzero(first_of_each(domains))
    store_domains(db, domains.take(firsts), piece.blobs(firsts))
    links = np.sort(pairs(domains, piece.records["cert"]), kind="stable")
    store_links(db, links[first_of_each(links)])
    if rules.mark_dirty:
        mark_dirty(db, id_list(domains[firsts]))
