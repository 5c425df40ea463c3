"""Prune: expired certificates leave the payloads, and after the switch the tables."""

from datetime import UTC, datetime

from common.errors import Refused
from common.text import time_text
from db import census, descent, ledger, pruning, stamps
from db.certs import CERTS
from db.connection import Database
from db.domains import delete_links, mark_dirty
from db.journal import MapState
from db.keys import KeyRange, count_rows, delete, empty
from db.myisam import myisam_tables
from stages.descendants import scan
from stages.stage import Stage


def list_doomed(stage: Stage, cut: datetime) -> None:
    """List in `ingest_affected` the expired certificates that no live one descends from."""
    db = stage.db
    empty(db, "ingest_affected")
    parents = scan(stage, "certs", pruning.list_expired, cut)
    kept = pruning.expired_ancestors(db, (id_ for ids in parents for id_ in ids), cut)
    pruning.spare(db, kept)
    stage.meter.record.rows = count_rows(db, "ingest_affected")
    expiries = [
        *scan(stage, "certs", pruning.last_listed_expiry),
        *pruning.linked_expiries(db, kept),
    ]
    if latest := max(filter(None, expiries), default=None):
        stamps.stamp_bundles(db, latest)
        db.commit()
        db.make_durable()  # after a crash, the deleted rows could not be looked at again


def unlink_doomed(stage: Stage, cut: datetime | None) -> None:
    """Going by the links also finds those whose certificate is gone, as after F-PKI's prune."""
    scan(stage, "domain_certs", _unlink, cut)


def delete_listed_certs(stage: Stage, table: str) -> None:
    """After the switch, when no proof names the certificates in this table any more."""
    scan(stage, "certs", _delete_listed, table, not myisam_tables(stage.db))
    empty(stage.db, table)


def _delete_listed(db: Database, keys: KeyRange, table: str, counts: bool) -> None:
    deleted = delete(db, "certs", "cert_id", descent.listed_in(db, table, keys))
    census.add(db, -deleted * counts)


def _unlink(db: Database, keys: KeyRange, cut: datetime | None) -> None:
    links = pruning.doomed_links(db, keys, cut)
    mark_dirty(db, {domain for domain, _ in links})  # first: MyISAM has no transactions
    delete_links(db, CERTS, links)


class NeedsConsent(Refused):
    """The prune would delete certificates that the operator may well want to keep."""


def check_cut(db: Database, cut: datetime, is_chosen: bool) -> None:
    """Refuse a time that has not come, and one that nobody chose if most of the map would go."""
    if cut > datetime.now(UTC):
        raise NeedsConsent(
            f"{time_text(cut)} lies in the future, so the prune would delete live certificates. "
            "Correct --as-of or the setting as_of, look first with --dry-run, or give --yes."
        )
    if not is_chosen and (share := pruning.expired_share(db, cut)) > 0.5:
        raise NeedsConsent(
            f"About {share:.0%} of the map has expired by now, so it was probably made as of an "
            "earlier time. Name the time with --as-of, look first with --dry-run, or give --yes."
        )


def is_daily_prune_due(db: Database, state: MapState, now: datetime) -> bool:
    """Once on each day of UTC, and never for a map that was built as of a chosen time."""
    current_at = state.last_prune or ledger.earliest_as_of(db)
    return state.as_of_is_chosen is False and (not current_at or current_at.date() < now.date())
