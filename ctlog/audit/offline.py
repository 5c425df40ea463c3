"""What the bundles say of each other: gaps, repeats and conflicts."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ctlog.audit.defects import Defect, Defects
from ctlog.audit.rows import Digests, Held, counterparts, read_held
from ctmap.bundles import Bundle
from ctmap.logs import Log
from ctmap.ranges import runs_of

_KEPT = 3  # neighbours overlap most often. Any other bundle is read again


class OfflineCheck:
    """Takes a log's bundles in their order. Of each, only the runs of its indexes stay."""

    def __init__(self, log: Log, defects: Defects) -> None:
        self._log, self._defects = log, defects
        self._runs: list[NDArray[np.int64]] = []
        self._spans = np.full((len(log.bundles), 2), -1)
        self._recent: dict[int, Digests] = {}
        for name, reason in log.foreign:
            defects.add(Defect("unreadable", name, detail=reason))

    def take(self, bundle: Bundle, held: Held) -> None:
        defects, rows, number = self._defects, held.rows, len(self._runs)
        if held.unreadable:
            defects.add(Defect("unreadable", bundle.name, detail=held.unreadable))
        for line, text, _, reason in held.rejected:
            index = int(text) if text else None
            defects.add(Defect("rejected", bundle.name, index, index, line, reason))
        indexes = rows["index"]
        outside = (indexes < bundle.first) | (indexes > bundle.last)
        defects.add_rows("misplaced", bundle.name, rows[outside])
        self._runs.append(runs_of(indexes))
        if len(rows):
            self._compare_with_earlier(bundle, rows)
            self._spans[number] = indexes[0], indexes[-1]
            self._keep(number, rows)

    def _compare_with_earlier(self, bundle: Bundle, rows: Digests) -> None:
        """Each row is held against the first one with its index."""
        low, high = rows["index"][[0, -1]]
        near = (self._spans[:, 0] <= high) & (self._spans[:, 1] >= low)
        for number in map(int, np.flatnonzero(near)):
            if _any_within(rows["index"], self._runs[number]):
                found, earlier = counterparts(rows, self._rows_of(number))
                self._compare(bundle, rows[found], self._log.bundles[number], earlier)
                rows = rows[~found]
        again = rows[1:][np.diff(rows["index"]) == 0]
        self._compare(bundle, again, bundle, counterparts(again, rows)[1])

    def _compare(self, bundle: Bundle, rows: Digests, other: Bundle, earlier: Digests) -> None:
        leaf, chain = (rows[part] != earlier[part] for part in ("leaf", "chain"))
        where = "an earlier line" if other is bundle else other.name
        for kind, chosen, detail in (
            ("conflict", leaf, f"{where} has another leaf"),
            ("conflict", chain & ~leaf, f"{where} has another chain"),
            ("repeated", ~(leaf | chain), f"{where} has the same"),
        ):
            self._defects.add_rows(kind, bundle.name, rows[chosen], detail)

    def _rows_of(self, number: int) -> Digests:
        rows = self._recent.pop(number, None)
        if rows is None:
            rows = read_held(Path(self._log.location, self._log.bundles[number].name)).rows
        self._keep(number, rows)
        return rows

    def _keep(self, number: int, rows: Digests) -> None:
        self._recent[number] = rows
        if len(self._recent) > _KEPT:
            del self._recent[next(iter(self._recent))]

    def finish(self, log_size: int | None) -> None:
        """Report the gaps. What a name promises past the log's end is not missing."""
        runs = np.concatenate([np.empty((0, 2), np.int64), *self._runs])
        runs = runs[np.argsort(runs[:, 0])]
        # A gap lies between the highest index so far and the start of the next run.
        starts = np.r_[0, np.maximum.accumulate(runs[:, 1]) + 1]
        ends = np.r_[runs[:, 0], 2**63 - 1 if log_size is None else log_size] - 1
        if log_size is not None:
            ends = np.minimum(ends, log_size - 1)
        starts, ends = starts[starts <= ends], ends[starts <= ends]
        for name, first, last in _stretches(self._log):
            for gap in range(ends.searchsorted(first), starts.searchsorted(last, "right")):
                low, high = max(first, int(starts[gap])), min(last, int(ends[gap]))
                self._defects.add(Defect("missing", name, low, high), high - low + 1)


def _any_within(indexes: NDArray[np.int64], runs: NDArray[np.int64]) -> bool:
    return bool(
        (indexes.searchsorted(runs[:, 0]) < indexes.searchsorted(runs[:, 1], "right")).any()
    )


def _stretches(log: Log) -> Iterator[tuple[str | None, int, int]]:
    """From the first name to the last: each range, with the bundle that promises it, if any."""
    promising = [bundle for bundle in log.bundles if bundle.entries]
    start = promising[0].first if promising else 0
    for bundle in promising:
        if start < bundle.first:
            yield None, start, bundle.first - 1
        if start <= bundle.last:
            yield bundle.name, max(start, bundle.first), bundle.last
            start = bundle.last + 1
