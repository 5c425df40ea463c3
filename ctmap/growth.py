"""What a wave costs in a map that has rows already. Fitted to the reference workload."""

import math
from dataclasses import dataclass

# A first wave fills its pages. Later ones split them, and leave them about 70% full.
_LOOSENESS = 0.4
_SPLITS_PER_BYTE = 40  # each small row can add a whole page
_FILE_STEPS = 1_100_000_000  # each of 128 partitions soon takes 9 MB, however little it holds


@dataclass(frozen=True)
class MapSize:
    """In the methods, `packed` is the space that a wave would take in an empty map."""

    size: int = 0
    in_full_pages: int = 0

    def growth(self, packed: int) -> int:
        steps = min(4 * packed, max(0, _FILE_STEPS - self.size))
        loose = round((packed + self._split_by(packed)) * _LOOSENESS) if self.size else 0
        return packed + loose + steps

    def tree_scratch(self, packed: int) -> int:
        """Each name brings its path's old and new batches, and a larger map has longer paths."""
        return round(packed * (0.2 + math.log(1 + self.size / max(packed, 1), 16)))

    def after(self, packed: int) -> "MapSize":
        full = self.in_full_pages - self._split_by(packed) if self.size else packed
        return MapSize(self.size + self.growth(packed), full)

    def _split_by(self, packed: int) -> int:
        return min(self.in_full_pages, round(packed * _SPLITS_PER_BYTE / _LOOSENESS))
