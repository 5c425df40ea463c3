"""Columns of byte strings. A packed one is a single buffer, where a list has an object a value.

Slices, coalescing, hashing and the loader hand packed columns to each other as they are.
"""

from collections.abc import Sequence

import numpy as np

from ctmap._native import Column
from ctmap.ids import Ids, Indexes, pick


def id_column(ids: Ids, nullable: bool = False) -> Column:
    """Of ids, or of other strings of one size. In a nullable column NO_ID becomes empty."""
    return Column.of_width(ids.tobytes(), ids.itemsize, nullable)


def take(column: Sequence[bytes], indexes: Indexes) -> Sequence[bytes]:
    if isinstance(column, Column):
        return column.take(indexes.astype(np.intp).tobytes())
    return pick(column, indexes)


def as_list(column: Sequence[bytes]) -> list[bytes]:
    return column.tolist() if isinstance(column, Column) else list(column)
