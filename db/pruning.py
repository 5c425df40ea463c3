"""A prune unlinks expired certificates, and deletes those that no live one descends from."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from sqlalchemy import func, select

from ctmap.ids import ID_SIZE, NO_ID
from db import ledger
from db.certs import parent_or_none
from db.connection import Database
from db.descent import join_certs
from db.keys import KeyRange, between, fetch, in_chunks
from db.schema import tables

_SAMPLE = 5000


@dataclass(frozen=True)
class PruneCount:
    """Numbers of certificates."""

    expired: int
    kept: int  # expired, but the ancestor of a live certificate
    total: int

    @property
    def deleted(self) -> int:
        return self.expired - self.kept

    @property
    def share(self) -> float:
        return self.deleted / self.total if self.total else 0.0


def count_prune(db: Database, cut: datetime) -> PruneCount:
    """Exact, from one scan of `certs`. It writes nothing, and needs only F-PKI's tables."""
    c = tables.certs.c
    by_parent = select(c.parent_id, func.count(), func.sum(c.expiration < cut))
    families = db.rows(by_parent.group_by(c.parent_id))
    with_live_child = (parent for parent, size, expired in families if expired < size)
    return PruneCount(
        expired=sum(int(expired) for _, _, expired in families),
        kept=len(expired_ancestors(db, with_live_child, cut)),
        total=sum(size for _, size, _ in families),
    )


def expired_share(db: Database, cut: datetime) -> float:
    """Of the stored certificates. Ids are hashes, so the lowest are a fair sample."""
    c = tables.certs.c
    sample = select(c.expiration).order_by(c.cert_id).limit(_SAMPLE).subquery()
    return float(db.value(select(func.avg(sample.c.expiration < cut))) or 0)


def list_expired(db: Database, keys: KeyRange, cut: datetime) -> list[bytes]:
    """Put the expired certificates into `ingest_affected`. Gives the parents of the others."""
    within = f"FROM certs WHERE {between('cert_id', *keys)} AND expiration"
    db.write(f"INSERT IGNORE INTO ingest_affected SELECT cert_id {within} < %s", cut)
    live = f"SELECT DISTINCT parent_id {within} >= %s AND LENGTH(parent_id) = {ID_SIZE}"
    return [parent for (parent,) in db.rows(live, cut)]


def expired_ancestors(db: Database, parents: Iterable[bytes | None], cut: datetime) -> list[bytes]:
    """The expired ones among these certificates and their ancestors, sorted."""
    seen, expired, limit = {NO_ID}, [], cut.replace(tzinfo=None)
    generation = set(map(parent_or_none, parents))
    while generation := generation - seen:
        seen |= generation
        rows = fetch(db, "certs", "cert_id", "parent_id, expiration", sorted(generation))
        expired += [id_ for id_, _, expiration in rows if expiration < limit]
        generation = {parent_or_none(parent) for _, parent, _ in rows}
    return sorted(expired)


def spare(db: Database, ids: list[bytes]) -> None:
    for chunk in in_chunks(ids):
        db.write(f"DELETE FROM ingest_affected WHERE cert_id IN {chunk}")


def last_listed_expiry(db: Database, keys: KeyRange) -> datetime | None:
    """In this range of `ingest_affected`."""
    latest: datetime | None = db.value(
        "SELECT MAX(certs.expiration) FROM ingest_affected AS affected "
        f"STRAIGHT_JOIN {join_certs('affected.cert_id')} "
        "WHERE affected.cert_id >= %s AND affected.cert_id < %s",
        *keys,
    )
    return latest


def linked_expiries(db: Database, ids: list[bytes]) -> list[datetime]:
    """Of those of the certificates that a log had as entries of their own."""
    return [
        expiration
        for chunk in in_chunks(ids)
        for (expiration,) in db.rows(
            f"SELECT expiration FROM certs WHERE cert_id IN {chunk} AND EXISTS "
            "(SELECT 1 FROM domain_certs AS link WHERE link.cert_id = certs.cert_id)"
        )
    ]


def doomed_links(db: Database, keys: KeyRange, cut: datetime | None) -> list[tuple[bytes, bytes]]:
    """The links to certificates that are not stored, or that expired before the cut.

    With no cut, those to the certificates that a removal has listed.
    """
    listed = "link.cert_id IN (SELECT cert_id FROM ingest_leaving)"
    rows = db.rows(
        "SELECT link.domain_id, link.cert_id FROM domain_certs AS link FORCE INDEX (PRIMARY) "
        f"LEFT JOIN {join_certs('link.cert_id')} WHERE {between('domain_id', *keys, 'link')} "
        f"AND (certs.cert_id IS NULL OR {'certs.expiration < %s' if cut else listed})",
        *([cut] if cut else []),
    )
    return [(domain, cert) for domain, cert in rows]


def distrust_robbed_bundles(db: Database, prune_left_stamps: bool) -> int:
    """Have the bundles read again whose live certificates may have gone with an expired issuer.

    F-PKI's prune takes those, and so did ours in map versions 1 and 2. Gives their number.
    """
    # An issuer that another program stored is listed without its expiration, and may be gone.
    first_expiry = db.value(
        "SELECT MIN(COALESCE(issuer.expiration, certs.expiration, TIMESTAMP('1000-01-01'))) "
        f"FROM ingest_issuers AS issuer LEFT JOIN {join_certs('issuer.cert_id')}"
    )
    if not first_expiry:
        return 0
    if prune_left_stamps:
        return ledger.distrust_pruned_after(db, first_expiry)
    latest_cut = datetime.now(UTC) + timedelta(hours=14)  # the map server passes its local time
    return ledger.distrust_all(db) if first_expiry.replace(tzinfo=UTC) < latest_cut else 0
