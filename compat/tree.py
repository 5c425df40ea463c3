"""Building a tree from items step by step. The product makes one call to the native core."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ctmap import _native
from ctmap.ids import ID, Ids, Indexes, Records
from ctmap.tree.batch import ITEM, LEAF

OPEN = -1


def leaves(keys: Ids, values: Ids) -> Records:
    return subtrees(keys, values, OPEN, LEAF)


def subtrees(paths: Ids, hashes: Ids, depth: int, kinds: int | Records) -> Records:
    items = np.empty(len(paths), ITEM)
    items["key"], items["value"], items["depth"], items["kind"] = paths, hashes, depth, kinds
    return items


def joined(*parts: Records) -> Records:
    """All the items, in key order."""
    items = np.concatenate([np.empty(0, ITEM), *parts])
    return items.take(np.argsort(items["key"], kind="stable"))


def cut_to(keys: Ids, depth: int) -> Ids:
    """The keys' first `depth` bits, padded with zeros."""
    mask = ((1 << depth) - 1 << 256 - depth).to_bytes(32)
    words = np.ascontiguousarray(keys).view(np.uint64).reshape(-1, 4)
    paths: Ids = (words & np.frombuffer(mask, np.uint64)).view(ID).ravel()
    return paths


def nibbles_at(key_bytes: NDArray[np.uint8], depth: int) -> Indexes:
    """Of each key's byte at this depth, the four bits that lead through the batch there."""
    wide = key_bytes.astype(np.intp)
    return wide & 15 if depth % 8 else wide >> 4


@dataclass(frozen=True)
class Built:
    tops: Records  # what stands at the top depth
    hashes: Ids  # the new batches' keys
    values: list[bytes]


def build(items: Records, top: int) -> Built:
    """Build the subtrees whose roots are at depth `top`, a multiple of 4.

    Below the root, a leaf that is alone in its subtree stays open: it may belong higher up.
    """
    tops, hashes, values = _native.build(items.tobytes(), top)
    return Built(np.frombuffer(tops, ITEM), np.frombuffer(hashes, ID), values)
