"""What a prune would take, and what the ledger must know about that."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Select, func, select

from ctmap.ids import NO_ID
from db.certs import parent_or_none
from db.connection import Database, Row
from db.descent import KeyRange, join_certs
from db.keys import bounds, fetch
from db.schema import tables

_SAMPLE = 5000


@dataclass(frozen=True)
class PruneCount:
    """Numbers of certificates."""

    expired: int
    descendants: int  # not expired themselves
    total: int

    @property
    def deleted(self) -> int:
        return self.expired + self.descendants

    @property
    def share(self) -> float:
        return self.deleted / self.total if self.total else 0.0


def count_prune(db: Database, cut: datetime) -> PruneCount:
    """Exact, from one scan of `certs`. It writes nothing, and needs only F-PKI's tables."""
    return _count(db, db.rows(_by_parent(tables.certs, cut)), cut)


def estimate_share(db: Database, cut: datetime) -> float:
    """`count_prune(...).share`, quickly. Ids are hashes, so the lowest are a fair sample."""
    c = tables.certs.c
    sample = select(c.parent_id, c.expiration).order_by(c.cert_id).limit(_SAMPLE).subquery()
    return _count(db, db.rows(_by_parent(sample, cut)), cut).share


def _by_parent(certs: Any, cut: datetime) -> Select[Any]:
    """Each parent, with the number of its children and of the expired ones among them."""
    c = certs.c
    return select(c.parent_id, func.count(), func.sum(c.expiration < cut)).group_by(c.parent_id)


def _count(db: Database, families: Sequence[Row], cut: datetime) -> PruneCount:
    doomed = _doomed(db, (parent for parent, _, _ in families), cut)
    return PruneCount(
        expired=sum(int(expired) for _, _, expired in families),
        descendants=sum(size - int(expired) for id_, size, expired in families if id_ in doomed),
        total=sum(size for _, size, _ in families),
    )


def _doomed(db: Database, issuers: Iterable[bytes | None], cut: datetime) -> set[bytes]:
    """Those of the issuers and their ancestors that have expired or lie below one that has."""
    children: dict[bytes, list[bytes]] = {}
    seen, doomed, limit = {NO_ID}, set(), cut.replace(tzinfo=None)
    wanted = set(map(parent_or_none, issuers))
    while wanted := wanted - seen:
        seen |= wanted
        rows = fetch(db, "certs", "cert_id", "parent_id, expiration", sorted(wanted))
        for id_, parent, _ in rows:
            children.setdefault(parent_or_none(parent), []).append(id_)
        doomed |= {id_ for id_, _, expiration in rows if expiration < limit}
        wanted = {parent_or_none(parent) for _, parent, _ in rows}
    generation = doomed
    while generation := {id_ for each in generation for id_ in children.get(each, ())} - doomed:
        doomed |= generation
    return doomed


def losses_in(db: Database, keys: KeyRange, cut: datetime) -> tuple[datetime, datetime] | None:
    """The latest expiry in this range of `ingest_affected`, and the stamp for the ledger.

    The stamp is the earliest as-of time at which a run would keep none of them. That is just
    after the last expiry, unless one is an issuer or has not expired: then it is the cut.
    """
    latest_expiry, stamp = db.rows(
        "SELECT MAX(certs.expiration), MAX(IF(certs.expiration < %s AND issuer.cert_id IS NULL, "
        "certs.expiration + INTERVAL 1 SECOND, CAST(%s AS DATETIME))) "
        f"FROM ingest_affected AS affected STRAIGHT_JOIN {join_certs('affected.cert_id')} "
        "LEFT JOIN ingest_issuers AS issuer ON issuer.cert_id = affected.cert_id "
        f"WHERE {bounds('affected.cert_id', *keys)}",
        cut,
        cut,
    )[0]
    return (latest_expiry, stamp) if stamp else None
