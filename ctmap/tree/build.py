"""Hashing sorted items into batches."""

from dataclasses import dataclass

import numpy as np

from ctmap import _native
from ctmap.ids import ID, Ids, Records
from ctmap.tree.items import ITEM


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
