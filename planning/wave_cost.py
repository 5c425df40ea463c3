"""What a wave costs by SQL, and by import. Fitted to the reference workload."""

from dataclasses import dataclass
from typing import Literal

from ctmap.ids import SHARDS
from planning.size_model import MapSize

WayName = Literal["sql", "import"]

PARTITIONS_AT_ONCE = 8  # that stand on disk twice

# An imported map's files, over the pages that SQL fills with the same rows, and their slack.
_COMPACT, _SLACK = 0.93, 150_000_000
# What InnoDB claims beyond an index's pages once they split.
_RESERVE = 1 / 7
# Shares of a map, and of a wave's sorted runs.
_CERTS, _LINKS, _PAYLOADS, _TREE, _TREE_RUNS = 0.47, 0.25, 0.15, 0.13, 0.13
_LINK_RUNS = 0.28
# In bytes of bundles that would take as long by SQL, in an empty map.
_WORK_PER_WAVE, _WORK_PER_NEW_BYTE, _WORK_PER_STORED_BYTE = 60_000_000, 0.32, 0.125
# A prune or a repair imports if it changes this share of the map's rows, and this many bytes.
_UPKEEP_SHARE, _UPKEEP_BYTES = 0.15, 200_000_000


@dataclass(frozen=True)
class Cost:
    way: WayName
    work: float  # see `MapSize.work`
    map_after: MapSize
    growth: int = 0
    scratch: int = 0
    aside: int = 0  # on the database's disk, until the wave ends
    for_serving: int = 0  # as much again there, or the map server is down for the whole run


def by_sql(size: MapSize, packed: int, runs: int, work: float, binary_log: bool) -> Cost:
    """`packed` and `work` are the wave's in an empty map, and `runs` the size of its runs."""
    growth, scratch = size.growth(packed) * (1 + binary_log), max(runs, size.tree_scratch(packed))
    changed_payloads = round(min(size.size * _PAYLOADS, work))
    total = size.work(work, packed)
    return Cost("sql", total, size.after(packed), growth, scratch, for_serving=changed_payloads)


def upkeep_is_cheaper_by_import(size: int, share: float) -> bool:
    return share >= _UPKEEP_SHARE and size * share >= _UPKEEP_BYTES


def room_for_upkeep(size: int) -> int:
    """The payloads and the tree stand twice on disk, and so do a few partitions."""
    return round(size * (_PAYLOADS + _TREE + _CERTS * PARTITIONS_AT_ONCE / SHARDS))


def by_import(size: MapSize, packed: int, runs: int, work: float, one_disk: bool) -> Cost:
    """With scratch and the database on `one_disk`, the tables grow into the space of their runs."""
    stored = size.size if size.in_full_pages == size.size else size.content * _COMPACT
    after = round(stored + packed * _COMPACT + (0 if stored else min(_SLACK, packed * 5)))
    growth, open_share = max(0, after - size.size), PARTITIONS_AT_ONCE / SHARDS
    # The end is the fullest moment: the old payloads and tree wait for the switch, and the tree's
    # runs for its import.
    aside = round(size.size * (_PAYLOADS + _TREE + _LINKS * open_share))
    link_runs = runs * _LINK_RUNS
    if one_disk:
        at_start = runs + after * _CERTS * open_share - growth - aside
        scratch = max(at_start, after * _TREE_RUNS + 2 * link_runs * open_share)
    else:
        scratch = max(runs, after * _TREE_RUNS + link_runs * (1 + open_share))
    # The reserve is claimed only after the wave, so it can take the place of the scratch files.
    reserve = max(0, round(after * _RESERVE) - aside)
    aside, scratch = aside + reserve, max(0, scratch - reserve * one_disk)
    total = _WORK_PER_WAVE + work * _WORK_PER_NEW_BYTE + stored * _WORK_PER_STORED_BYTE
    return Cost("import", total, MapSize(after, after), growth, round(scratch), aside)
