"""Holding rows against the log's own entries, each of which is proved as it is read."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from ctlog.audit.defects import Defects
from ctlog.audit.rows import DIGESTS, EMPTY, Digests, counterparts, packed
from ctlog.audit_record import AuditRecord
from ctlog.heads import Head
from ctlog.reader import LogReader
from ctlog.static import TILE
from ctmap.bundles import Bundle
from ctmap.ranges import Range, runs_of

_THREADS = 16

Indexes = NDArray[np.int64]


class _Entries:
    """Some of the log's entries, in order."""

    def __init__(self) -> None:
        self.digests = bytearray()
        self.faults: dict[str, list[int]] = defaultdict(list)
        self.cut_chains: list[int] = []


class WholeCheck:
    """Compares each bundle as it comes, and notes what that proves."""

    def __init__(
        self, reader: LogReader, head: Head, defects: Defects, record: AuditRecord
    ) -> None:
        self._reader, self._head, self._defects, self._record = reader, head, defects, record
        self.compared = self.same = self.chains_unchecked = 0

    def take(self, bundle: Bundle, rows: Digests) -> None:
        indexes = rows["index"][rows["index"] < self._head.size]
        # Reading across a small gap is cheaper than the proofs for its two ends.
        entries = self._read([(int(a), int(b)) for a, b in runs_of(indexes, TILE)])
        self._record.replace(bundle, *self._compare(bundle, rows, entries))

    def _read(self, ranges: Iterable[Range], only: set[int] | None = None) -> _Entries:
        entries = _Entries()
        for first, last in ranges:
            for row in self._reader.rows(self._head, first, last):
                if only is None or row.index in only:
                    entries.digests += packed(row.index, 0, row.leaf, row.chain)
                    if row.fault:
                        entries.faults[row.fault].append(row.index)
                    if not row.has_whole_chain:
                        entries.cut_chains.append(row.index)
        return entries

    def _compare(self, bundle: Bundle, rows: Digests, entries: _Entries) -> tuple[Indexes, Indexes]:
        """Report what differs. Gives the rows that are the log's own, and those that are not."""
        report, indexes = self._defects.add_rows, rows["index"]
        found, logged = counterparts(rows, np.frombuffer(entries.digests, DIGESTS))
        report("not_in_log", bundle.name, rows[~found], f"it has {self._head.size:,} entries")
        rows = rows[found]
        leaf, chain = (rows[part] != logged[part] for part in ("leaf", "chain"))
        sound = np.ones(len(rows), np.bool_)
        for fault, places in entries.faults.items():
            # A fetch writes such an entry as a row without a leaf, which is all that we can know.
            faulty = np.isin(rows["index"], places)
            report("unproved", bundle.name, rows[faulty & leaf], fault)
            sound &= ~faulty
        report("other_leaf", bundle.name, rows[sound & leaf])
        chain &= sound & ~leaf
        unchecked = np.isin(rows["index"], entries.cut_chains)
        self.chains_unchecked += int(unchecked.sum())
        chain &= ~unchecked
        absent = rows["chain"] == EMPTY
        report("other_chain", bundle.name, rows[chain & absent], "the row has no chain")
        report("other_chain", bundle.name, rows[chain & ~absent])
        same, different = found.copy(), ~found
        same[found], different[found] = sound & ~(leaf | chain), leaf | chain
        self.compared += len(same)
        self.same += int(same.sum())
        return indexes[same], indexes[different]


class SampleCheck(WholeCheck):
    """Draws rows evenly from all bundles, and compares them at the end."""

    def __init__(
        self, reader: LogReader, head: Head, defects: Defects, record: AuditRecord, size: int
    ) -> None:
        super().__init__(reader, head, defects, record)
        self._size, self._random = size, np.random.default_rng()
        self._bundles: list[Bundle] = []
        self._rows = np.empty(0, DIGESTS)
        self._owners, self._lots = np.empty(0, np.int64), np.empty(0)

    def take(self, bundle: Bundle, rows: Digests) -> None:
        """Each row draws a lot, and the lowest lots stay. Rows past the head cost no request."""
        past = rows["index"] >= self._head.size
        self._note(bundle, rows[past], _Entries())
        rows = rows[~past]
        lots = np.r_[self._lots, self._random.random(len(rows))]
        owners = np.r_[self._owners, np.full(len(rows), len(self._bundles))]
        kept = np.sort(np.argsort(lots)[: self._size])
        self._rows = np.concatenate((self._rows, rows))[kept]
        self._owners, self._lots = owners[kept], lots[kept]
        self._bundles.append(bundle)

    def finish(self, show: Callable[[int, int, str], None]) -> None:
        wanted = set(self._rows["index"].tolist())
        # A static log gives a tile at a time, so the rows of one tile share a request.
        width = TILE if self._reader.log.is_static else 1
        groups = [list(group) for _, group in groupby(sorted(wanted), lambda at: at // width)]
        entries, threads = _Entries(), ThreadPoolExecutor(_THREADS)
        try:
            for part in threads.map(lambda each: self._read([(each[0], each[-1])], wanted), groups):
                entries.digests += part.digests
                entries.cut_chains += part.cut_chains
                for fault, indexes in part.faults.items():
                    entries.faults[fault] += indexes
                show(len(entries.digests) // DIGESTS.itemsize, len(wanted), "rows")
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
        for owner in np.unique(self._owners):
            self._note(self._bundles[owner], self._rows[self._owners == owner], entries)

    def _note(self, bundle: Bundle, rows: Digests, entries: _Entries) -> None:
        self._record.add_different(bundle, self._compare(bundle, rows, entries)[1])
