"""Following parents downward: to the domains below a parent that has changed or arrived."""

from collections.abc import Callable
from typing import Any, TypeVar

from db import descent
from db.journal import Journal
from db.keys import empty, has_rows, key_ranges, shards_with_rows
from db.setup import estimated_rows
from stages.stage import Stage

T = TypeVar("T")


def scan(stage: Stage, table: str, work: Callable[..., T], *arguments: Any) -> list[T]:
    """Call `work` for each key range of a sharded table: one job and one transaction each."""
    db, rows = stage.db, estimated_rows(stage.db, table)
    shards = shards_with_rows(db, table, "cert_id" if table == "certs" else "domain_id")
    # The shards take turns, so that jobs which run together use different partitions.
    turns = zip(*(key_ranges(shard, rows) for shard in shards), strict=True)
    return stage.spread_connected(work, ((keys, *arguments) for turn in turns for keys in turn))


def _affect_descendants(stage: Stage) -> None:
    """Add to `ingest_affected` all that lies below its certificates."""
    # No job: it goes by what it has added, and a job's twin could have added that already.
    if descent.affect_issuers_below(stage.db):
        scan(stage, "certs", descent.affect_children)


def dirty_below_watched(stage: Stage) -> None:
    """Mark the domains below each parent that changed, or was missing and has arrived."""
    db = stage.db
    if not has_rows(db, "ingest_watched"):
        return
    empty(db, "ingest_affected")
    if descent.affect_watched(db):
        _affect_descendants(stage)
        stage.each_shard(
            descent.dirty_affected_domains, shards=shards_with_rows(db, "domain_certs")
        )
        descent.forget_watched(db)  # only now: a crash before this starts over
        empty(db, "ingest_affected")


def survey(stage: Stage, journal: Journal) -> None:
    """Learn the issuers of certificates that another program stored."""
    parents = {id_ for found in scan(stage, "certs", descent.parents_in) for id_ in found}
    descent.record_parents(stage.db, sorted(parents))
    stage.meter.record.rows = len(parents)
    journal.mark_surveyed()
