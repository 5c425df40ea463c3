"""The one model of what a wave costs in space and time. Fitted to the reference workload."""

import math
from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property

EXPIRED_WORK = 0.15  # of a live row's time

# Once a partition outgrows its first pages, its file takes 8 MB more than it holds. For each
# partitioned table, the sizes of the map's pages between which its 32 partitions do that.
_STEP = 265_000_000
_STEPS_BETWEEN = [(36e6, 48e6), (120e6, 155e6), (150e6, 200e6), (245e6, 335e6)]
_TREE_STEP, _TREE_STEP_BETWEEN = 8_000_000, (4e6, 8e6)
_EMPTY_TABLES = 28_000_000

# A first wave fills its pages. Later ones split them, and leave room in both halves.
_ROOM_IN_OLD, _ROOM_IN_NEW, _MORE_BESIDE_FULL = 0.6, 0.55, 0.3
_SPLIT_PER_BYTE, _TOUCHED_PER_BYTE = 25, 70  # a small row can split a page, and touches many

_PAGES_PER_NEW_NAME, _PAGES_PER_OLD_NAME = 1870, 2300
_LEAF, _LEAF_IN_BATCH, _FULL_BATCH = 200, 140, 1000  # bytes in a sorted run
_BATCHES_ON_A_LEVEL = [16**level for level in range(4, 10)]  # the levels above stay in memory

# In bytes of bundles that would take as long in an empty map.
_WORK_PER_WAVE, _WORK_PER_TOUCHED_BYTE, _WORK_OF_LOOKING_UP = 5_000_000, 0.12, 0.7


@dataclass(frozen=True)
class MapSize:
    """In the methods, `packed` is the size of the pages that a wave would fill in an empty map."""

    size: int = 0  # of its files
    in_full_pages: int = 0  # as much of that as one wave made, and no later one has split

    def growth(self, packed: int) -> int:
        return _files_for(self._pages + self._new_pages(packed)) - _files_for(self._pages)

    def tree_scratch(self, packed: int) -> int:
        """On each level, the old and the new version of every batch on a new name's path."""
        old, new = self._pages / _PAGES_PER_OLD_NAME, packed / _PAGES_PER_NEW_NAME
        total = new * _LEAF
        for places in _BATCHES_ON_A_LEVEL:
            sizes = (_share_of(_FULL_BATCH, n / places * _LEAF_IN_BATCH) for n in (old, old + new))
            total += _share_of(places, new) * sum(sizes)
        return round(total)

    def work(self, alone: float, packed: int) -> float:
        """For a wave that would be `alone` in an empty map. Here it rewrites what it touches."""
        looking_up = alone * _WORK_OF_LOOKING_UP * min(1, self._pages / max(packed, 1))
        touched = _share_of(self._pages, packed * _TOUCHED_PER_BYTE)
        return _WORK_PER_WAVE + alone + looking_up + touched * _WORK_PER_TOUCHED_BYTE

    def after(self, packed: int) -> "MapSize":
        pages = self._pages + self._new_pages(packed)
        # A wave that is far larger than the map finds it nearly empty.
        full = self._full - self._split_by(packed) + packed - self._among_old(packed)
        size = _EMPTY_TABLES + _files_for(pages)
        after = MapSize(size, round(size * full / max(pages, 1)))
        vars(after)["_pages"] = pages  # spares the search
        return after

    @property
    def content(self) -> int:
        """The size of the pages that its rows would fill in an empty map."""
        return round(self._full + (self._pages - self._full) / (1 + _ROOM_IN_NEW))

    @cached_property
    def _pages(self) -> int:
        return bisect_left(range(self.size), self.size - _EMPTY_TABLES, key=_files_for)

    @property
    def _full(self) -> float:
        return self._pages * self.in_full_pages / max(self.size, 1)

    def _split_by(self, packed: int) -> float:
        return _share_of(self._full, packed * _SPLIT_PER_BYTE)

    def _among_old(self, packed: int) -> float:
        return min(packed, self._pages * 10)

    def _new_pages(self, packed: int) -> int:
        room = _ROOM_IN_NEW + _MORE_BESIDE_FULL * self.in_full_pages / max(self.size, 1)
        return round(
            packed + self._among_old(packed) * room + self._split_by(packed) * _ROOM_IN_OLD
        )


def _files_for(pages: int) -> int:
    steps = sum(_progress(pages, *between) for between in _STEPS_BETWEEN)
    return pages + round(_STEP * steps + _TREE_STEP * _progress(pages, *_TREE_STEP_BETWEEN))


def _progress(value: float, start: float, end: float) -> float:
    return min(1, max(0, (value - start) / (end - start)))


def _share_of(whole: float, hits: float) -> float:
    """How much of the whole is hit at least once, by so many random hits."""
    return -whole * math.expm1(-hits / whole) if whole else 0
