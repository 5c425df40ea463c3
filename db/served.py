"""Reading the map as clients see it, also while a run changes it."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial

from ctmap.coalesce import Payloads
from ctmap.ids import NO_ID, id_array, id_list
from ctmap.tree.batch import TreeDamaged
from ctmap.tree.proof import Proof, leads_to, prove
from db import aside
from db.connection import Database
from db.domains import stored_payloads
from db.journal import read_journal
from db.tree import Batches, read_root

_TABLES = ("root", "tree", "domain_payloads", "certs", "domains", "domain_certs")


@dataclass(frozen=True)
class Answer:
    root: bytes | None
    proof: Proof
    payload: Payloads  # of the one domain
    is_valid: bool


class ServedMap:
    """One moment of the map, until the connection commits. End it soon: a switch waits for it."""

    def __init__(self, db: Database) -> None:
        db.rows("COMMIT")
        db.rows("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        db.rows("START TRANSACTION")
        # The snapshot begins once all are open, so none can be renamed or exchanged under it.
        db.rows("SELECT " + ", ".join(f"(SELECT 1 FROM {table} LIMIT 1)" for table in _TABLES))
        self._db, self.state, self._root = db, read_journal(db), read_root(db)
        batches = cache(partial(Batches, db))
        self._batch = cache(lambda table, node: batches(table)([node]))

    def answer(self, key: bytes) -> Answer:
        """Raises TreeDamaged. In a switch, each payload is that of the old root or of the new."""
        if not self.state.is_switching:
            return self._under(self._root, key)
        with suppress(TreeDamaged):
            if (old := self._under(self._root, key)).is_valid:
                return old
        table = aside.NEXT_TREE if aside.NEXT_TREE in aside.present(self._db) else "tree"
        return self._under(bytes.fromhex(self.state.next_root or "") or None, key, table)

    def _under(self, root: bytes | None, key: bytes, table: str = "tree") -> Answer:
        found = prove(root, key, lambda nodes: self._batch(table, nodes[0]))
        payload = stored_payloads(self._db, id_array([key]))
        if found.key != key and self.state.intent:  # a new domain's payload is ahead of the root
            payload = Payloads(payload.domains, [b""], [b""])
        (value,) = id_list(payload.hashes()[2])
        proven = found.value if found.key == key else NO_ID
        return Answer(root, found, payload, value == proven and leads_to(root, key, found))
