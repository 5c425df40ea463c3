"""Finding all that lies below some certificates, although `parent_id` has no index.

`ingest_issuers` lists every certificate that is a parent, so the generations are followed
within that short list, and one scan of `certs` then finds the leaves.
"""

from collections.abc import Sequence

from sqlalchemy import select, update

from ctmap.ids import ID_SIZE
from db.certs import stored_parents
from db.connection import Database
from db.keys import KeyRange, between, bounds
from db.loader import load
from db.schema import tables

CERTS_AT_ONCE = 20_000
_ISSUERS = tables.ingest_issuers
_AFTER_ALL_IDS = b"\xff" * (ID_SIZE + 1)
_ADD = "INSERT IGNORE INTO ingest_affected SELECT certs.cert_id FROM"


def join_certs(id_: str) -> str:
    """The table and condition that find a certificate in its own partition."""
    return f"certs ON certs.cert_id = {id_} AND certs.shard = ORD({id_}) >> 3"


def parents_in(db: Database, keys: KeyRange) -> list[bytes]:
    where = f"{between('cert_id', *keys)} AND LENGTH(parent_id) = {ID_SIZE}"
    where += " AND cert_id NOT IN (SELECT cert_id FROM ingest_leaving)"
    return [id_ for (id_,) in db.rows(f"SELECT DISTINCT parent_id FROM certs WHERE {where}")]


def record_parents(db: Database, parents: Sequence[bytes]) -> None:
    """List these sorted ids as issuers, and watch for those that are not stored."""
    load(db, "ingest_issuers", {"cert_id": parents})
    stored = stored_parents(db, parents)
    watch(db, [parent for parent in parents if parent not in stored])


def watch(db: Database, ids: Sequence[bytes]) -> None:
    """When one of these is stored or changed, all domains below it are coalesced again."""
    load(db, "ingest_watched", {"cert_id": ids})


def affect_watched(db: Database) -> int:
    return db.write(f"{_ADD} ingest_watched AS w STRAIGHT_JOIN {join_certs('w.cert_id')}")


def forget_watched(db: Database) -> None:
    db.write("DELETE w FROM ingest_watched AS w STRAIGHT_JOIN ingest_affected USING (cert_id)")


def affect_issuers_below(db: Database) -> bool:
    """Add the issuers below the affected ones. Returns whether any issuer is affected."""
    while db.write(
        f"{_ADD} ingest_issuers AS issuer STRAIGHT_JOIN {join_certs('issuer.cert_id')} "
        "STRAIGHT_JOIN ingest_affected AS above ON above.cert_id = certs.parent_id"
    ):
        pass
    sql = "SELECT 1 FROM ingest_issuers STRAIGHT_JOIN ingest_affected USING (cert_id) LIMIT 1"
    return bool(db.value(sql))


def affect_children(db: Database, keys: KeyRange) -> None:
    db.write(
        f"{_ADD} certs STRAIGHT_JOIN ingest_affected AS above ON above.cert_id = certs.parent_id "
        f"WHERE {between('cert_id', *keys, 'certs')}"
    )


def dirty_affected_domains(db: Database, shard: int) -> None:
    """Commits as it goes: one issuer can have most of the map below it."""
    ids, low = tables.ingest_affected.c.cert_id, b""
    while low != _AFTER_ALL_IDS:
        rest = select(ids).where(ids >= low).order_by(ids)
        high = db.value(rest.offset(CERTS_AT_ONCE).limit(1)) or _AFTER_ALL_IDS
        db.write(
            "REPLACE INTO dirty (domain_id) SELECT link.domain_id FROM ingest_affected AS affected "
            "STRAIGHT_JOIN domain_certs AS link FORCE INDEX (cert_id) "
            "ON link.cert_id = affected.cert_id "
            f"WHERE link.shard = {shard} AND {bounds('affected.cert_id', low, high)}"
        )
        db.commit()
        low = high


def listed_in(db: Database, table: str, keys: KeyRange) -> list[bytes]:
    """The certificates of this range in `ingest_affected` or `ingest_leaving`."""
    ids = getattr(tables, table).c.cert_id
    within = select(ids).where(ids >= keys[0], ids < keys[1])
    return [id_ for (id_,) in db.rows(within.order_by(ids))]


def copy_issuers_parents(db: Database, keys: KeyRange) -> None:
    """Make the parents in `ingest_issuers` those in `certs`: a later chain may name another."""
    for id_, parent in db.rows(
        "SELECT issuer.cert_id, certs.parent_id FROM ingest_issuers AS issuer "
        f"STRAIGHT_JOIN {join_certs('issuer.cert_id')} WHERE {bounds('issuer.cert_id', *keys)} "
        "AND issuer.payload IS NOT NULL AND NOT issuer.parent_id <=> certs.parent_id"
    ):
        db.write(update(_ISSUERS).where(_ISSUERS.c.cert_id == id_).values(parent_id=parent))


def restore_issuer(db: Database, id_: bytes) -> bool:
    """Store it from our own copy, if we have a sound one."""
    return bool(
        db.write(
            "REPLACE INTO certs (cert_id, parent_id, expiration, payload) SELECT * "
            "FROM ingest_issuers WHERE cert_id = %s AND UNHEX(SHA2(payload, 256)) = cert_id",
            id_,
        )
    )
