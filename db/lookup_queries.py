"""What `lookup` and `cert` read."""

from collections.abc import Sequence
from datetime import UTC, datetime

from sqlalchemy import func, select

from ctmap.ids import shard_of
from db.connection import Database
from db.descent import join_certs
from db.keys import KeyRange, between, fetch
from db.ledger import latest_cut
from db.schema import tables
from db.setup import table_engines

_LINKS, _BUNDLES = tables.domain_certs, tables.ingest_bundles


def stored_ders(db: Database, ids: Sequence[bytes]) -> dict[bytes, bytes]:
    """Of those of the sorted ids that are stored."""
    return {id_: der or b"" for id_, der in fetch(db, "certs", "cert_id", "payload", ids)}


def linked_certs(db: Database, domain: bytes) -> set[bytes]:
    here = _LINKS.c.domain_id == domain, _LINKS.c.shard == shard_of(domain)
    return {id_ for (id_,) in db.rows(select(_LINKS.c.cert_id).where(*here))}


def linked_that_expire(db: Database, domain: bytes, expiration: datetime) -> list[bytes]:
    """The DER of the domain's certificates with just this expiration."""
    rows = db.rows(
        "SELECT certs.payload FROM domain_certs AS link "
        f"STRAIGHT_JOIN {join_certs('link.cert_id')} "
        "WHERE link.domain_id = %s AND link.shard = %s AND certs.expiration = %s",
        *(domain, shard_of(domain), expiration),
    )
    return [der or b"" for (der,) in rows]


def domains_below(db: Database, keys: KeyRange, name: bytes) -> list[tuple[bytes, bytes]]:
    """Each domain's id and label, in any letter case. No index knows how a name ends."""
    return list(
        db.rows(
            "SELECT domain_id, CAST(domain_name AS BINARY) FROM domains FORCE INDEX (PRIMARY) "
            f"WHERE {between('domain_id', *keys)} "
            "AND CAST(RIGHT(LOWER(TRIM(TRAILING '.' FROM domain_name)), %s) AS BINARY) = %s",
            *(len(name) + 1, b"." + name),
        )
    )


def ledger_times(db: Database) -> list[datetime | None]:
    """The earliest and the latest as-of time of the bundles, and the latest prune among them."""
    if _BUNDLES.name not in table_engines(db):
        return [None, None, None]
    c = _BUNDLES.c
    (row,) = db.rows(select(func.min(c.as_of), func.max(c.as_of), latest_cut(db)))
    return [each and each.replace(tzinfo=UTC) for each in row]
