"""Load: each shard's certificates, domains and links go to MySQL in key order."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ctmap.bundle_file import checksum_of
from ctmap.ids import Ids, among, first_of_each, heads, id_array, id_list, pairs
from ctmap.parse import CERTIFICATE, LINK
from ctmap.runs import Run, ScratchLost, Slice, count_records, delete_runs
from db import census, descent, myisam, overwritten
from db.certs import store_certs, stored_parents
from db.connection import Database
from db.domains import mark_dirty, store_domains, store_links
from db.keys import count_rows
from stages.descendants import dirty_below_watched
from stages.job import advance
from stages.myisam import rebuild_keys
from stages.parse import ParsedWave
from stages.parts import Part
from stages.stage import Stage


class Corrections:
    """The heads of the ids of certificates whose stored parent is not the one in some row."""

    def __init__(self, found: NDArray[np.uint64], file: Path) -> None:
        found.sort()
        np.save(file, found)
        self._file, self._checksum = file, checksum_of(file)

    def read(self) -> NDArray[np.uint64]:
        if checksum_of(self._file) != self._checksum:
            raise ScratchLost(f"The scratch file {self._file} is damaged.")
        found: NDArray[np.uint64] = np.load(self._file, mmap_mode="r")
        return found


class Loaded:
    """What coalescing needs of a loaded wave."""

    def __init__(self, links: list[Run], corrections: Corrections) -> None:
        self.links, self.corrections = links, corrections


@dataclass(frozen=True)
class _Rules:
    wave: int
    overwrite: bool
    earlier_waves: range  # of the same request
    request_goes_on: bool
    mark_dirty: bool
    counts: bool  # new certificates go into the census


def load(stage: Stage, parsed: ParsedWave) -> Loaded:
    wave, issuers, certificates, links = (
        parsed.wave,
        parsed.issuers,
        parsed.certificates,
        parsed.links,
    )
    stage.meter.record.rows = count_records(certificates) + count_records(links)
    stage.meter.expect(stage.meter.record.rows)
    # Issuers first: if the bundles are lost after a crash, a repair still finds every parent.
    stage.each_part(_load_issuers, issuers)
    if myisam.myisam_tables(stage.db):
        _disable_keys_for_large_wave(stage.db, count_records(links))
    earlier = range(wave.first_of_request, wave.number)
    goes_on, counts = not wave.last_of_request, census.counts_wave(stage.db, wave.checksums)
    rules = _Rules(wave.number, wave.overwrite, earlier, goes_on, bool(wave.until), counts)
    found = stage.each_part(_load_certificates_of, certificates, rules, frees=True)
    stage.each_part(_load_links_of, links, rules)
    rebuild_keys(stage)
    dirty_below_watched(stage)
    stage.db.make_durable()
    delete_runs([*issuers, *certificates])
    corrections = np.concatenate([np.empty(0, np.uint64), *found])
    return Loaded(links, Corrections(corrections, stage.scratch / "corrections.npy"))


def _disable_keys_for_large_wave(db: Database, links: int) -> None:
    """Rebuilding sorts the whole table, which pays only when much of it is new."""
    if links * 4 > count_rows(db, "domain_certs"):
        for table in myisam.KEYED_TABLES:
            myisam.disable_keys(db, table)


def _load_issuers(db: Database, part: Part, runs: Sequence[Run]) -> None:
    for piece in part.merge(runs, CERTIFICATE):
        firsts = np.flatnonzero(first_of_each(piece.records["key"]))
        store_certs(db, piece.records[firsts], piece.column(firsts), True, "ingest_issuers")


def _load_certificates_of(
    db: Database, part: Part, runs: Sequence[Run], rules: _Rules
) -> NDArray[np.uint64]:
    corrections = []
    for piece in part.merge(runs, CERTIFICATE, split_prefixes=True):
        corrections.append(heads(_load_certificates(db, piece, rules)))
        db.commit()
        advance(len(piece.records))
    descent.copy_issuers_parents(db, part.keys)
    return np.unique(np.concatenate(corrections))


def _load_links_of(db: Database, part: Part, runs: Sequence[Run], rules: _Rules) -> None:
    for piece in part.merge(runs, LINK, split_prefixes=True):
        _load_links(db, piece, rules)
        db.commit()
        advance(len(piece.records))


def _load_certificates(db: Database, piece: Slice, rules: _Rules) -> Ids:
    """Store each one's first appearance. Gives those that some row gave another parent."""
    records = piece.records
    first = first_of_each(records["key"])
    firsts = np.flatnonzero(first)
    ids, parents = records["key"][firsts], records["parent"][firsts]
    stored = stored_parents(db, id_list(ids))
    at, old_parents = np.searchsorted(ids, id_array(stored)), id_array(stored.values())
    kept = np.ones(len(at), bool)
    if rules.overwrite:  # but a request's first appearance stays, whichever wave it was in
        kept = among(ids[at], overwritten.written_in(db, id_list(ids[at]), rules.earlier_waves))
    parents[at[kept]] = old_parents[kept]
    if len(changed := at[old_parents != parents[at]]):
        descent.watch(db, id_list(ids[changed]))
        db.commit()  # before the old parent is gone, also where `certs` has no transactions
    new = np.delete(firsts, at[kept])
    if rules.overwrite and rules.request_goes_on:
        overwritten.record(db, id_list(records["key"][new]), rules.wave)
        db.commit()
    again, fresh = firsts[at[~kept]], np.delete(firsts, at)
    store_certs(db, records.take(again), piece.column(again), True)
    # MySQL says how many were new, since the same job can run twice at once.
    added = store_certs(db, records.take(fresh), piece.column(fresh), False)
    census.add(db, added * rules.counts)
    corrected: Ids = records["key"][records["parent"] != parents[np.cumsum(first) - 1]]
    return corrected


def _load_links(db: Database, piece: Slice, rules: _Rules) -> None:
    domains = piece.records["key"]
    firsts = np.flatnonzero(first_of_each(domains))
    store_domains(db, domains.take(firsts), piece.column(firsts))
    links = np.sort(pairs(domains, piece.records["cert"]), kind="stable")
    store_links(db, links[first_of_each(links)])
    if rules.mark_dirty:
        mark_dirty(db, id_list(domains[firsts]))
