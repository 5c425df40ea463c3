"""Changing the tree in two steps: the subtrees at depth 16, in any grouping, then the top."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ctmap import _native
from ctmap.ids import ID, Ids, Records
from ctmap.tree.batch import ITEM, Fetch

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
    paths, built, replaced = _native.update_subtrees(root, keys.tobytes(), values.tobytes(), fetch)
    tops, hashes, rows = built
    graft = Graft(np.frombuffer(paths, ID), np.frombuffer(tops, ITEM))
    return graft, Rows(np.frombuffer(hashes, ID), rows, np.frombuffer(replaced, ID))


def update_top(
    root: bytes | None, grafts: Sequence[Graft], fetch: Fetch
) -> tuple[bytes | None, Rows]:
    """Put the changed subtrees in place. Gives the new root, or None for an empty tree."""
    paths = b"".join(graft.paths.tobytes() for graft in grafts)
    items = b"".join(graft.items.tobytes() for graft in grafts)
    _, (tops, hashes, rows), replaced = _native.update_top(root, paths, items, fetch)
    new_root = np.frombuffer(tops, ITEM)["value"].tobytes() or None
    return new_root, Rows(np.frombuffer(hashes, ID), rows, np.frombuffer(replaced, ID))
