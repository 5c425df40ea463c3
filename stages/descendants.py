"""Following parents downward: to the domains below a changed one, and to what a prune takes."""

from collections.abc import Callable
from typing import Any, TypeVar

from db import descent
from db.connection import Database
from db.journal import Journal
from db.keys import empty, has_rows, key_ranges, shards_with_rows
from db.setup import estimated_rows
from stages.job import advance
from stages.stage import Stage

T = TypeVar("T")


def scan(stage: Stage, table: str, work: Callable[..., T], *arguments: Any) -> list[T]:
    """Call `work` for each key range of a sharded table, in transactions of bounded size."""
    db = stage.db
    shards = shards_with_rows(db, table, "cert_id" if table == "certs" else "domain_id")
    parts = stage.each_shard(_scan, estimated_rows(db, table), work, arguments, shards=shards)
    return [each for part in parts for each in part]


def _scan(
    db: Database, shard: int, rows: int, work: Callable[..., T], arguments: tuple[Any, ...]
) -> list[T]:
    results = []
    for keys in key_ranges(shard, rows):
        results.append(work(db, keys, *arguments))
        db.commit()
        advance(0)
    return results


def affect_descendants(stage: Stage) -> None:
    """Add to `ingest_affected` all that lies below its certificates."""
    any_issuer = stage.spread_connected(descent.affect_issuers_below, [()])[0]
    if any_issuer:
        scan(stage, "certs", descent.affect_children)


def dirty_below_watched(stage: Stage) -> None:
    """Mark the domains below each parent that changed, or was missing and has arrived."""
    db = stage.db
    if not has_rows(db, "ingest_watched"):
        return
    empty(db, "ingest_affected")
    if stage.spread_connected(descent.affect_watched, [()])[0]:
        affect_descendants(stage)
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
    journal.note(surveyed=True, adopted=True)
