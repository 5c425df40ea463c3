"""Which of a log's bundles the map still lacks."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path

from common.text import count_text, time_text
from ctmap.bundle_file import checksum_of
from ctmap.bundles import Bundle
from ctmap.grown import begins_with, may_outgrow, outgrown_copies
from ctmap.logs import Log, coverage, log_in, ranges_text
from ctmap.ranges import Range, missing
from db.ledger import LedgerEntry
from planning.sample import Sample, sample_of
from report.progress import Watcher
from storage.copying.copier import missing_copies
from storage.source import is_remote


@dataclass
class Backlog:
    """A log's share of a run. It shrinks as the run goes on."""

    log: Log
    store: Path | None  # None: the log is read where it is
    pending: list[Bundle] = field(default_factory=list)
    touched: list[Bundle] = field(default_factory=list)  # another time, the same content
    uncopied: set[Bundle] = field(default_factory=set)
    sampled: list[Path] = field(default_factory=list)  # what was pending at first
    pruned: list[Bundle] = field(default_factory=list)  # pending only because of a prune
    regrown: set[Bundle] = field(default_factory=set)  # read from their start only because of one

    @cached_property
    def sample(self) -> Sample:
        return sample_of(self.sampled)

    @property
    def folder(self) -> Path:
        """Where the bundles are parsed."""
        return self.store / self.log.folder if self.store else Path(self.log.location)

    @property
    def size(self) -> int:
        return sum(bundle.size for bundle in self.pending)

    def outgrown_copies(self) -> list[Bundle]:
        """Those in the store that a longer copy has replaced."""
        with suppress(OSError):
            if self.store and (copied := log_in(self.folder, loose=False)):
                return list(outgrown_copies(self.log.bundles, copied.bundles, self.folder))
        return []

    def leave_pruned(self) -> str | None:
        """Do not bring back what a prune took. Gives what to tell the operator, if anything."""
        self.pending = [_skipping(b) if b in self.regrown else b for b in self.pending]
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
    entries: Mapping[str, LedgerEntry],
    as_of: datetime,
    redo_before: int,
    watcher: Watcher,
) -> Backlog:
    """Bundles that went in before the wave `redo_before` count as pending."""
    backlog, doubtful = Backlog(log, store), []
    known = {part.bundle.name: part for each in entries.values() for part in each.parts}
    known |= entries
    longest = {e.bundle.first: e for e in sorted(entries.values(), key=lambda e: e.bundle)}
    listed = {bundle.name for bundle in log.bundles}
    for bundle in log.bundles:
        entry = known.get(bundle.name)
        if not entry and (old := longest.get(bundle.first)) and _has_grown(log, bundle, old):
            is_finished = old.wave >= redo_before and not _falls_short(old, as_of)
            if is_finished and old.lacks_rows_at(as_of):
                backlog.regrown.add(bundle)
                is_finished = False
            # The beginning of one that is still there is read under its own name.
            if is_finished or old.bundle.name not in listed:
                bundle = replace(bundle, grown_from=old.as_beginning(is_finished))
        if not entry or entry.wave < redo_before or _falls_short(entry, as_of):
            backlog.pending.append(bundle)
        elif not entry.looks_like(bundle):
            doubtful.append(bundle)
        elif entry.lacks_rows_at(as_of):
            backlog.pruned.append(bundle)
    if doubtful:
        with watcher.progress(f"compare checksums {log.name}") as show:
            for count, bundle in enumerate(doubtful, 1):
                entry = known[bundle.name]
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
    backlog.sampled = [readable / bundle.name for bundle in backlog.pending]
    return backlog


def _skipping(bundle: Bundle) -> Bundle:
    old = bundle.grown_from
    return replace(bundle, grown_from=old and replace(old, is_finished=True))


def _has_grown(log: Log, bundle: Bundle, old: LedgerEntry) -> bool:
    """Of a source on another machine, the bytes are compared only when the copy is read."""
    if not (may_outgrow(bundle, old.bundle) and old.finished and bundle.size > old.bundle.size):
        return False
    path = Path(log.location, bundle.name)
    return is_remote(log.location) or begins_with(path, old.bundle.size, old.checksum)


def _falls_short(entry: LedgerEntry, as_of: datetime) -> bool:
    return not entry.trusted or entry.skipped_rows_for(as_of)


def _is_same(log: Log, bundle: Bundle, entry: LedgerEntry) -> bool:
    with suppress(OSError):
        comparable = bundle.size == entry.bundle.size and not is_remote(log.location)
        return comparable and checksum_of(Path(log.location, bundle.name)) == entry.checksum
    return False


def rereading_notes(
    backlog: Backlog, entries: Mapping[str, LedgerEntry], as_of: datetime, is_scheduled: bool
) -> Iterator[str]:
    """Why bundles that are in the map are pending. A schedule leaves those that a prune touched."""
    again = [entries[bundle.name] for bundle in backlog.pending if bundle.name in entries]
    skipped = [entry for entry in again if entry.skipped_rows_for(as_of)]
    then = time_text(max((entry.as_of for entry in skipped), default=as_of))
    reasons = {
        f"expired rows were left out as of {then}, and some may be live at this run's "
        f"earlier as-of time, {time_text(as_of)}": len(skipped),
        f"a prune took certificates that are live at this run's as-of time, {time_text(as_of)}": (
            0 if is_scheduled else len(backlog.pruned)
        ),
        "the map may lack rows from there": sum(not entry.trusted for entry in again),
    }
    for reason, count in reasons.items():
        if count:
            yield f"{backlog.log.name}: reading {count_text(count, 'bundle')} again, as {reason}."


def coverage_notes(log: Log, entries: Mapping[str, LedgerEntry]) -> Iterator[str]:
    """Gaps and overlaps among the log's bundles, with those that are in the map already."""
    bundles = {name: entry.bundle for name, entry in entries.items() if not entry.bundle.loose}
    listed = {bundle.name: bundle for bundle in log.bundles}
    longest = {bundle.first: bundle for bundle in log.bundles}
    bundles = listed | {
        name: bundle
        for name, bundle in bundles.items()
        if name not in listed and not may_outgrow(longest.get(bundle.first, bundle), bundle)
    }
    if gaps := missing(
        r for each in bundles.values() for r in _holds(each, entries.get(each.name))
    ):
        yield f"{log.name} has gaps: no bundle covers {ranges_text(gaps)}."
    if overlaps := coverage(bundles.values()).overlaps:
        yield f"{log.name} has bundles that overlap at {ranges_text(overlaps)}."


def _holds(bundle: Bundle, entry: LedgerEntry | None) -> tuple[Range, ...]:
    """Until a bundle has been read, its name is all that we know."""
    if entry and entry.trusted and entry.looks_like(bundle):
        return entry.ranges
    return ((bundle.first, bundle.last),)
