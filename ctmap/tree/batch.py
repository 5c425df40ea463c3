"""A batch: one row of `tree`, which holds the four levels below a node."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from common.errors import IngestError
from ctmap.ids import ID, NO_ID

LEVELS = 4
SLOTS = 31  # slot 0 is the batch's own node
INTERIOR, LEAF, LEAF_PART = 0, 1, 2
EMPTY = b"\0"  # the hash of a subtree with no key

ENTRY = np.dtype([("hash", ID), ("kind", "u1")])
# A leaf has a key and a value, and finds its depth when the tree is built.
# A closed subtree has its path (padded with zeros) as key, its hash as value, and a depth.
ITEM = np.dtype([("key", ID), ("value", ID), ("depth", "<i2"), ("kind", "u1")])
_OWN_LEAF = NO_ID + bytes([LEAF])
Fetch = Callable[[Sequence[bytes]], Mapping[bytes, bytes]]

# Slot i is bit i - 1 from the top. The last bit says that slot 0 is a leaf.
_BITS = [1, *(1 << (32 - slot) for slot in range(1, SLOTS))]


class TreeDamaged(IngestError):
    def __init__(self, node: str) -> None:
        super().__init__(node)

    def __str__(self) -> str:
        return f"The tree row {self.args[0]} is missing or damaged. Run `ingest verify --repair`."


def slots_of(node: bytes, value: bytes) -> dict[int, bytes]:
    """The entry in each used slot of this batch: a hash, then its kind."""
    bitmap, size = int.from_bytes(value[:4]), ENTRY.itemsize
    used = [slot for slot in range(1, SLOTS) if bitmap & _BITS[slot]]
    if len(value) != 4 + len(used) * size:
        raise TreeDamaged(node.hex())
    stored = {slot: value[4 + at * size : 4 + (at + 1) * size] for at, slot in enumerate(used)}
    return {0: _OWN_LEAF, **stored} if bitmap & _BITS[0] else stored
