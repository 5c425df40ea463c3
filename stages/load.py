"""Load: each shard's certificates, domains and links go to MySQL in key order."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ctmap.bundle_file import checksum_of
from ctmap.ids import Ids, Indexes, Records, among, first_of_each, heads, id_array, id_list, pairs
from ctmap.parse import CERTIFICATE, LINK
from ctmap.sorted_runs import ScratchLost, Slice, SortedRun, count_records, delete_runs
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


@dataclass(frozen=True)
class Loaded:
    """What coalescing needs of a loaded wave."""

    links: list[SortedRun]
    corrections: Corrections
    links_wait: bool = False  # an import has not stored the domains and links yet


@dataclass(frozen=True)
class Rules:
    wave: int
    overwrite: bool
    earlier_waves: range  # of the same request
    request_goes_on: bool
    mark_dirty: bool
    counts: bool  # new certificates go into the census


@dataclass(frozen=True)
class Chosen:
    """Of a slice of certificates, each one's first appearance. The indexes are the slice's."""

    firsts: Indexes
    parents: Ids  # the parent that is stored, for each of `firsts`
    again: Indexes  # the appearances that overwrite a stored row
    fresh: Indexes  # the appearances of certificates that are not stored
    corrected: Ids  # the certificates that some row gave another parent


def load(stage: Stage, parsed: ParsedWave) -> Loaded:
    rules = begin_loading(stage, parsed)
    if myisam.myisam_tables(stage.db):
        _disable_keys_for_large_wave(stage.db, count_records(parsed.links))
    found = stage.each_part(_load_certificates_of, parsed.certificates, rules, frees=True)
    stage.each_part(_load_links_of, parsed.links, rules)
    rebuild_keys(stage)
    return Loaded(parsed.links, end_loading(stage, parsed, found))


def begin_loading(stage: Stage, parsed: ParsedWave) -> Rules:
    wave = parsed.wave
    stage.meter.record.rows = count_records(parsed.certificates) + count_records(parsed.links)
    stage.meter.expect(stage.meter.record.rows, "certificates and links")
    # Issuers first: if the bundles are lost after a crash, a repair still finds every parent.
    stage.each_part(_load_issuers, parsed.issuers)
    earlier = range(wave.first_of_request, wave.number)
    goes_on = not wave.last_of_request
    counts = wave.is_small_news or census.counts_wave(stage.db, wave.checksums)
    return Rules(wave.number, wave.overwrite, earlier, goes_on, bool(wave.until), counts)


def end_loading(
    stage: Stage, parsed: ParsedWave, corrected: Sequence[NDArray[np.uint64]]
) -> Corrections:
    dirty_below_watched(stage)
    stage.db.make_durable()
    delete_runs([*parsed.issuers, *parsed.certificates])
    found = np.concatenate([np.empty(0, np.uint64), *corrected])
    return Corrections(found, stage.scratch / "corrections.npy")


def _disable_keys_for_large_wave(db: Database, links: int) -> None:
    """Rebuilding sorts the whole table, which pays only when much of it is new."""
    if links * 4 > count_rows(db, "domain_certs"):
        for table in myisam.KEYED_TABLES:
            myisam.disable_keys(db, table)


def _load_issuers(db: Database, part: Part, runs: Sequence[SortedRun]) -> None:
    for piece in part.merge(runs, CERTIFICATE):
        firsts = np.flatnonzero(first_of_each(piece.records["key"]))
        store_certs(db, piece.records[firsts], piece.column(firsts), True, "ingest_issuers")


def _load_certificates_of(
    db: Database, part: Part, runs: Sequence[SortedRun], rules: Rules
) -> NDArray[np.uint64]:
    corrections = []
    for piece in part.merge(runs, CERTIFICATE, split_prefixes=True):
        records, chosen = piece.records, choose_certificates(db, piece.records, rules)
        store_certs(db, records.take(chosen.again), piece.column(chosen.again), True)
        # MySQL says how many were new, since the same job can run twice at once.
        added = store_certs(db, records.take(chosen.fresh), piece.column(chosen.fresh), False)
        census.add(db, added * rules.counts)
        db.commit()
        corrections.append(heads(chosen.corrected))
        advance(len(records))
    descent.copy_issuers_parents(db, part.keys)
    return np.unique(np.concatenate(corrections))


def _load_links_of(db: Database, part: Part, runs: Sequence[SortedRun], rules: Rules) -> None:
    for piece in part.merge(runs, LINK, split_prefixes=True):
        domains, names, links = domains_and_links(piece)
        store_domains(db, domains, names)
        store_links(db, links)
        if rules.mark_dirty:
            mark_dirty(db, id_list(domains))
        db.commit()
        advance(len(piece.records))


def choose_certificates(db: Database, records: Records, rules: Rules) -> Chosen:
    """Also records which parents are about to change, so that a crash cannot hide that."""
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
    corrected = records["key"][records["parent"] != parents[np.cumsum(first) - 1]]
    return Chosen(firsts, parents, firsts[at[~kept]], np.delete(firsts, at), corrected)


def domains_and_links(piece: Slice) -> tuple[Ids, Sequence[bytes], Ids]:
    """A slice's domains, their names and their links, each once and in key order."""
    domains = piece.records["key"]
    firsts = np.flatnonzero(first_of_each(domains))
    links = np.sort(pairs(domains, piece.records["cert"]), kind="stable")
    return domains.take(firsts), piece.column(firsts), links[first_of_each(links)]
