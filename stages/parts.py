"""Parts: the key ranges that jobs work on. Each lies in one shard, but for `WHOLE`."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ctmap.ids import SHARDS
from ctmap.sorted_runs import SHARD_BUCKETS, Slice, SortedRun, bucket_key, merge
from db.keys import ALL_KEYS

LARGEST_PART, SMALLEST_PART = 4 << 30, 4 << 20
_PARTS_FOR_A_WORKER = 8  # so that the workers end together, and a stop hits few


class Part(NamedTuple):
    shard: int
    low: bytes
    high: bytes

    @property
    def keys(self) -> tuple[bytes, bytes]:
        return self.low, self.high

    def __str__(self) -> str:
        return self.low.hex()

    def merge(
        self, runs: Sequence[SortedRun], kind: np.dtype[Any], **options: Any
    ) -> Iterator[Slice]:
        return merge(runs, kind, self.shard, within=self.keys, **options)


WHOLE = Part(0, *ALL_KEYS)  # for work that is too small to share out


def parts_in_a_shard(size: int, workers: int) -> int:
    """For so many bytes of work in all shards together."""
    wanted = max(size // LARGEST_PART, min(workers * _PARTS_FOR_A_WORKER, size // SMALLEST_PART))
    return min(SHARD_BUCKETS, 1 << (max(0, wanted - 1) // SHARDS).bit_length())


def cut_into_parts(shards: Iterable[int], count: int) -> list[Part]:
    """Each shard's first part, then each one's second: so a partition fills in key order."""
    step, firsts = SHARD_BUCKETS // count, [(shard, shard * SHARD_BUCKETS) for shard in shards]
    return [
        Part(shard, bucket_key(first + at), bucket_key(first + at + step))
        for at in range(0, SHARD_BUCKETS, step)
        for shard, first in firsts
    ]
