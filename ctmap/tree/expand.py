"""Opening the stored tree along some paths, a level of batches at a time."""

from dataclasses import dataclass

import numpy as np

from ctmap import _native
from ctmap.ids import ID, Ids, Records
from ctmap.tree.batch import ITEM, Fetch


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
    items, opened = _native.expand(root, keys.tobytes(), removed.tobytes(), fetch, floor)
    return Expansion(np.frombuffer(items, ITEM), np.frombuffer(opened, ITEM))


def step_down(nodes: Ids, keys: Ids, depth: int, fetch: Fetch) -> Ids:
    """The batch that each key enters after its node's, or NO_ID. Equal nodes are neighbours."""
    return np.frombuffer(_native.step_down(nodes.tobytes(), keys.tobytes(), depth, fetch), ID)
