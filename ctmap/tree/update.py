"""Changing the tree in two steps: the subtrees at depth 16, in any grouping, then the top."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ctmap.ids import ID, NO_ID, Ids, Records, among, first_of_each, id_list
from ctmap.tree.batch import Fetch
from ctmap.tree.build import build
from ctmap.tree.expand import expand
from ctmap.tree.items import OPEN, cut_to, joined, leaves

SPLIT_DEPTH = 16


@dataclass(frozen=True)
class Rows:
    """Batches that the new tree has, and stored ones that were taken apart. One can be both."""

    hashes: Ids
    values: list[bytes]
    replaced: Ids


@dataclass(frozen=True)
class Graft:
    """The changed subtrees' paths, and the items of those that are not empty now."""

    paths: Ids
    items: Records


def update_subtrees(root: bytes | None, keys: Ids, values: Ids, fetch: Fetch) -> tuple[Graft, Rows]:
    """Set sorted, distinct keys; the value NO_ID removes one.

    All changes to one subtree must come in the same call.
    """
    paths = cut_to(keys, SPLIT_DEPTH)
    paths = paths[first_of_each(paths)]
    kept = values != NO_ID
    old = expand(root, keys, keys[~kept], fetch)
    items = old.items.compress(_inside(old.items, paths))
    overwritten = (items["depth"] == OPEN) & among(items["key"], keys)
    built = build(
        joined(items.compress(~overwritten), leaves(keys[kept], values[kept])), SPLIT_DEPTH
    )
    ours = _inside(old.opened, paths) & (old.opened["depth"] >= SPLIT_DEPTH)
    return Graft(paths, built.tops), Rows(built.hashes, built.values, old.opened["value"][ours])


def update_top(
    root: bytes | None, grafts: Sequence[Graft], fetch: Fetch
) -> tuple[bytes | None, Rows]:
    """Put the changed subtrees in place. Gives the new root, or None for an empty tree."""
    paths = np.sort(np.concatenate([np.empty(0, ID), *(graft.paths for graft in grafts)]))
    new = joined(*(graft.items for graft in grafts))
    emptied = paths[~among(paths, cut_to(new["key"], SPLIT_DEPTH))]
    old = expand(root, paths, emptied, fetch, floor=SPLIT_DEPTH)
    built = build(joined(old.items[~_inside(old.items, paths)], new), 0)
    new_root = id_list(built.tops["value"])[0] if len(built.tops) else None
    return new_root, Rows(built.hashes, built.values, old.opened["value"])


def _inside(items: Records, paths: Ids) -> Records:
    return among(cut_to(items["key"], SPLIT_DEPTH), paths)
