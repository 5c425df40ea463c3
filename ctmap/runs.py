"""Sorted runs on disk, merged a key range at a time so that memory stays bounded.

A run holds fixed-width records in key order, each with an optional blob. Keys are hashes, so
their first bits spread them evenly over buckets, and a run starts with each bucket's offsets:

    fences (first record and first blob byte of each bucket) | records | blobs

Runs live in the scratch folder for one wave, and no other release ever reads them.
"""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ctmap.errors import IngestError
from ctmap.ids import ID, SHARDS, Indexes, Records, pick, prefixes, sizes_of, sort_order, split

BUCKET_BITS = 14
BUCKETS = 1 << BUCKET_BITS
SHARD_BUCKETS = BUCKETS // SHARDS
SLICE_BYTES = 24 << 20
SLICE_RECORDS = 60_000

_READ_AHEAD = 4
_FENCE = np.dtype([("record", "<i8"), ("blob", "<i8")])
_RECORDS_START = (BUCKETS + 1) * _FENCE.itemsize


class ScratchLost(IngestError):
    """A run is gone or cut short. The wave can start over."""


def record_type(*fields: tuple[str, Any]) -> np.dtype[Any]:
    return np.dtype([("key", ID), ("blob_size", "<u4"), *fields])


def make_records(kind: np.dtype[Any], **columns: Any) -> Records:
    records = np.zeros(len(columns["key"]), kind)
    for name, column in columns.items():
        records[name] = column
    return records


@dataclass(frozen=True)
class Run:
    path: Path
    records: int
    size: int
    shards: frozenset[int]  # those that have a record in it


def write_run(path: Path, records: Records, blobs: Sequence[bytes] = ()) -> Run:
    """Sort by key and write. Equal keys keep their order."""
    order = sort_order(records["key"])
    records = records.take(order)
    if blobs:
        records["blob_size"] = sizes_of(blobs)[order]
    buckets = prefixes(records["key"], BUCKET_BITS)
    fences = np.zeros(BUCKETS + 1, _FENCE)
    fences["record"][1:] = np.cumsum(np.bincount(buckets, minlength=BUCKETS))
    fences["blob"][1:] = np.cumsum(np.bincount(buckets, records["blob_size"], BUCKETS))
    with path.open("wb", buffering=1 << 20) as file:
        file.write(fences.tobytes())
        file.write(records.view(np.uint8).data)
        if blobs:
            file.writelines(pick(blobs, order))
        file.flush()
        # Starts the write to disk now, rather than later against MySQL's. The pages stay cached.
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        shards = np.flatnonzero(np.diff(fences["record"][::SHARD_BUCKETS]))
        return Run(path, len(records), file.tell(), frozenset(shards.tolist()))


@dataclass(frozen=True)
class Slice:
    """All runs' records with low <= key < high, by key and then in the order of the runs."""

    low: bytes
    high: bytes
    records: Records
    _blobs: list[bytes]
    _order: Indexes

    def blobs(self, indexes: Indexes) -> list[bytes]:
        return pick(self._blobs, self._order[indexes])


def bucket_key(bucket: int) -> bytes:
    """A bound that sorts just before the bucket's keys."""
    return (bucket << (16 - BUCKET_BITS)).to_bytes(2) if bucket < BUCKETS else b"\xff" * 33


def merge(
    runs: Sequence[Run],
    kind: np.dtype[Any],
    shard: int,
    with_blobs: bool = True,
    most: int = SLICE_RECORDS,
) -> Iterator[Slice]:
    """Slices that cover the shard's whole key range, in order. A key is never split."""
    first = shard * SHARD_BUCKETS
    span = (first * _FENCE.itemsize, (first + SHARD_BUCKETS + 1) * _FENCE.itemsize)
    fenced = [
        (run, np.frombuffer(_read(run, *span), _FENCE)) for run in runs if shard in run.shards
    ]
    totals = np.zeros(SHARD_BUCKETS + 1, _FENCE)
    for _, fences in fenced:
        totals["record"] += fences["record"]
        totals["blob"] += fences["blob"] * with_blobs
    for start, stop in _cuts(totals, most):
        heads, tails = [], []
        for run, fences in fenced:
            (head, tail), (head_end, tail_end) = fences[start].item(), fences[stop].item()
            if head == head_end:
                continue
            at, width = _RECORDS_START, kind.itemsize
            heads.append(_read(run, at + head * width, at + head_end * width))
            if with_blobs:
                at += run.records * width
                tails.append(_read(run, at + tail, at + tail_end))
        records = np.frombuffer(b"".join(heads), kind)
        blobs = split(b"".join(tails), records["blob_size"]) if with_blobs else []
        del heads, tails
        order = sort_order(records["key"])
        low, high = bucket_key(first + start), bucket_key(first + stop)
        yield Slice(low, high, records.take(order), blobs, order)


def count_records(runs: Sequence[Run]) -> int:
    return sum(run.records for run in runs)


def delete_runs(runs: Sequence[Run]) -> None:
    for run in runs:
        run.path.unlink(missing_ok=True)


def shards_in(runs: Sequence[Run]) -> list[int]:
    return sorted(frozenset().union(*(run.shards for run in runs)))


def _cuts(totals: Records, most: int) -> Iterator[tuple[int, int]]:
    """Bucket ranges within both slice limits, or of one bucket where that is over them."""
    records, blobs, start = totals["record"], totals["blob"], 0
    while start < SHARD_BUCKETS:
        by_records = int(np.searchsorted(records, records[start] + most, "right"))
        by_bytes = int(np.searchsorted(blobs, blobs[start] + SLICE_BYTES, "right"))
        stop = max(start + 1, min(by_records, by_bytes) - 1)
        yield start, stop
        start = stop


def _read(run: Run, start: int, end: int) -> bytes:
    try:
        with run.path.open("rb", buffering=0) as file:
            data = os.pread(file.fileno(), end - start, start)
            if data:  # what follows is wanted next, by this shard or the next ones
                os.posix_fadvise(
                    file.fileno(), end, _READ_AHEAD * len(data), os.POSIX_FADV_WILLNEED
                )
    except FileNotFoundError:
        data = None
    if data is None or len(data) != end - start:
        raise ScratchLost(f"The scratch file {run.path} is gone or cut short.")
    return data


class RunWriter:
    """Collects records, and writes a run whenever enough have come together."""

    def __init__(self, stem: Path, limit: int = 32 << 20) -> None:
        self._stem, self._limit = stem, limit
        self._runs: list[Run] = []
        self._records: list[Records] = []
        self._blobs: list[bytes] = []
        self._size = 0

    def add(self, records: Records, blobs: Sequence[bytes] = ()) -> None:
        if len(records):
            self._records.append(records)
            self._blobs += blobs
            self._size += records.nbytes + sum(map(len, blobs))
        if self._size >= self._limit:
            self.finish()

    def finish(self) -> list[Run]:
        if self._records:
            path = self._stem.with_name(f"{self._stem.name}.{len(self._runs)}")
            records = self._records[0] if len(self._records) == 1 else np.concatenate(self._records)
            self._runs.append(write_run(path, records, self._blobs))
            self._records, self._blobs, self._size = [], [], 0
        return self._runs
