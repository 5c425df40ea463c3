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
from db.keys import delete, empty, key_ranges, shard_range, shards_with_rows
from db.setup import analyze_tables, estimated_rows
from planning.wave_cost import PARTITIONS_AT_ONCE
from stages.coalesce import Leaves, count_waiting
from stages.importing.partitions import Folders, building
from stages.job import advance
from stages.stage import Job, Stage


def unlink_doomed(stage: Stage, cut: datetime, folders: Folders) -> None:
    db = stage.db
    shards, rows = shards_with_rows(db, "domain_certs"), estimated_rows(db, "domain_certs")
    with building(stage, folders, "domain_certs"):
        jobs = [Job.of(_unlink, shard, rows, cut, folders) for shard in shards]
        stage.spread_mixed(jobs, PARTITIONS_AT_ONCE)


def coalesce(stage: Stage, folders: Folders) -> Leaves:
    """All payloads go into a table aside, and those of the dirty domains are computed again."""
    db = stage.db
    aside.discard(db)
    aside.create_next_payloads(db)
    stage.meter.record.rows = count_waiting(stage)
    stage.meter.expect(stage.meter.record.rows, "domains")
    shards = {*shards_with_rows(db, "domain_payloads"), *shards_with_rows(db, "dirty")}
    with building(stage, folders):
        stage.spread_mixed([Job.of(_recompute, shard, folders) for shard in sorted(shards)])
    analyze_tables(db, aside.NEXT_PAYLOADS)
    return Leaves(table=aside.NEXT_PAYLOADS)


def delete_pruned(stage: Stage, folders: Folders) -> None:
    """Unlike DELETE, this gives the space back to the filesystem."""
    db = stage.db
    shards, rows = shards_with_rows(db, "certs", "cert_id"), estimated_rows(db, "certs")
    with building(stage, folders, "certs"):
        jobs = [Job.of(_delete_affected, shard, rows, folders) for shard in shards]
        stage.spread_mixed(jobs, PARTITIONS_AT_ONCE)
    empty(db, "ingest_affected")


def _unlink(db: Database, shard: int, rows: int, cut: datetime, folders: Folders) -> None:
    partition = f"domain_certs#p#p{shard}"
    file_at_start = space_of(db, partition)
    with folders.staging(db, "domain_certs", shard, merge=True) as table:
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
        importing.drop(db, staged.name, folders.mysql)
        return
    db.make_durable()  # without their marks, nothing would tell that the links were there
    folders.exchange(db, staged)


def _recompute(db: Database, shard: int, folders: Folders) -> None:
    known = lineages(db, CERTS), lineages(db, POLICIES)
    with folders.staging(db, "domain_payloads", shard, merge=True) as table:
        for domains in domain_pages(db, "dirty", shard_range(shard)):
            payloads = recomputed_payloads(db, domains, known)
            columns, values = payload_columns(payloads)
            gone = values == NO_ID
            table.add(columns, replace=True, nullable=list(columns)[1:], delete=gone)
            delete(db, "domains", "domain_id", id_list(payloads.domains[gone]))
            mark_coalesced(db, domains)  # discarding the table aside takes this back
            db.commit()
            advance(len(domains))
        staged = table.finish()
    folders.exchange(db, staged, into=aside.NEXT_PAYLOADS)


def _delete_affected(db: Database, shard: int, rows: int, folders: Folders) -> None:
    witness = b""
    with folders.staging(db, "certs", shard, merge=True) as table:
        for keys in key_ranges(shard, rows):
            if ids := descent.listed_in(db, "ingest_affected", keys):
                table.add({"cert_id": id_column(id_array(ids))}, delete=np.ones(len(ids), bool))
                witness = witness or ids[0]
            db.commit()
            advance(0)
        staged = table.finish()
    if deleted := staged.stored - staged.rows:
        census.expect(db, -deleted, witness)
    folders.exchange(db, staged)
