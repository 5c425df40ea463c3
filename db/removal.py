"""What the removal of a log deletes."""

import os
from collections.abc import Iterable, Iterator, Sequence

from sqlalchemy import delete

from ctmap.ids import ID_SIZE
from db import coverage, ledger
from db.connection import Database, Row
from db.keys import KeyRange, between, bounds, in_chunks
from db.loader import load
from db.schema import tables

_CERTS_AT_ONCE = 20_000
_BUNDLES, _FINDINGS, _LOGS = tables.ingest_bundles, tables.ingest_findings, tables.ingest_logs
_STATUS = tables.ctlog_server_last_status


def stored_pages(db: Database, keys: KeyRange) -> Iterator[Sequence[Row]]:
    """Each certificate's id and parent, in key order."""
    low, high = keys
    while rows := db.rows(
        "SELECT cert_id, parent_id FROM certs FORCE INDEX (PRIMARY) "
        f"WHERE {between('cert_id', low, high)} AND LENGTH(cert_id) = {ID_SIZE} "
        f"ORDER BY cert_id LIMIT {_CERTS_AT_ONCE}"
    ):
        yield rows
        low = rows[-1][0] + b"\0"


def list_as_leaving(db: Database, ids: Sequence[bytes]) -> None:
    load(db, "ingest_leaving", {"cert_id": ids})


def issuers_in(db: Database, keys: KeyRange) -> list[bytes]:
    sql = f"SELECT cert_id FROM ingest_issuers WHERE {bounds('cert_id', *keys)} ORDER BY cert_id"
    return [id_ for (id_,) in db.rows(sql)]


def forget_issuers(db: Database, ids: Sequence[bytes]) -> None:
    for chunk in in_chunks(ids):
        db.write(f"DELETE FROM ingest_issuers WHERE cert_id IN {chunk}")


def unlink(db: Database, certs: Sequence[bytes]) -> None:
    for chunk in in_chunks(certs):
        db.write(f"DELETE FROM domain_certs WHERE cert_id IN {chunk}")


def forget_log(db: Database, log: str) -> None:
    for table in (_BUNDLES, _FINDINGS):
        db.write(delete(table).where(table.c.log == os.fsencode(log)))
    _renew_position(db, log)


def forget_bundles(db: Database, bundles: Sequence[tuple[str, str]]) -> None:
    """Each is a log and a name. They become pending again."""
    for log, name in bundles:
        for table in (_BUNDLES, _FINDINGS):
            db.write(delete(table).where(table.c.log == os.fsencode(log), table.c.bundle == name))
    for log in sorted({log for log, _ in bundles}):
        _renew_position(db, log)


def forget_fetches_of_map_server(db: Database, logs: Iterable[str]) -> None:
    """It then goes on from where the ledger ends, and so fetches again what was dropped."""
    db.write(delete(_STATUS))
    for log in logs:
        _renew_position(db, log)


def distrust(db: Database, log: str) -> None:
    """Have its bundles read again."""
    its = _BUNDLES.update().where(_BUNDLES.c.log == os.fsencode(log))
    db.write(its.values(pruned_at=ledger.DISTRUSTED))


def _renew_position(db: Database, log: str) -> None:
    db.write(delete(_LOGS).where(_LOGS.c.log == os.fsencode(log)))
    db.write(delete(_STATUS).where(_STATUS.c.url_hash.in_(coverage.url_hashes(log))))
    ledger.refresh_log_sizes(db, log)
