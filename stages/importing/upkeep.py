"""A large prune or repair: partitions are built again, without the rows that go."""

from datetime import datetime

import numpy as np

from ctmap.columns import id_column
from ctmap.ids import NO_ID, id_array, id_list
from db import aside, census, descent, importing, pruning
from db.certs import CERTS, POLICIES, lineages
from db.connection import Database
from db.domains import (
    domain_pages,
    mark_coalesced,
    mark_dirty,
    payload_columns,
    recomputed_payloads,
)
from db.importing.staging_tables import space_of
from db.keys import delete, empty, key_ranges, shards_with_rows
from db.setup import analyze_tables, estimated_rows
from planning.loading import PARTITIONS_AT_ONCE
from stages.coalesce import count_waiting
from stages.importing.coalesce import AllLeaves
from stages.importing.partitions import Site, building
from stages.job import advance
from stages.leaves import stored_leaves
from stages.stage import Job, Stage


def unlink_doomed(stage: Stage, cut: datetime, site: Site) -> None:
    db = stage.db
    shards, rows = shards_with_rows(db, "domain_certs"), estimated_rows(db, "domain_certs")
    with building(stage, site, "domain_certs"):
        jobs = [Job.of(_unlink, shard, rows, cut, site) for shard in shards]
        stage.spread_mixed(jobs, PARTITIONS_AT_ONCE)


def coalesce(stage: Stage, site: Site) -> AllLeaves:
    """All payloads go into a table aside, and those of the dirty domains are computed again."""
    db = stage.db
    aside.discard(db)
    aside.create_next_payloads(db)
    stage.meter.record.rows = count_waiting(stage)
    stage.meter.expect(stage.meter.record.rows, "domains")
    shards = {*shards_with_rows(db, "domain_payloads"), *shards_with_rows(db, "dirty")}
    with building(stage, site):
        stage.spread_mixed([Job.of(_recompute, shard, site) for shard in sorted(shards)])
    analyze_tables(db, aside.NEXT_PAYLOADS)
    return AllLeaves(stored_leaves(stage, "domain_payloads"), (), site)


def delete_pruned(stage: Stage, site: Site) -> None:
    """Unlike DELETE, this gives the space back to the filesystem."""
    db = stage.db
    shards, rows = shards_with_rows(db, "certs", "cert_id"), estimated_rows(db, "certs")
    with building(stage, site, "certs"):
        jobs = [Job.of(_delete_affected, shard, rows, site) for shard in shards]
        stage.spread_mixed(jobs, PARTITIONS_AT_ONCE)
    empty(db, "ingest_affected")


def _unlink(db: Database, shard: int, rows: int, cut: datetime, site: Site) -> None:
    partition = f"domain_certs#p#p{shard}"
    file_at_start = space_of(db, partition)
    with site.staging(db, "domain_certs", shard, merge=True) as table:
        for keys in key_ranges(shard, rows):
            if links := sorted(pruning.doomed_links(db, keys, cut)):
                domains, certs = map(list, zip(*links, strict=True))
                mark_dirty(db, set(domains))
                table.add(
                    {"domain_id": domains, "cert_id": certs}, delete=np.ones(len(links), bool)
                )
            db.commit()  # or its reads would hold up the other jobs' exchanges
            advance(0)
        staged = table.finish()
    if space_of(db, partition) != file_at_start:
        # A twin of this job has finished, and so hid doomed links that we had already read.
        importing.drop(db, staged.name, site.mysql_folder)
        return
    db.make_durable()  # without their marks, nothing would tell that the links were there
    site.exchange(db, staged)


def _recompute(db: Database, shard: int, site: Site) -> None:
    known = lineages(db, CERTS), lineages(db, POLICIES)
    with site.staging(db, "domain_payloads", shard, merge=True) as table:
        for domains in domain_pages(db, "dirty", shard):
            payloads = recomputed_payloads(db, domains, known)
            columns, values = payload_columns(payloads)
            gone = values == NO_ID
            table.add(columns, replace=True, nullable=list(columns)[1:], delete=gone)
            delete(db, "domains", "domain_id", id_list(payloads.domains[gone]))
            mark_coalesced(db, domains)  # discarding the table aside takes this back
            db.commit()
            advance(len(domains))
        staged = table.finish()
    site.exchange(db, staged, into=aside.NEXT_PAYLOADS)


def _delete_affected(db: Database, shard: int, rows: int, site: Site) -> None:
    witness = b""
    with site.staging(db, "certs", shard, merge=True) as table:
        for keys in key_ranges(shard, rows):
            if ids := descent.affected_in(db, keys):
                table.add({"cert_id": id_column(id_array(ids))}, delete=np.ones(len(ids), bool))
                witness = witness or ids[0]
            db.commit()
            advance(0)
        staged = table.finish()
    if deleted := staged.stored - staged.rows:
        census.expect(db, -deleted, witness)
    site.exchange(db, staged)
