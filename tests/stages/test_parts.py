from itertools import pairwise

import pytest

from db.keys import shard_range
from stages.parts import cut_into_parts, parts_in_a_shard


@pytest.mark.parametrize(
    ("size", "workers", "parts"),
    [(0, 3, 1), (10**9, 3, 1), (10**6, 128, 1), (10**11, 128, 32), (5 * 10**12, 3, 64)],
)
def test_count_follows_the_size_and_the_workers(size, workers, parts):
    assert parts_in_a_shard(size, workers) == parts


@pytest.mark.parametrize("count", [1, 8, 512])
def test_parts_cover_their_shards_and_neighbours_in_the_list_differ(count):
    parts = cut_into_parts([0, 31], count)
    assert [part.shard for part in parts] == [0, 31] * count
    for shard, own in ((0, parts[::2]), (31, parts[1::2])):
        assert (own[0].low, own[-1].high) == shard_range(shard)
        assert all(a.high == b.low for a, b in pairwise(own))
