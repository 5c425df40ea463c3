"""The tables, defined once: F-PKI's, exactly, and our own beside them."""

from types import SimpleNamespace
from typing import Any

from sqlalchemy import (
    CHAR,
    VARBINARY,
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    Computed,
    DateTime,
    Index,
    MetaData,
    PrimaryKeyConstraint,
    String,
    Table,
    UniqueConstraint,
    false,
)
from sqlalchemy.dialects.mysql import BLOB, LONGBLOB, TINYINT, VARCHAR

from ctmap.ids import SHARDS

SCHEMA_VERSION = 3
ONE_ROOT = "PK_RestrictToOneRootValue"
_ID = VARBINARY(32)
# A file's name has up to 255 characters. Those of a bundle are ASCII.
_LOG, _PATH = VARBINARY(1024), VARBINARY(300)
_BINARY = {"mysql_charset": "binary", "mysql_collate": "binary"}


def _column(name: str, kind: Any, **options: Any) -> Column[Any]:
    return Column(name, kind, **{"nullable": False, "autoincrement": False, **options})


def _optional(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, nullable=True)


def map_tables(engine: str) -> list[Table]:
    """F-PKI's tables. MySQL 8 cannot partition MyISAM."""
    metadata = MetaData()

    def sharded(name: str, key: str, *rest: Any, also_key: tuple[str, ...] = ()) -> Table:
        shard = Column("shard", TINYINT(unsigned=True), Computed(f"ORD(LEFT({key}, 1)) >> 3", True))
        partitions = {"mysql_partition_by": "HASH (shard)", "mysql_partitions": str(SHARDS)}
        options: dict[str, Any] = {**_BINARY, **(partitions if engine == "innodb" else {})}
        primary = PrimaryKeyConstraint(key, "shard", *also_key)
        columns = (_column(key, _ID), shard, *rest)
        return Table(name, metadata, *columns, primary, mysql_engine=engine, **options)

    for objects, key in (("certs", "cert_id"), ("policies", "policy_id")):
        sharded(
            objects,
            key,
            _optional("parent_id", _ID),
            _column("expiration", DateTime),
            _optional("payload", LONGBLOB),
        )
        sharded(
            f"domain_{objects}", "domain_id", _column(key, _ID), Index(key, key), also_key=(key,)
        )
    sharded(
        "domains",
        "domain_id",
        _optional("domain_name", VARCHAR(300, collation="ascii_bin")),
        Index("domain_name", "domain_name"),
    )
    sharded(
        "domain_payloads",
        "domain_id",
        _optional("cert_ids", LONGBLOB),
        _optional("cert_ids_id", _ID),
        _optional("policy_ids", LONGBLOB),
        _optional("policy_ids_id", _ID),
    )
    sharded(
        "dirty",
        "domain_id",
        _column("coalesced", Boolean, server_default=false()),
        Index("dirty_coalesced", "coalesced"),
    )
    _plain(
        metadata,
        "tree",
        _column("key32", _ID),
        _column("value", LONGBLOB),
        _column("id", BigInteger, primary_key=True, autoincrement=True),
        UniqueConstraint("key32", name="key_UNIQUE"),
        engine=engine,
    )
    _plain(
        metadata,
        "root",
        _column("key32", _ID),
        _column("single_row_pk", CHAR(25), primary_key=True, server_default=ONE_ROOT),
        CheckConstraint(f"single_row_pk = '{ONE_ROOT}'"),
    )
    _plain(
        metadata,
        "ctlog_server_last_status",
        _column("url_hash", _ID, primary_key=True),
        _optional("size", BigInteger),
        _optional("sth", BLOB),
    )
    return list(metadata.tables.values())


