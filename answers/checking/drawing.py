"""Drawing entries that a head claims, and reading them from their logs with proofs."""

import secrets
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import accumulate, groupby

from answers.checking.claims import quoted_head
from ctlog.errors import LogError, Mismatch
from ctlog.heads import Head, verified
from ctlog.reader import LogReader
from ctlog.rows import Row
from ctlog.static import TILE
from ctmap.map_head import CoveredLog

_THREADS = 8


def draw(logs: Sequence[CoveredLog], count: int) -> dict[str, list[int]]:
    """Ascending indexes by the log's name. Each covered entry has the same chance."""
    ranges = [(log.name, first, last) for log in logs for first, last in log.covered]
    *starts, total = accumulate((last - first + 1 for _, first, last in ranges), initial=0)
    lots = set(range(total)) if total <= count else set()
    while len(lots) < min(count, total):
        lots.add(secrets.randbelow(total))
    drawn: dict[str, list[int]] = {}
    for lot in sorted(lots):
        at = bisect_right(starts, lot) - 1
        drawn.setdefault(ranges[at][0], []).append(ranges[at][1] + lot - starts[at])
    return drawn


class Witness:
    """A log, asked for what a map claims of it. A failure is a LogError."""

    def __init__(self, reader: LogReader) -> None:
        self.reader = reader

    @cached_property
    def present_head(self) -> Head:
        return self.reader.head()

    def head_for(self, claim: CoveredLog, index: int) -> Head:
        try:
            if quoted := quoted_head(claim, index):
                return verified(quoted, self.reader.log.key)
        except (ValueError, Mismatch):
            raise LogError(
                "The head that the map quotes is not signed by the listed key."
            ) from None
        if index >= self.present_head.size:
            raise LogError(f"The map claims its entry {index:,}, which it does not show yet.")
        return self.present_head

    def rows(self, claim: CoveredLog, indexes: list[int]) -> Iterator[Row]:
        # A static log gives a tile at a time, so the entries of one tile share a request.
        width, wanted = TILE if self.reader.log.is_static else 1, set(indexes)

        def read(group: list[int]) -> list[Row]:
            rows = self.reader.rows(self.head_for(claim, group[0]), group[0], group[-1])
            return [row for row in rows if row.index in wanted]

        groups = groupby(indexes, lambda at: (at // width, self.head_for(claim, at)))
        threads = ThreadPoolExecutor(_THREADS)
        try:
            for rows in threads.map(read, [list(group) for _, group in groups]):
                yield from rows
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
