"""A batch: one row of `tree`, which holds the four levels below a node."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from ctmap.errors import IngestError
from ctmap.ids import ID, NO_ID, Indexes, first_of_each, sizes_of, split

LEVELS = 4
SLOTS = 31  # slot 0 is the batch's own node
FIRST_BOTTOM_SLOT = 15
INTERIOR, LEAF, LEAF_PART = 0, 1, 2
EMPTY = b"\0"  # the hash of a subtree with no key

ENTRY = np.dtype([("hash", ID), ("kind", "u1")])
_OWN_LEAF = NO_ID + bytes([LEAF])
Entries = NDArray[np.void]
Fetch = Callable[[Sequence[bytes]], Mapping[bytes, bytes]]

# Slot i is bit i - 1 from the top. The last bit says that slot 0 is a leaf.
_BITS = np.array([1, *(1 << (32 - slot) for slot in range(1, SLOTS))], np.uint32)


class TreeDamaged(IngestError):
    def __init__(self, node: str) -> None:
        super().__init__(node)

    def __str__(self) -> str:
        return f"The tree row {self.args[0]} is missing or damaged. Run `ingest verify --repair`."


def encode(batches: Indexes, slots: Indexes, entries: Entries) -> list[bytes]:
    """The values of batches 0, 1, ... from their used slots. Slot 0 only marks a leaf."""
    if not len(batches):
        return []
    order = np.argsort(batches * SLOTS + slots)
    batches, slots = batches[order], slots[order]
    bitmaps = np.bitwise_or.reduceat(_BITS[slots], np.flatnonzero(first_of_each(batches)))
    stored = slots > 0
    body = entries.take(order[stored]).tobytes()
    bodies = split(body, np.bincount(batches[stored]) * ENTRY.itemsize)
    return list(map(bytes.__add__, bitmaps.astype(">u4").view("V4").tolist(), bodies))


def decode(hashes: Sequence[bytes], fetch: Fetch) -> tuple[Indexes, Indexes, Entries]:
    """Read these batches. Gives each used slot's batch number, slot number and entry."""
    found = fetch(hashes)
    values = [found.get(node, b"") for node in hashes]
    bitmaps = np.frombuffer(b"".join([value[:4].ljust(4, b"\0") for value in values]), ">u4")
    used = bitmaps[:, None] & _BITS != 0
    sound = sizes_of(values) == 4 + used[:, 1:].sum(axis=1) * ENTRY.itemsize
    if not sound.all():
        raise TreeDamaged(hashes[int(np.argmin(sound))].hex())
    batches, slots = np.nonzero(used)
    # Slot 0 has no stored entry, so it takes one from the end.
    stored = np.frombuffer(b"".join([*[value[4:] for value in values], _OWN_LEAF]), ENTRY)
    return batches, slots, stored.take(np.where(slots > 0, np.cumsum(slots > 0) - 1, -1))
