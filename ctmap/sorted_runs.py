"""Sorted runs on disk, merged a key range at a time so that memory stays bounded.

A run holds fixed-width records in key order, each with an optional blob. Every byte that is read
back is checked, from the checksum in its `SortedRun`. native/src/run/mod.rs describes the file.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from common.errors import IngestError
from common.files import replacing, temporary_beside
from ctmap import _native
from ctmap.columns import as_list, take
from ctmap.ids import ID, SHARDS, Indexes, Records

BUCKET_BITS = 14
BUCKETS = 1 << BUCKET_BITS
SHARD_BUCKETS = BUCKETS // SHARDS
SLICE_BYTES = 24 << 20
SLICE_RECORDS = 60_000
FAN_IN = 256  # each run of a merge takes a buffer, and no open file

_PREFIXES = 1 << 16


class ScratchLost(IngestError):
    """A scratch file is gone or damaged. It can be made again."""

    def __init__(self, message: str = "", path: Path | None = None) -> None:
        super().__init__(message)
        self.path = path  # the file at fault, if it is a single one


def record_type(*fields: tuple[str, Any]) -> np.dtype[Any]:
    return np.dtype([("key", ID), ("blob_size", "<u4"), *fields])


def make_records(kind: np.dtype[Any], **columns: Any) -> Records:
    records = np.zeros(len(columns["key"]), kind)
    for name, column in columns.items():
        records[name] = column
    return records


@dataclass(frozen=True)
class SortedRun:
    path: Path
    records: int
    size: int
    shards: frozenset[int]  # those that have a record in it
    checksum: str = ""


def write_batch(path: Path, batch: _native.Batch, count: int, distinct: bool = False) -> SortedRun:
    """Move the batch's first records to a run.

    `distinct` says that a key decides its blob, and that only a record's first appearance counts.
    The worker does not wait for the disk: whoever keeps the run through a stop syncs it.
    """
    with replacing(path) as unfinished:
        return _described(path, *batch.write(unfinished, count, distinct))


def _described(path: Path, records: int, size: int, shards: list[int], checksum: str) -> SortedRun:
    return SortedRun(path, records, size, frozenset(shards), checksum)


class RunWriter:
    """Collects records, and writes a run whenever enough have come together."""

    def __init__(self, stem: Path, limit: int = 32 << 20) -> None:
        self._stem, self._limit = stem, limit
        self._runs: list[SortedRun] = []
        self._batch: _native.Batch | None = None

    def add(self, records: Records, blobs: Sequence[bytes] = ()) -> None:
        if len(records):
            self._batch = self._batch or _native.Batch(records.itemsize)
            self._batch.add(records.tobytes(), blobs)
            if self._batch.size() >= self._limit:
                self.finish()

    def finish(self) -> list[SortedRun]:
        if self._batch:
            path = self._stem.with_name(f"{self._stem.name}.{len(self._runs)}")
            self._runs.append(write_batch(path, self._batch, len(self._batch)))
            self._batch = None
        return self._runs


@dataclass(frozen=True)
class Slice:
    """All runs' records with low <= key < high, by key and then in the order of the runs."""

    low: bytes
    high: bytes
    records: Records
    _blobs: Sequence[bytes]

    def blobs(self, indexes: Indexes) -> list[bytes]:
        return as_list(self.column(indexes))

    def column(self, indexes: Indexes) -> Sequence[bytes]:
        """The same blobs without a copy, for `load` or a RunWriter."""
        return take(self._blobs, indexes)


def bucket_key(bucket: int) -> bytes:
    """A bound that sorts just before the bucket's keys."""
    return (bucket << (16 - BUCKET_BITS)).to_bytes(2) if bucket < BUCKETS else b"\xff" * 33


def merge(
    runs: Sequence[SortedRun],
    kind: np.dtype[Any],
    shard: int,
    with_blobs: bool = True,
    most: int = SLICE_RECORDS,
    *,
    within: tuple[bytes, bytes] | None = None,
    split_prefixes: bool = False,
) -> Iterator[Slice]:
    """Slices that cover the shard's key range, or a range that begins `within` it, in order.

    A key is never split. Keys that share their first 16 bits stay together too, as the tree needs,
    unless `split_prefixes` is set: then the bounds between slices are whole keys.
    """
    whole = bucket_key(shard * SHARD_BUCKETS), bucket_key((shard + 1) * SHARD_BUCKETS)
    low, high = within or whole
    if not whole[0] <= low <= min(high, whole[1]):
        raise ValueError(f"{low.hex()} to {high.hex()} does not begin in shard {shard}")
    prefixes, width = (_prefix(low), _prefix(high)), kind.itemsize
    wanted = [run for run in runs if shard in run.shards or high > whole[1]]
    with ExitStack() as cleanup:
        few = _fewer(wanted, width, prefixes, cleanup)
        limits = most, SLICE_BYTES
        slices = _native.Slices(few, width, prefixes, limits, with_blobs, split_prefixes)
        while True:
            data, blobs, cut = slices.next_slice()
            yield Slice(low, cut or high, np.frombuffer(data, kind), blobs)
            if not cut:
                return
            low = cut


def _fewer(
    runs: list[SortedRun], width: int, prefixes: tuple[int, int], cleanup: ExitStack
) -> list[SortedRun]:
    """Merge neighbouring runs into temporary ones, until one merge can take them all."""
    at = 0
    while len(runs) > FAN_IN:
        at = at if at + 1 < len(runs) else 0
        group = runs[at : at + min(FAN_IN, len(runs) - FAN_IN + 1)]
        path = temporary_beside(group[0].path)
        cleanup.callback(path.unlink, missing_ok=True)
        merged = _described(path, *_native.merge_into(path, group, width, prefixes))
        runs[at : at + len(group)] = [merged]
        at += 1
    return runs


def free_range(runs: Sequence[SortedRun], low: bytes, high: bytes) -> None:
    """Give back the disk space of low <= key < high, where the filesystem can punch holes.

    The bounds have two bytes. To read the range afterwards is ScratchLost.
    """
    prefixes = _prefix(low), _prefix(high)
    for run in runs:
        with suppress(ScratchLost):  # nothing to free, or no telling where the range lies
            _native.free_range(run, prefixes)


def _prefix(bound: bytes) -> int:
    if bound == bucket_key(BUCKETS):
        return _PREFIXES
    if len(bound) != 2:
        raise ValueError(f"the bound {bound.hex()} does not have two bytes")
    return int.from_bytes(bound)


def count_records(runs: Sequence[SortedRun]) -> int:
    return sum(run.records for run in runs)


def delete_runs(runs: Sequence[SortedRun]) -> None:
    for run in runs:
        run.path.unlink(missing_ok=True)


def shards_in(runs: Sequence[SortedRun]) -> list[int]:
    return sorted(frozenset().union(*(run.shards for run in runs)))
