"""Load: each partition's stored rows and the wave's become a new file, which takes its place."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ctmap.ids import first_of_each, heads, id_list
from ctmap.parse import CERTIFICATE, LINK
from ctmap.sorted_runs import SortedRun, count_records
from db import census, descent
from db.certs import cert_columns
from db.connection import Database
from db.domains import domain_columns, link_columns, mark_dirty
from db.keys import has_rows
from stages.importing.partitions import Folders, at_once, building, partition_jobs
from stages.job import advance
from stages.load import (
    Loaded,
    Rules,
    begin_loading,
    choose_certificates,
    domains_and_links,
    end_loading,
)
from stages.parse import ParsedWave
from stages.parts import Part
from stages.stage import Job, Stage

LINK_TABLES = ("domains", "domain_certs")


def load(stage: Stage, parsed: ParsedWave, folders: Folders) -> Loaded:
    """The domains and links wait for the tree's stage, unless something reads them earlier."""
    runs = parsed.certificates
    rules = begin_loading(stage, parsed)
    stage.meter.expect(count_records(runs), "certificates and links")
    jobs = partition_jobs(
        _import_certs, runs, rules, folders, piece=f"certs {rules.wave}", frees=True
    )
    with building(stage, folders, "certs"):
        found = stage.spread_mixed(jobs, at_once(stage, "certs", runs))
    if links_now := rules.mark_dirty or has_rows(stage.db, "ingest_watched"):
        import_links(stage, parsed.links, folders, frees=False)
    if rules.mark_dirty:
        stage.each_part(_mark_dirty, parsed.links)
    return Loaded(parsed.links, end_loading(stage, parsed, found), links_wait=not links_now)


def import_links(stage: Stage, runs: Sequence[SortedRun], folders: Folders, frees: bool) -> None:
    with building(stage, folders, *LINK_TABLES):
        spread_links(stage, runs, folders, frees)


def spread_links(
    stage: Stage,
    runs: Sequence[SortedRun],
    folders: Folders,
    frees: bool,
    beside: Sequence[Job] = (),
) -> None:
    """The jobs `beside` start first."""
    piece = f"links {stage.meter.record.wave}"  # the same in whichever stage it comes to this
    jobs = partition_jobs(_import_links_of, runs, folders, piece=piece, frees=frees)
    most = at_once(stage, "domain_certs", runs)
    stage.meter.expect_more(count_records(runs))
    stage.spread_mixed([*beside, *jobs], most and most + len(beside))


def _import_certs(
    db: Database, part: Part, runs: Sequence[SortedRun], rules: Rules, folders: Folders
) -> NDArray[np.uint64]:
    corrections, added, witness = [], 0, b""
    with folders.staging(db, "certs", part.shard, merge=True) as table:
        for piece in part.merge(runs, CERTIFICATE, split_prefixes=True):
            chosen = choose_certificates(db, piece.records, rules)
            db.commit()  # or its reads would hold up the other jobs' exchanges
            # Also the stored ones: a twin of this job may have stored them since the merge read.
            records = piece.records.take(chosen.firsts)
            records["parent"] = chosen.parents
            columns = cert_columns(records, piece.column(chosen.firsts))
            table.add(columns, replace=rules.overwrite, nullable=["parent_id"])
            added += len(chosen.fresh)
            witness = witness or piece.records["key"][chosen.fresh[:1]].tobytes()
            corrections.append(heads(chosen.corrected))
            advance(len(piece.records))
        staged = table.finish()
    if added and rules.counts:
        census.expect(db, added, witness)
    folders.exchange(db, staged)
    descent.copy_issuers_parents(db, part.keys)
    return np.unique(np.concatenate(corrections))


def _import_links_of(db: Database, part: Part, runs: Sequence[SortedRun], folders: Folders) -> None:
    with (
        folders.staging(db, "domains", part.shard, merge=True) as domains,
        folders.staging(db, "domain_certs", part.shard, merge=True) as links,
    ):
        for piece in part.merge(runs, LINK, split_prefixes=True):
            ids, names, pairs = domains_and_links(piece)
            domains.add(domain_columns(ids, names))
            links.add(link_columns(pairs))
            advance(len(piece.records))
        both = domains.finish(), links.finish()  # a read left open would hold up other exchanges
    for staged in both:
        folders.exchange(db, staged)


def _mark_dirty(db: Database, part: Part, runs: Sequence[SortedRun]) -> None:
    for piece in part.merge(runs, LINK, with_blobs=False, split_prefixes=True):
        domains = piece.records["key"]
        mark_dirty(db, id_list(domains[first_of_each(domains)]))
        db.commit()
