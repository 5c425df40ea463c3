"""Prune: delete expired certificates and their descendants, and mark their domains dirty."""

from datetime import datetime

from ctmap.errors import Refused
from db import census, descent, ledger, pruning
from db.connection import Database
from db.descent import KeyRange
from db.domains import mark_dirty
from db.keys import delete, empty
from db.myisam import myisam_tables
from stages.descendants import affect_descendants, scan
from stages.stage import Stage


def prune(stage: Stage, cut: datetime) -> None:
    """`ingest_affected` outlives a crash, so a deleted parent's children are still found."""
    scan(stage, "certs", descent.affect_expired, cut)
    affect_descendants(stage)
    _stamp_ledger(stage, cut)
    counts = not myisam_tables(stage.db)
    stage.meter.record.rows = sum(scan(stage, "certs", _delete_affected, counts))
    empty(stage.db, "ingest_affected")
    # Going by the links also finds those that F-PKI's own pruning left behind.
    scan(stage, "domain_certs", _dirty_domains_that_lost_one)


def _stamp_ledger(stage: Stage, cut: datetime) -> None:
    if losses := [each for each in scan(stage, "certs", pruning.losses_in, cut) if each]:
        latest_expiry, stamp = map(max, zip(*losses, strict=True))
        ledger.record_cut(stage.db, stamp, latest_expiry)
        stage.db.commit()
        stage.db.make_durable()  # after a crash, the deleted rows could not be looked at again


def _delete_affected(db: Database, keys: KeyRange, counts: bool) -> int:
    ids = descent.affected_in(db, keys)
    census.add(db, -delete(db, "certs", "cert_id", ids) * counts)
    return len(ids)


def _dirty_domains_that_lost_one(db: Database, keys: KeyRange) -> None:
    mark_dirty(db, descent.domains_with_lost_certs(db, keys))


class WouldEmpty(Refused):
    """Most of the map would go, at a time that nobody chose."""


def refuse_emptying(db: Database, cut: datetime) -> None:
    if (share := pruning.estimate_share(db, cut)) > 0.5:
        raise WouldEmpty(
            f"About {share:.0%} of the map has expired by now, so it was probably made as of an "
            "earlier time. Name the time with --as-of, look first with --dry-run, or give --yes."
        )
