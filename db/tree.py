"""The `tree` and `root` tables, and the list of tree rows that a new root no longer needs."""

from collections.abc import Iterator, Sequence
from itertools import filterfalse

import numpy as np
from sqlalchemy import delete, func, insert, select

from db.connection import Database, Row
from db.keys import bounds, in_chunks
from db.schema import tables

_IDS_IN_A_LIST, _DELETED_AT_ONCE = 5000, 50_000
_TREE, _ROOT, _OBSOLETE = tables.tree, tables.root, tables.ingest_obsolete


class Batches:
    """Fetches batches by hash, and remembers them with their rows' ids."""

    def __init__(self, db: Database, table: str = "tree") -> None:
        self._db, self._table = db, table
        self._values: dict[bytes, bytes] = {}
        self.row_ids: dict[bytes, int] = {}

    def __call__(self, hashes: Sequence[bytes]) -> dict[bytes, bytes]:
        values = self._values
        sql = f"SELECT key32, value, id FROM {self._table} FORCE INDEX (key_UNIQUE) WHERE key32 IN "
        for chunk in in_chunks(sorted(filterfalse(values.__contains__, hashes))):
            for node, value, row_id in self._db.rows(sql + chunk):
                values[node], self.row_ids[node] = value, row_id
        return values

    def packed(self, hashes: Sequence[bytes]) -> list[bytes]:
        """Fetched batches, for another process to `unpack`."""
        return [self.row_ids[node].to_bytes(8) + self._values[node] for node in hashes]

    def unpack(self, hashes: Sequence[bytes], packed: Sequence[bytes]) -> None:
        for node, data in zip(hashes, packed, strict=True):
            self.row_ids[node], self._values[node] = int.from_bytes(data[:8]), data[8:]


def rows_between(db: Database, low: bytes, high: bytes) -> Iterator[Row]:
    """The hash, value and id of each row in a range of hashes."""
    sql = "SELECT key32, value, id FROM tree FORCE INDEX (key_UNIQUE)"
    return db.stream(f"{sql} WHERE {bounds('key32', low, high)}")


def read_root(db: Database) -> bytes | None:
    root: bytes | None = db.value(select(_ROOT.c.key32))
    return root or None


def write_root(db: Database, root: bytes | None) -> None:
    db.write(delete(_ROOT))
    if root:
        db.write(insert(_ROOT).values(key32=root))


def last_row_id(db: Database) -> int:
    return int(db.value(select(func.max(_TREE.c.id))) or 0)


def delete_rows_after(db: Database, row_id: int) -> None:
    """Each step starts where the last ended: InnoDB would walk over the deleted rows again."""
    ids, end = _TREE.c.id, last_row_id(db)
    while row_id < end:
        step_end = select(ids).where(ids > row_id).order_by(ids).offset(_DELETED_AT_ONCE - 1)
        last = db.value(step_end.limit(1)) or end
        db.write(delete(_TREE).where(ids > row_id, ids <= last))
        db.commit()
        row_id = last


def list_obsolete(db: Database, row_ids: Sequence[int]) -> None:
    packed = np.sort(np.array(row_ids, np.int64)).astype(">i8")
    for start in range(0, len(packed), _IDS_IN_A_LIST):
        piece = packed[start : start + _IDS_IN_A_LIST].tobytes()
        db.write(insert(_OBSOLETE).values(tree_ids=piece))


def obsolete_lists(db: Database) -> dict[int, int]:
    """Each list's number, and how many rows it names."""
    sizes = select(_OBSOLETE.c.number, func.length(_OBSOLETE.c.tree_ids))
    return {number: size // 8 for number, size in db.rows(sizes)}


def delete_obsolete(db: Database, number: int) -> int:
    packed = db.value(select(_OBSOLETE.c.tree_ids).where(_OBSOLETE.c.number == number))
    if not packed:
        return 0
    ids = ",".join(map(str, np.frombuffer(packed, ">i8").tolist()))
    # The hint keeps MySQL from scanning, and so from waiting on another worker's rows.
    deleted = db.write(f"DELETE tree FROM tree FORCE INDEX (PRIMARY) WHERE id IN ({ids})")
    db.write(delete(_OBSOLETE).where(_OBSOLETE.c.number == number))
    return deleted


def correct_row(db: Database, node: bytes, value: bytes) -> None:
    db.write("UPDATE tree SET value = %s WHERE key32 = %s", value, node)
