"""Opening the stored tree along some paths, a level of batches at a time."""

from dataclasses import dataclass

import numpy as np

from ctmap.ids import ID, Ids, Records, among, first_of_each, id_array, id_bytes, id_list
from ctmap.tree import batch
from ctmap.tree.batch import FIRST_BOTTOM_SLOT, LEAF, LEAF_PART, LEVELS, Fetch, TreeDamaged
from ctmap.tree.items import cut_to, joined, leaves, nibbles_at, subtrees


@dataclass(frozen=True)
class Expansion:
    items: Records  # together they stand for the whole stored tree
    opened: Records  # the batches that were read, as subtrees


def expand(
    root: bytes | None, keys: Ids, removed: Ids, fetch: Fetch, floor: int = 257
) -> Expansion:
    """Open every batch above depth `floor` on a path to one of the sorted keys.

    A removal can lift a neighbouring leaf, whose key only its own batch holds. So beside the
    paths to `removed`, leaves' batches are opened too.
    """
    items, opened = [], []
    level = subtrees(np.zeros(1 if root else 0, ID), id_array([root or b""]), 0, 0)
    depth = 0
    while len(level):
        opened.append(level)
        found, below = _open(level, depth, fetch)
        parent_depth, depth = depth, depth + LEVELS
        if not len(below):
            items.append(found)
            break
        on_path = among(below["key"], cut_to(keys, depth))
        near_removal = among(cut_to(below["key"], parent_depth), cut_to(removed, parent_depth))
        liftable = near_removal & (below["kind"] == LEAF)
        wanted = np.where(on_path, depth < floor, liftable)
        items += [found, below.compress(~wanted)]
        level = below.compress(wanted)
    return Expansion(joined(*items), joined(*opened))


def step_down(nodes: Ids, keys: Ids, depth: int, fetch: Fetch) -> Ids:
    """The batch that each key enters after its node's, or NO_ID. Equal nodes are neighbours."""
    first = first_of_each(nodes)
    batches, slots, entries = batch.decode(id_list(nodes[first]), fetch)
    bottom = (slots >= FIRST_BOTTOM_SLOT) & (entries["kind"] != LEAF_PART)
    below = np.zeros((np.count_nonzero(first), 1 << LEVELS), ID)
    below[batches[bottom], slots[bottom] - FIRST_BOTTOM_SLOT] = entries["hash"][bottom]
    found: Ids = below[np.cumsum(first) - 1, nibbles_at(id_bytes(keys)[:, depth // 8], depth)]
    return found


def _open(level: Records, depth: int, fetch: Fetch) -> tuple[Records, Records]:
    """The leaves inside these batches, and the subtrees that hang below them."""
    hashes = id_list(level["value"])
    batches, slots, entries = batch.decode(hashes, fetch)
    parts = entries["kind"] == LEAF_PART
    keys, values = (
        entries["hash"][parts & (slots % 2 == 1)],
        entries["hash"][parts & (slots % 2 == 0)],
    )
    bottom = (slots >= FIRST_BOTTOM_SLOT) & ~parts
    if len(keys) != len(values) or (depth == 256 and bottom.any()):
        raise TreeDamaged(f"at or near {hashes[0].hex()}")
    paths = id_bytes(level["key"])[batches[bottom]]
    if len(paths):
        nibbles = (slots[bottom] - FIRST_BOTTOM_SLOT).astype(np.uint8)
        paths[:, depth // 8] |= nibbles if depth % 8 else nibbles << 4
    entries = entries.compress(bottom)
    below = subtrees(paths.view(ID).ravel(), entries["hash"], depth + LEVELS, entries["kind"])
    return leaves(keys, values), below
