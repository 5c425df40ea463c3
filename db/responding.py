"""What the responder asks of MySQL. It needs only SELECT, and holds no transaction open."""

import secrets
from collections.abc import Collection, Sequence
from dataclasses import replace
from hashlib import sha256
from typing import NamedTuple

from pymysql import MySQLError

from common.errors import IngestError
from ctmap.ids import ID_SIZE, SHARDS, shard_of
from db import aside
from db.certs import Kind
from db.connection import Database, id_set
from db.errors import code_of
from db.journal import MapState, read_journal
from db.keys import between, shard_range
from db.target import Target

PROGRAM_NAME = "ct-ingest respond"
PATIENCE = 5  # seconds for a query
_NO_TABLE = 1146
_ROOT = "(SELECT key32 FROM root LIMIT 1)"


class Unprovable(IngestError):
    """The message goes to clients, so it names nothing of this machine."""


class Served(NamedTuple):
    """The root to serve, and the tables that hold its rows. An empty map has no root."""

    root: bytes | None
    trees: tuple[str, ...] = ("tree",)
    payloads: tuple[str, ...] = ("domain_payloads",)
    head: int = 0  # the latest one's number. Another program's root has no head


def connect(target: Target) -> Database:
    waits = dict.fromkeys(("connect_timeout", "read_timeout", "write_timeout"), PATIENCE)
    db = Database(
        replace(target, arguments=target.arguments | waits | {"program_name": PROGRAM_NAME})
    )
    # MySQL gives up on a query when we do. It takes an id that we name to stand for one row.
    db.rows(
        "SET SESSION autocommit = 1, character_set_results = binary, "
        f"lock_wait_timeout = {PATIENCE}, max_execution_time = {PATIENCE * 1000}, "
        "eq_range_index_dive_limit = 1"
    )
    return db


def has_responder(db: Database) -> bool:
    """Whether a responder, on any machine, serves this map."""
    return bool(db.user_of_lock(_presence(db.target)))


def _presence(target: Target) -> str:
    return f"ct-ingest-respond-{sha256(target.database.encode()).hexdigest()[:40]}"


class RootReader:
    """Reads the root again and again. The journal can be large, so it is read when it changes."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._db: Database | None = None
        self._checksum: int | None = None
        self._state = MapState()

    def read(self) -> Served:
        """Raises MySQLError, Unprovable, or Refused for the map of a later release."""
        if self._db:
            try:
                return self._read(self._db)
            except MySQLError:  # MySQL may have been restarted, so try a new connection
                self._db.close()
                self._db = None
        db = connect(self._target)
        try:
            db.rows("SET SESSION character_set_results = utf8mb4")
            served = self._read(db)
        except Exception:
            db.close()
            raise
        self._db = db
        return served

    def _read(self, db: Database) -> Served:
        root, checksum = self._look(db)
        while checksum != self._checksum:
            self._state, self._checksum = read_journal(db), checksum
            root, checksum = self._look(db)
        state = self._state
        if state.restoring:
            raise Unprovable("a backup is being restored")
        if state.is_switching:
            waiting = aside.present(db)
            trees = {aside.NEXT_TREE} & waiting
            payloads = {aside.NEXT_PAYLOADS, aside.CHANGED_PAYLOADS} & waiting
            root = bytes.fromhex(state.next_root or "") or None
            return Served(
                root, ("tree", *trees), ("domain_payloads", *sorted(payloads)), state.last_head
            )
        if root and len(root) != ID_SIZE:
            raise Unprovable("the map's root is damaged")
        # With no root, every name is proven absent. So the map must really be empty, or new.
        is_first_change = state.intent and not state.root
        if not root and not is_first_change and db.rows("SELECT 1 FROM domain_payloads LIMIT 1"):
            raise Unprovable("the map has domains and no root")
        return Served(root or None, head=state.last_head)

    def _look(self, db: Database) -> tuple[bytes | None, int | None]:
        """The root and the journal's checksum, of one moment."""
        # One of the responders holds the lock. When it ends, the next look of another takes it.
        name = f"'{_presence(self._target)}'"
        look = f"SELECT IF(IS_FREE_LOCK({name}), GET_LOCK({name}, 0), 0), {_ROOT}"
        try:
            _, root, checksum = db.rows(f"{look}, (SELECT CRC32(state) FROM ingest_state)")[0]
        except MySQLError as error:
            if code_of(error) != _NO_TABLE:
                raise
            (_, root), checksum = db.rows(look)[0], None  # only F-PKI has written to this map
        return root, checksum


def proof_rows(
    served: Served, nodes: Collection[bytes], domains: Collection[bytes], largest: int
) -> str:
    """The query for `Prover.add`. It leaves out the ids of a payload of over `largest` bytes."""
    selects = []
    if nodes:
        selects += [
            f"SELECT 't', key32, value, NULL FROM {table} FORCE INDEX (key_UNIQUE) "
            f"WHERE key32 IN {id_set(nodes)}"
            for table in served.trees
        ]
    if domains:
        fits = f"IFNULL(LENGTH(cert_ids), 0) + IFNULL(LENGTH(policy_ids), 0) <= {largest}"
        columns = (
            f"IF({fits}, 'p', 'l'), domain_id, IF({fits}, cert_ids, NULL), "
            f"IF({fits}, policy_ids, NULL)"
        )
        selects += [_by_key(columns, table, "domain_id", domains) for table in served.payloads]
    return " UNION ALL ".join(selects)


def document_rows(kind: Kind, ids: Sequence[bytes]) -> str:
    """The query for the id and the bytes of these certificates or policies."""
    return _by_key(f"{kind.key}, payload", kind.table, kind.key, ids)


def some_names(db: Database, most: int) -> list[bytes]:
    """The first by id, of each shard. Ids are hashes, so these are as good as random."""
    names: list[bytes] = []
    for shard in range(SHARDS):
        where = between("domain_id", *shard_range(shard))
        sql = f"SELECT domain_name FROM domains FORCE INDEX (PRIMARY) WHERE {where} LIMIT %s"
        names += [name.encode() for (name,) in db.rows(sql, -(-most // SHARDS)) if name]
        db.rows("COMMIT")  # a switch waits for open transactions
    return names[:most]


def random_names(db: Database) -> list[bytes]:
    """A few, from a random place on, or else from the start."""
    sql = "SELECT domain_name FROM domains FORCE INDEX (PRIMARY) WHERE domain_id >= %s"
    rows = db.rows(f"{sql} ORDER BY domain_id LIMIT 20", secrets.token_bytes(ID_SIZE))
    rows = rows or db.rows(f"{sql} ORDER BY domain_id LIMIT 20", b"")
    return [name.encode() for (name,) in rows if name]


def _by_key(columns: str, table: str, key: str, ids: Collection[bytes]) -> str:
    """With IN, MySQL would look for each id in the partitions of all of them."""
    if len(ids) == 1:
        (id_,) = ids
        where = f"{key} = X'{id_.hex()}' AND shard = {shard_of(id_)}"
        return f"SELECT {columns} FROM {table} WHERE {where}"
    rows = ",".join([f"ROW(X'{id_.hex()}',{shard_of(id_)})" for id_ in ids])
    return (
        f"SELECT {columns} FROM (VALUES {rows}) AS wanted (id, part) "
        f"STRAIGHT_JOIN {table} FORCE INDEX (PRIMARY) ON {key} = id AND shard = part"
    )
