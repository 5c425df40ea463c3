"""Hashing sorted items into batches, one depth at a time from the bottom up."""

from dataclasses import dataclass

import numpy as np

from ctmap.ids import ID, Ids, Indexes, Mask, Records, digests, id_bytes, id_list
from ctmap.tree import batch
from ctmap.tree.batch import EMPTY, ENTRY, INTERIOR, LEAF, LEAF_PART, LEVELS, Entries
from ctmap.tree.items import OPEN, cut_to, joined, nibbles_at, subtrees

_LEADING_ZEROS = np.array([8 - byte.bit_length() for byte in range(256)])


@dataclass(frozen=True)
class Built:
    tops: Records  # what stands at the top depth
    hashes: Ids  # the new batches' keys
    values: list[bytes]


def build(items: Records, top: int) -> Built:
    """Build the subtrees whose roots are at depth `top`, a multiple of 4.

    Below the root, a leaf that is alone in its subtree stays open: it may belong higher up.
    """
    shared = _shared_bits(items["key"])
    is_open = items["depth"] == OPEN
    depths = np.where(is_open, np.maximum(shared[:-1], shared[1:]) + 1, items["depth"])
    alone = is_open & (depths <= top) & (top > 0)
    depths[alone] = -1
    builder = _Builder(items, shared)
    for depth in range(depths.max(initial=top), top - 1, -1):
        builder.place(np.flatnonzero(depths == depth), depth)
        if depth % LEVELS == 0:
            builder.close_batches()
        if depth > top:
            builder.rise(depth)
    paths = cut_to(items["key"][builder.nodes], top)
    tops = subtrees(paths, builder.entries["hash"], top, builder.entries["kind"])
    return Built(joined(tops, items[alone]), np.concatenate(builder.hashes), builder.values)


def _shared_bits(keys: Ids) -> Indexes:
    """How many leading bits each key shares with the one before it; -1 at both ends."""
    shared = np.full(len(keys) + 1, -1)
    if len(keys) > 1:
        rows = id_bytes(keys)
        differences = rows[1:] ^ rows[:-1]
        byte = (differences != 0).argmax(axis=1)
        shared[1:-1] = byte * 8 + _LEADING_ZEROS[differences[np.arange(len(byte)), byte]]
    return shared


def _entries(hashes: Ids, kind: int | Records) -> Entries:
    entries = np.empty(len(hashes), ENTRY)
    entries["hash"], entries["kind"] = hashes, kind
    return entries


class _Builder:
    """The nodes at the present depth, in order. A node goes by the index of its first item."""

    def __init__(self, items: Records, shared: Indexes) -> None:
        self._items, self._shared, self._key_bytes = items, shared, id_bytes(items["key"])
        self.nodes = np.empty(0, np.intp)
        self.entries: Entries = np.empty(0, ENTRY)
        self._stored: Mask = np.empty(0, bool)  # closed subtrees, which have their batch
        # Slots that wait for their batch: an item below each, the slot's number, its entry.
        self._slots: list[tuple[Indexes, Indexes, Entries]] = []
        self.hashes: list[Ids] = [np.empty(0, ID)]
        self.values: list[bytes] = []

    def place(self, indexes: Indexes, depth: int) -> None:
        """Add the items that stand at this depth."""
        if not len(indexes):
            return
        items = self._items.take(indexes)
        is_open = items["depth"] == OPEN
        entries = _entries(items["value"], items["kind"])
        at, keys, values = indexes[is_open], items["key"][is_open], items["value"][is_open]
        heights = np.full((len(at), 1), (256 - depth) % 256, np.uint8)
        messages = np.hstack([id_bytes(keys), id_bytes(values), heights])
        entries["hash"][is_open] = digests(messages.view("V65").ravel().tolist())
        slots = self._slot_numbers(at, depth, depth % LEVELS)
        self._slots.append((at, 2 * slots + 1, _entries(keys, LEAF_PART)))
        self._slots.append((at, 2 * slots + 2, _entries(values, LEAF_PART)))
        if depth % LEVELS == 0:
            self._slots.append((at, slots, _entries(keys, LEAF)))
        nodes = np.concatenate([self.nodes, indexes])
        order = np.argsort(nodes, kind="stable")
        self.nodes = nodes[order]
        self.entries = np.concatenate([self.entries, entries]).take(order)
        self._stored = np.concatenate([self._stored, ~is_open])[order]

    def close_batches(self) -> None:
        """Each new node at this depth becomes a batch, with the slots that wait below it."""
        if not self._slots:
            return
        items, slots, entries = (np.concatenate(part) for part in zip(*self._slots, strict=True))
        self._slots = []
        owners = np.searchsorted(self.nodes[~self._stored], items, "right") - 1
        self.values += batch.encode(owners, slots, entries)
        self.hashes.append(self.entries["hash"][~self._stored])

    def rise(self, depth: int) -> None:
        """Record the nodes in their slots, and replace them by their parents."""
        nodes, hashes = self.nodes, self.entries["hash"]
        slots = self._slot_numbers(nodes, depth, depth % LEVELS or LEVELS)
        self._slots.append((nodes, slots, self.entries))
        has_left_sibling = self._shared[nodes] == depth - 1
        firsts = np.flatnonzero(~has_left_sibling)
        paired = np.append(has_left_sibling, False)[firsts + 1]
        lefts, singles = firsts[paired], firsts[~paired]
        parents = np.empty(len(firsts), ID)
        both = np.stack([hashes[lefts], hashes[lefts + 1]], axis=1)
        parents[paired] = digests(both.view("V64").ravel().tolist())
        on_left = (slots[singles] % 2).tolist()
        parents[~paired] = digests(
            child + EMPTY if left else EMPTY + child
            for child, left in zip(id_list(hashes[singles]), on_left, strict=True)
        )
        self.nodes, self.entries = nodes[firsts], _entries(parents, INTERIOR)
        self._stored = np.zeros(len(firsts), bool)

    def _slot_numbers(self, indexes: Indexes, depth: int, level: int) -> Indexes:
        """The slots of nodes that stand `level` levels below their batch's own node."""
        if not level:
            return np.zeros(len(indexes), np.intp)
        start = depth - level
        nibble = nibbles_at(self._key_bytes[indexes, start // 8], start)
        slots: Indexes = (1 << level) - 1 + (nibble >> (LEVELS - level))
        return slots
