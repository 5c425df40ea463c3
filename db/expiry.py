"""The list of certificates that expire soon, since `certs` has no index on expiry.

A certificate goes from `ingest_expiring` to `ingest_unlinked` with the wave that unlinks it. It is
deleted later, when no client can still hold a proof that names it.
"""

from collections.abc import Sequence
from datetime import UTC, datetime

from ctmap.certificate import read_fields
from ctmap.ids import Records, digests, id_list
from db import census
from db.certs import CERTS, cert_columns
from db.connection import Database
from db.domains import delete_links, mark_dirty
from db.keys import KeyRange, between, bounds, delete, fetch, in_chunks
from db.loader import load
from db.setup import table_engines

_AT_ONCE = 2000


def list_stored(db: Database, keys: KeyRange, until: datetime) -> None:
    """List the certificates of this range that expire before that time. It needs no lock."""
    db.write(
        "INSERT IGNORE INTO ingest_expiring SELECT expiration, cert_id FROM certs "
        f"WHERE {between('cert_id', *keys)} AND expiration < %s",
        until,
    )
    db.commit()


def list_new(db: Database, certificates: Records) -> None:
    """These are about to be linked, so none of them may be deleted as unlinked."""
    columns = cert_columns(certificates, ())
    load(db, "ingest_expiring", {name: columns[name] for name in ("expiration", "cert_id")})
    _forget_unlinked(db, id_list(certificates["key"]))


def count_due(db: Database, cut: datetime, most: int) -> int:
    due = f"SELECT 1 FROM ingest_expiring WHERE expiration < %s LIMIT {most}"
    return int(db.value(f"SELECT COUNT(*) FROM ({due}) AS due", cut))


def latest_due(db: Database, cut: datetime) -> datetime | None:
    sql = "SELECT MAX(expiration) FROM ingest_expiring WHERE expiration < %s"
    latest: datetime | None = db.value(sql, cut)
    return latest


def unlink_due(db: Database, keys: KeyRange, cut: datetime, wave: int, link_looked_up: bool) -> int:
    """Delete the links of this range's due certificates, and mark their domains. Gives how many."""
    count, start = 0, datetime(1000, 1, 1, tzinfo=UTC)
    while due := db.rows(
        "SELECT expiration, cert_id FROM ingest_expiring WHERE expiration >= %s "
        f"AND expiration < %s AND {bounds('cert_id', *keys)} ORDER BY expiration LIMIT {_AT_ONCE}",
        *(start, cut),
    ):
        # The names give the links. The index of `domain_certs` would read a page of each shard.
        stored = fetch(db, "certs", "cert_id", "payload", sorted(id_ for _, id_ in due))
        fields = read_fields([der or b"" for _, der in stored], link_looked_up=link_looked_up)
        owners = (stored[number][0] for number in fields.owners.tolist())
        links = sorted(set(zip(id_list(digests(fields.names)), owners, strict=True)))
        mark_dirty(db, {domain for domain, _ in links})
        delete_links(db, CERTS, links)
        ids = sorted(id_ for id_, _ in stored)
        load(db, "ingest_unlinked", {"cert_id": ids, "wave": [b"%d" % wave] * len(ids)})
        db.write("DELETE FROM ingest_expiring WHERE (expiration, cert_id) IN %s", due)
        db.commit()
        count, start = count + len(stored), due[-1][0]
    return count


def count_unlinked(db: Database, last_wave: int, most: int) -> int:
    listed = f"SELECT 1 FROM ingest_unlinked WHERE wave <= %s LIMIT {most}"
    return int(db.value(f"SELECT COUNT(*) FROM ({listed}) AS listed", last_wave))


def delete_unlinked(db: Database, keys: KeyRange, last_wave: int) -> None:
    """Those that this wave or an earlier one unlinked. An issuer stays: a live child needs it."""
    low, high = keys
    while rows := db.rows(
        "SELECT cert_id, issuer.cert_id IS NULL FROM ingest_unlinked AS unlinked "
        "LEFT JOIN ingest_issuers AS issuer USING (cert_id) WHERE wave <= %s "
        f"AND {bounds('unlinked.cert_id', low, high)} ORDER BY cert_id LIMIT {_AT_ONCE}",
        last_wave,
    ):
        census.add(db, -delete(db, "certs", "cert_id", [id_ for id_, goes in rows if goes]))
        _forget_unlinked(db, [id_ for id_, _ in rows])
        db.commit()
        low = rows[-1][0] + b"\0"


def unlinked_in(db: Database, keys: KeyRange) -> set[bytes]:
    """A map of an earlier version has none."""
    if "ingest_unlinked" not in table_engines(db):
        return set()
    sql = f"SELECT cert_id FROM ingest_unlinked WHERE {bounds('cert_id', *keys)}"
    return {id_ for (id_,) in db.rows(sql)}


def _forget_unlinked(db: Database, ids: Sequence[bytes]) -> None:
    for chunk in in_chunks(ids):
        db.write(f"DELETE FROM ingest_unlinked WHERE cert_id IN {chunk}")
