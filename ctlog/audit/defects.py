"""The defects that an audit can find in a folder of bundles."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from ctlog.audit.rows import Digests
from ctmap.ranges import runs_of


class Kind(NamedTuple):
    text: str
    advice: str | None  # None for what does the map no harm


_FETCH_AGAIN = "Move the bundles with such rows away, and run `ingest fetch --gaps`."
KINDS = {
    "missing": Kind("missing", "`ingest fetch --gaps` brings the missing rows."),
    "unreadable": Kind("unreadable bundle", "Replace the unreadable bundles, or move them away."),
    "conflict": Kind("conflict", "An audit with --whole tells which of two rows is the log's."),
    "other_leaf": Kind("not the log's leaf", _FETCH_AGAIN),
    "other_chain": Kind("not the chain that the log serves", _FETCH_AGAIN),
    "not_in_log": Kind("past the log's head", _FETCH_AGAIN),
    "unproved": Kind("cannot be proved", "Tell the log's operator of entries that have no proof."),
    "repeated": Kind("repeated", None),
    "misplaced": Kind("outside the bundle's name", None),
    "rejected": Kind("a run rejects it", None),
}


class Defect(NamedTuple):
    """The same thing about neighbouring rows. `line` is that of the first."""

    kind: str
    bundle: str | None
    first: int | None = None
    last: int | None = None
    line: int | None = None
    detail: str | None = None


class Defects:
    """Counts defects and hands them on. None is kept, as every second row can have one."""

    def __init__(self, report: Callable[[Defect], None]) -> None:
        self._report = report
        self.counts = Counter(dict.fromkeys(KINDS, 0))

    @property
    def has_faults(self) -> bool:
        return any(count and KINDS[kind].advice for kind, count in self.counts.items())

    def add(self, defect: Defect, count: int = 1) -> None:
        self.counts[defect.kind] += count
        self._report(defect)

    def add_rows(self, kind: str, bundle: str, rows: Digests, detail: str | None = None) -> None:
        self.counts[kind] += len(rows)
        indexes = rows["index"].copy()
        runs = runs_of(indexes)
        lines = rows["line"][indexes.searchsorted(runs[:, 0])]
        for (first, last), line in zip(runs, lines, strict=True):
            self._report(Defect(kind, bundle, int(first), int(last), int(line), detail))
