"""Which of a log's bundles the map still lacks."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from ctmap.bundle_file import checksum_of
from ctmap.logs import Bundle, Log, coverage, ranges_text
from ctmap.sample import Sample, sample_of
from ctmap.text import count_text
from db.coverage import Range, missing
from db.ledger import Entry
from report.progress import Watcher
from storage.copying import missing_copies
from storage.source import is_remote


@dataclass
class Backlog:
    """A log's share of a run. It shrinks as the run goes on."""

    log: Log
    store: Path | None  # None: the log is read where it is
    pending: list[Bundle] = field(default_factory=list)
    touched: list[Bundle] = field(default_factory=list)  # another time, the same content
    uncopied: set[Bundle] = field(default_factory=set)
    sample: Sample = field(default_factory=Sample)
    pruned: list[Bundle] = field(default_factory=list)  # pending only because of a prune

    @property
    def folder(self) -> Path:
        """Where the bundles are parsed."""
        return self.store / self.log.folder if self.store else Path(self.log.location)

    @property
    def size(self) -> int:
        return sum(bundle.size for bundle in self.pending)

    def leave_pruned(self) -> str | None:
        """Do not bring back what a prune took. Gives what to tell the operator, if anything."""
        left, self.pruned = set(self.pruned), []
        if not left:
            return None
        self.pending = [bundle for bundle in self.pending if bundle not in left]
        self.uncopied -= left
        return (
            f"{self.log.name}: a prune took certificates of {count_text(len(left), 'bundle')} that "
            "this run would keep. A schedule does not bring them back, since the next prune would "
            "take them again. `ingest run` does, if you start it yourself."
        )


def backlog_of(
    log: Log,
    store: Path | None,
    entries: Mapping[str, Entry],
    as_of: datetime,
    redo_before: int,
    watcher: Watcher,
) -> Backlog:
    """Bundles that went in before the wave `redo_before` count as pending."""
    backlog, doubtful = Backlog(log, store), []
    for bundle in log.bundles:
        entry = entries.get(bundle.name)
        if not entry or entry.wave < redo_before or _falls_short(entry, as_of):
            backlog.pending.append(bundle)
        elif not entry.looks_like(bundle):
            doubtful.append(bundle)
        elif entry.lacks_rows_at(as_of):
            backlog.pruned.append(bundle)
    if doubtful:
        with watcher.progress(f"compare checksums {log.name}") as show:
            for count, bundle in enumerate(doubtful, 1):
                entry = entries[bundle.name]
                same = _is_same(log, bundle, entry)
                (backlog.touched if same else backlog.pending).append(bundle)
                if same and entry.lacks_rows_at(as_of):
                    backlog.pruned.append(bundle)
                show(count, len(doubtful), "bundles")
    backlog.pending = sorted(backlog.pending + backlog.pruned)
    if store and backlog.pending:
        # A dry run can be asked about a store that does not exist yet.
        missing = missing_copies(log, backlog.pending, store) if store.is_dir() else backlog.pending
        backlog.uncopied = set(missing)
    readable = backlog.folder if is_remote(log.location) else Path(log.location)
    backlog.sample = sample_of([readable / bundle.name for bundle in backlog.pending])
    return backlog


def _falls_short(entry: Entry, as_of: datetime) -> bool:
    return not entry.trusted or entry.skipped_rows_for(as_of)


def _is_same(log: Log, bundle: Bundle, entry: Entry) -> bool:
    with suppress(OSError):
        comparable = bundle.size == entry.bundle.size and not is_remote(log.location)
        return comparable and checksum_of(Path(log.location, bundle.name)) == entry.checksum
    return False


def coverage_notes(log: Log, entries: Mapping[str, Entry]) -> Iterator[str]:
    """Gaps and overlaps among the log's bundles, with those that are in the map already."""
    bundles = {name: entry.bundle for name, entry in entries.items() if not entry.bundle.loose}
    bundles |= {bundle.name: bundle for bundle in log.bundles}
    if gaps := missing(
        r for each in bundles.values() for r in _holds(each, entries.get(each.name))
    ):
        yield f"{log.name} has gaps: no bundle covers {ranges_text(gaps)}."
    if overlaps := coverage(bundles.values()).overlaps:
        yield f"{log.name} has bundles that overlap at {ranges_text(overlaps)}."


def _holds(bundle: Bundle, entry: Entry | None) -> tuple[Range, ...]:
    """Until a bundle has been read, its name is all that we know."""
    if entry and entry.trusted and entry.looks_like(bundle):
        return entry.ranges
    return ((bundle.first, bundle.last),)
