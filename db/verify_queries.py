"""What `verify` reads, and the single rows that a repair corrects."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta

from pymysql import MySQLError
from sqlalchemy import ColumnElement, Table, func, select, update

from common.text import printable
from ctmap.ids import shard_of
from db.catalog import stored_procedures
from db.connection import Database, Row
from db.errors import DENIED, code_of
from db.keys import KeyRange, between, has_rows, in_chunks, matching
from db.ledger import DISTRUSTED
from db.procedures import PROCEDURES
from db.schema import tables
from db.setup import table_engines

_CERTS, _ISSUERS, _LINKS = tables.certs, tables.ingest_issuers, tables.domain_certs
_EPOCH = datetime.fromtimestamp(0, UTC)
_NO_SUCH_PROCEDURE = 1305

INDEXED_TABLES = {"certs", "domains", "domain_certs", "domain_payloads", "tree"}
INDEXED_TABLES |= {"policies", "domain_policies"}

# For `rows_in` and `first_rows`: a table, its key and the other columns.
Columns = tuple[str, str, str]
CERTIFICATES = (
    "certs",
    "cert_id",
    "parent_id, TIMESTAMPDIFF(SECOND, '1970-01-01', expiration), payload",
)
NAMES = "domains", "domain_id", "CAST(domain_name AS BINARY)"
PAYLOADS = "domain_payloads", "domain_id", "cert_ids, cert_ids_id, policy_ids, policy_ids_id"
POLICY_LINKS = "domain_policies", "domain_id", "policy_id"


def _select(columns: Columns, keys: KeyRange) -> str:
    table, key, others = columns
    return f"SELECT {key}, {others} FROM {table} FORCE INDEX (PRIMARY) WHERE {between(key, *keys)}"


def rows_in(db: Database, columns: Columns, keys: KeyRange) -> Sequence[Row]:
    return db.rows(_select(columns, keys))


def stream_in(db: Database, columns: Columns, keys: KeyRange) -> Iterator[Row]:
    return db.stream(_select(columns, keys))


def first_rows(db: Database, columns: Columns, keys: KeyRange, most: int) -> Sequence[Row]:
    return db.rows(f"{_select(columns, keys)} ORDER BY {columns[1]} LIMIT {most}")


def joined_links(db: Database, keys: KeyRange) -> bytes:
    """Each link as its domain's id and then its certificate's, in no order."""
    joined: bytes | None = db.value(
        "SELECT GROUP_CONCAT(RPAD(domain_id, 32, X'00'), RPAD(cert_id, 32, X'00') SEPARATOR '') "
        f"FROM domain_certs FORCE INDEX (PRIMARY) WHERE {between('domain_id', *keys)}"
    )
    return joined or b""


def domains_of(db: Database, cert: bytes) -> set[bytes]:
    return {id_ for (id_,) in db.rows(select(_LINKS.c.domain_id).where(_LINKS.c.cert_id == cert))}


def is_linked(db: Database, domains: Sequence[bytes], cert: bytes) -> bool:
    """To any of these sorted domains."""
    own = (f"{where} AND cert_id = X'{cert.hex()}'" for where in matching("domain_id", domains))
    return any(has_rows(db, _LINKS.name, where) for where in own)


def listed_issuers(db: Database, ids: Sequence[bytes]) -> set[bytes]:
    sql = "SELECT cert_id FROM ingest_issuers WHERE cert_id IN "
    return {id_ for chunk in in_chunks(ids) for (id_,) in db.rows(sql + chunk)}


def issuer_copies(db: Database) -> list[tuple[bytes, bytes | None, int]]:
    """The id, parent and expiry of each chain member that we have read, pruned ones too."""
    if _ISSUERS.name not in table_engines(db):
        return []
    c = _ISSUERS.c
    rows = db.rows(select(c.cert_id, c.parent_id, c.expiration).where(c.expiration.is_not(None)))
    return [(id_, up, int(end.replace(tzinfo=UTC).timestamp())) for id_, up, end in rows]


def has_tree_row(db: Database, node: bytes) -> bool:
    return bool(db.rows(select(1).where(tables.tree.c.key32 == node)))


def count_distrusted(db: Database) -> int:
    """The bundles whose certificates a crash of MyISAM may have taken."""
    bundles = tables.ingest_bundles
    if bundles.name not in table_engines(db):
        return 0
    return int(db.value(select(func.count()).where(bundles.c.pruned_at == DISTRUSTED)))


def faults_of_table(db: Database, table: str) -> list[str]:
    rows = db.rows(f"CHECK TABLE {table}")
    is_sound = rows[-1][2:] == ("status", "OK")
    return [] if is_sound else [printable(text) for _, _, _, text in rows]


def missing_procedures(db: Database) -> list[str] | None:
    """None for a user who would not see them."""
    if table_engines(db)["certs"] != "innodb":
        return []
    if not (missing := sorted(PROCEDURES.keys() - stored_procedures(db).keys())):
        return []
    try:
        db.rows("CALL ingest_no_such_procedure()")  # MySQL checks the grant first
    except MySQLError as error:
        if code_of(error) in DENIED:
            return None
        if code_of(error) != _NO_SUCH_PROCEDURE:
            raise
    return missing


def _is(table: Table, cert: bytes) -> ColumnElement[bool]:
    return (table.c.cert_id == cert) & (table.c.shard == shard_of(cert))


def set_expiry(db: Database, cert: bytes, expiry: int) -> None:
    expiration = _EPOCH + timedelta(seconds=expiry)
    db.write(update(_CERTS).where(_is(_CERTS, cert)).values(expiration=expiration))


def set_parent(db: Database, cert: bytes, parent: bytes) -> None:
    stored = parent if any(parent) else None
    db.write(update(_CERTS).where(_is(_CERTS, cert)).values(parent_id=stored))
