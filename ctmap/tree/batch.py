"""A batch: one row of `tree`, which holds the four levels below a node."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import chain, count

import numpy as np
from numpy.typing import NDArray

from common.errors import IngestError
from ctmap.ids import ID, NO_ID, Indexes

LEVELS = 4
SLOTS = 31  # slot 0 is the batch's own node
INTERIOR, LEAF, LEAF_PART = 0, 1, 2
EMPTY = b"\0"  # the hash of a subtree with no key

ENTRY = np.dtype([("hash", ID), ("kind", "u1")])
# A leaf has a key and a value, and finds its depth when the tree is built.
# A closed subtree has its path (padded with zeros) as key, its hash as value, and a depth.
ITEM = np.dtype([("key", ID), ("value", ID), ("depth", "<i2"), ("kind", "u1")])
_OWN_LEAF = NO_ID + bytes([LEAF])
Entries = NDArray[np.void]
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


def encode(batches: Indexes, slots: Indexes, entries: Entries) -> list[bytes]:
    """The values of batches 0, 1, ... from their used slots. Slot 0 only marks a leaf."""
    bitmaps, bodies = Counter[int](), defaultdict[int, bytes](bytes)
    for batch, slot, at in sorted(zip(batches.tolist(), slots.tolist(), count())):
        bitmaps[batch] |= _BITS[slot]
        bodies[batch] += entries[at].tobytes() if slot else b""
    return [bitmap.to_bytes(4) + bodies[batch] for batch, bitmap in bitmaps.items()]


def decode(hashes: Sequence[bytes], fetch: Fetch) -> tuple[Indexes, Indexes, Entries]:
    """Read these batches. Gives each used slot's batch number, slot number and entry."""
    found = fetch(hashes)
    read = [slots_of(node, found.get(node, b"")) for node in hashes]
    batches = np.array([number for number, slots in enumerate(read) for _ in slots], np.intp)
    entries = bytearray().join(entry for slots in read for entry in slots.values())
    return batches, np.fromiter(chain(*read), np.intp), np.frombuffer(entries, ENTRY)
