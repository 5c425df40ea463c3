"""Prune: expired certificates and their descendants leave the payloads, and then the tables."""

from datetime import datetime

from common.errors import Refused
from ctmap.ids import shard_of
from db import census, descent, ledger, pruning
from db.certs import CERTS
from db.connection import Database
from db.descent import KeyRange
from db.domains import delete_links, mark_dirty
from db.keys import count_rows, delete, empty
from db.myisam import myisam_tables
from stages.descendants import affect_descendants, scan
from stages.stage import Stage


def list_doomed(stage: Stage, cut: datetime) -> None:
    """In `ingest_affected`. No other certificate has one of them as an ancestor."""
    scan(stage, "certs", descent.affect_expired, cut)
    affect_descendants(stage)
    _stamp_ledger(stage, cut)
    stage.meter.record.rows = count_rows(stage.db, "ingest_affected")


def unlink_doomed(stage: Stage) -> None:
    """Going by the links also finds those whose certificate is gone, as after F-PKI's prune."""
    scan(stage, "domain_certs", _unlink)


def delete_pruned(stage: Stage) -> int:
    """After the switch, when no proof names them any more."""
    deleted = sum(scan(stage, "certs", _delete_affected, not myisam_tables(stage.db)))
    empty(stage.db, "ingest_affected")
    return deleted


def _stamp_ledger(stage: Stage, cut: datetime) -> None:
    if losses := [each for each in scan(stage, "certs", pruning.losses_in, cut) if each]:
        latest_expiry, stamp = map(max, zip(*losses, strict=True))
        ledger.record_cut(stage.db, stamp, latest_expiry)
        stage.db.commit()
        stage.db.make_durable()  # after a crash, the deleted rows could not be looked at again


def _delete_affected(db: Database, keys: KeyRange, counts: bool) -> int:
    deleted = delete(db, "certs", "cert_id", descent.affected_in(db, keys))
    census.add(db, -deleted * counts)
    return deleted


def _unlink(db: Database, keys: KeyRange) -> None:
    links = descent.doomed_links(db, keys)
    mark_dirty(db, {domain for domain, _ in links})  # first: MyISAM has no transactions
    delete_links(db, CERTS, shard_of(keys[0]), links)


class WouldEmpty(Refused):
    """Most of the map would go, at a time that nobody chose."""


def refuse_emptying(db: Database, cut: datetime) -> None:
    if (share := pruning.estimate_share(db, cut)) > 0.5:
        raise WouldEmpty(
            f"About {share:.0%} of the map has expired by now, so it was probably made as of an "
            "earlier time. Name the time with --as-of, look first with --dry-run, or give --yes."
        )
