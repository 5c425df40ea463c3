"""Prune: delete expired certificates and their descendants, and mark their domains dirty."""

from datetime import datetime

from db import descent
from db.connection import Database
from db.descent import KeyRange
from db.domains import mark_dirty
from db.keys import delete, empty
from stages.descendants import affect_descendants, scan
from stages.stage import Stage, stage


@stage("prune")
def prune(stage: Stage, cut: datetime) -> None:
    """`ingest_affected` outlives a crash, so a deleted parent's children are still found."""
    scan(stage, "certs", descent.affect_expired, cut)
    affect_descendants(stage)
    stage.record.rows = sum(scan(stage, "certs", _delete_affected))
    empty(stage.context.db, "ingest_affected")
    # Going by the links also finds those that F-PKI's own pruning left behind.
    scan(stage, "domain_certs", _dirty_domains_that_lost_one)


def _delete_affected(db: Database, keys: KeyRange) -> int:
    ids = descent.affected_in(db, keys)
    delete(db, "certs", "cert_id", ids)
    return len(ids)


def _dirty_domains_that_lost_one(db: Database, keys: KeyRange) -> None:
    mark_dirty(db, descent.domains_with_lost_certs(db, keys))
