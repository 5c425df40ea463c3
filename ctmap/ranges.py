"""Sets of log indexes, as inclusive ranges."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

Range = tuple[int, int]


def merged(ranges: Iterable[Range]) -> list[Range]:
    """The same indexes, as ascending ranges that do not touch."""
    result: list[Range] = []
    for first, last in sorted(ranges):
        if result and first <= result[-1][1] + 1:
            result[-1] = result[-1][0], max(last, result[-1][1])
        elif first <= last:
            result.append((first, last))
    return result


def unbroken_size(ranges: Iterable[Range]) -> int:
    """The number of indexes from 0 without a gap."""
    return next((last + 1 for first, last in merged(ranges)[:1] if first == 0), 0)


def missing(ranges: Iterable[Range], last_promised: int = -1) -> list[Range]:
    """The gaps between the ranges, and what lies after them up to `last_promised`."""
    gaps, end = [], 0
    for first, last in merged(ranges):
        gaps.append((end, first - 1))
        end = last + 1
    return [(first, last) for first, last in (*gaps, (end, last_promised)) if first <= last]


def without(ranges: Iterable[Range], others: Iterable[Range]) -> list[Range]:
    ranges = merged(ranges)
    last = ranges[-1][1] if ranges else -1
    return missing([*missing(ranges), *(each for each in others if each[0] <= last)], last)


def count_of(ranges: Iterable[Range]) -> int:
    return sum(last - first + 1 for first, last in merged(ranges))


def runs_of(indexes: NDArray[np.int64], step: int = 1) -> NDArray[np.int64]:
    """Sorted indexes as pairs of first and last. A run goes on over distances up to `step`."""
    if not len(indexes):
        return np.empty((0, 2), np.int64)
    breaks = np.flatnonzero(np.diff(indexes) > step)
    return np.column_stack((indexes[np.r_[0, breaks + 1]], indexes[np.r_[breaks, -1]]))