def own_tables() -> list[Table]:
    """The formats page says what each holds. `ingest_state` is made last, so it proves the rest."""
    metadata = MetaData()

    def bundle_key() -> list[Column[Any]]:
        return [_column("log", _LOG, primary_key=True), _column("bundle", _PATH, primary_key=True)]

    numbers = ("size", "mtime_ns", "wave", "row_count", "expired", "rejected", "warnings")
    _plain(
        metadata,
        "ingest_bundles",
        *bundle_key(),
        *(_column(name, BigInteger) for name in numbers),
        _column("checksum", VARBINARY(64)),
        _column("as_of", DateTime),
        _optional("pruned_at", DateTime),
        _column("ingested_at", DateTime),
        # NULL in the rows that schema version 1 wrote.
        _optional("ingested", BigInteger),
        _optional("covered", LONGBLOB),
        _optional("earliest_expiry", DateTime),
        _optional("unfindable", BigInteger),
        _optional("place", BigInteger),
    )
    _plain(
        metadata,
        "ingest_logs",
        _column("log", _LOG, primary_key=True),
        _column("covered", LONGBLOB),
    )
    _plain(
        metadata,
        "ingest_findings",
        *bundle_key(),
        _column("number", BigInteger, primary_key=True),
        _column("kind", String(16)),
        _column("line", BigInteger),
        _optional("log_index", String(40)),
        _column("reason", BLOB),
    )
    _plain(
        metadata,
        "ingest_issuers",
        _column("cert_id", _ID, primary_key=True),
        _optional("parent_id", _ID),
        _optional("expiration", DateTime),
        _optional("payload", LONGBLOB),
    )
    _plain(metadata, "ingest_watched", _column("cert_id", _ID, primary_key=True))
    _plain(metadata, "ingest_leaving", _column("cert_id", _ID, primary_key=True))
    _plain(metadata, "ingest_affected", _column("cert_id", _ID, primary_key=True))
    _plain(
        metadata,
        "ingest_expiring",
        _column("expiration", DateTime, primary_key=True),
        _column("cert_id", _ID, primary_key=True),
    )
    _plain(
        metadata,
        "ingest_unlinked",
        _column("cert_id", _ID, primary_key=True),
        _column("wave", BigInteger),
    )
    _plain(
        metadata,
        "ingest_stamp",
        _column("id", TINYINT, primary_key=True),
        _column("pruned_at", DateTime),
    )
    _plain(
        metadata,
        "ingest_overwritten",
        _column("cert_id", _ID, primary_key=True),
        _column("wave", BigInteger),
    )
    _plain(
        metadata,
        "ingest_obsolete",
        _column("number", BigInteger, primary_key=True, autoincrement=True),
        _column("tree_ids", LONGBLOB),
    )
    _plain(
        metadata,
        "ingest_pieces",
        _column("name", VARBINARY(255), primary_key=True),
        _optional("result", LONGBLOB),
    )
    _plain(
        metadata,
        "ingest_rebuilt",
        _column("file", VARBINARY(160), primary_key=True),
        _column("size", BigInteger),
        _column("in_full_pages", BigInteger),
    )
    _plain(
        metadata,
        "ingest_disks",
        _column("noted_at", DateTime, primary_key=True),
        _column("role", VARBINARY(16), primary_key=True),
        _column("taken", BigInteger),
        _column("room", BigInteger),
    )
    _plain(
        metadata,
        "ingest_census",
        _column("number", BigInteger, primary_key=True, autoincrement=True),
        _column("certs", BigInteger),
        _optional("witness", _ID),  # the count holds only once this certificate is stored
    )
    _plain(
        metadata,
        "ingest_sightings",
        _column("number", BigInteger, primary_key=True, autoincrement=True),
        _column("issuance", _ID, unique=True),  # which a precertificate shares with its certificate
        _column("seen", DateTime, index=True),
        _column("kept_from", DateTime, index=True),  # its expiry, or `seen` if that is later
        _column("domain", VARBINARY(255)),
        _column("log", _LOG),
        _column("log_index", BigInteger),
        _column("of_first_load", Boolean),
        _column("der", LONGBLOB),
    )
    _plain(
        metadata,
        "ingest_told",
        _column("receiver", _ID, primary_key=True),
        _column("number", BigInteger),
    )
    _plain(
        metadata,
        "ingest_updates",
        _column("id", TINYINT, primary_key=True),
        _column("coalesced", Boolean),
        _optional("dirty_file", BigInteger),
    )
    _plain(
        metadata,
        "ingest_heads",
        _column("number", BigInteger, primary_key=True),
        _column("hash", _ID),
        *(_column(name, BigInteger) for name in ("time", "since", "as_of")),  # Unix seconds
        _optional("root", _ID),
        _column("link_looked_up", Boolean),
        _column("logs_hash", _ID),
        Index("time", "time"),
    )
    _plain(
        metadata,
        "ingest_head_logs",
        _column("slot", BigInteger, primary_key=True),
        _column("number", BigInteger, primary_key=True),
        _column("base", BigInteger),  # the number of the row that has the whole text
        _column("text", LONGBLOB),
    )
    _plain(
        metadata,
        "ingest_state",
        _column("id", TINYINT, primary_key=True),
        _column("version", BigInteger),
        _column("state", LONGBLOB),
    )
    return list(metadata.tables.values())


def _plain(metadata: MetaData, name: str, *parts: Any, engine: str = "innodb") -> Table:
    options: dict[str, Any] = {**_BINARY, "mysql_engine": engine}
    return Table(name, metadata, *parts, **options)


# For statements: `select(tables.root.c.key32)`.
tables = SimpleNamespace(**{table.name: table for table in (*map_tables("innodb"), *own_tables())})
