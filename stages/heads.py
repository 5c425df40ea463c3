"""Making the next head. It must claim nothing that its root lacks."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from ctlog import store
from ctlog.provenance import Provenance
from ctmap.bundles import Bundle
from ctmap.ids import digest
from ctmap.logs import log_key, log_url
from ctmap.map_head import LATEST_ZONE, MOST_RANGES, CoveredLog, MapHead
from ctmap.parse import Parsed, read_findings
from ctmap.ranges import Range, merged, without
from db import heads, ledger
from db.connection import Database
from db.intents import Prune
from db.journal import Journal, MapState
from db.tree import read_root
from stages.intent import tree_lags
from stages.parse import ParsedWave
from stages.verify.full_check import has_other_writer

_RENEWED_AFTER = timedelta(days=1)  # so that a client can tell a quiet map from an abandoned one


class Places(NamedTuple):
    """Where the logs' own folders can be. A copy in the store has no proofs."""

    source: str | None = None
    folders: Sequence[Path] = ()

    def by_log(self) -> dict[str, Path]:
        found = list(self.folders)
        with suppress(OSError):  # as for a source on another machine
            found += sorted(Path(self.source).iterdir()) if self.source else []
        return {log_key(each.name): each for each in reversed(found) if _has_proofs(each)}


class _Read(NamedTuple):
    bundle: Bundle
    checksum: str
    rows: list[Range]  # without the rejected ones


def record_switch(
    journal: Journal, root: bytes | None, parsed: ParsedWave | None, places: Places
) -> int:
    """After the ledger is written, and in its transaction. Gives the head's number."""
    db, state = journal.db, journal.state
    draft = _Draft(db, state, places)
    if parsed and not draft.is_from_ledger:
        for log, results in parsed.by_log():
            read = [_just_read(*each) for each in results.items() if not each[1].unreadable]
            draft.add(log.key, read, is_all=False)
    if parsed:
        draft.take_wave_time(parsed.wave.as_of)
    if isinstance(state.intent, Prune):
        draft.reach(state.intent.cut)
    return draft.store(root)


def record_restore(db: Database, state: MapState) -> int:
    """Later heads may have been served, so the history declares that it goes on from here."""
    root = read_root(db)
    if not (root or heads.last_number(db)):
        return 0
    return _Draft(db, state, Places()).store(root, is_restored=True)


def catch_up(journal: Journal, places: Places) -> None:
    """Give a head to a root that has none, take in proofs and audits, and renew an old head."""
    db, state, root = journal.db, journal.state, read_root(journal.db)
    if state.unfinished or not (root or state.last_head) or tree_lags(journal):
        return
    draft = _Draft(db, state, places)
    for key in draft.folders:
        if not draft.is_from_ledger and draft.has_unproved(key):
            draft.add(key, list(_in_ledger(db, key, state.wave_of_loss)), is_all=True)
    if draft.is_from_ledger or draft.has_news or draft.is_due:
        journal.note_head(draft.store(root))
        db.make_durable()


def begin_anew(journal: Journal, places: Places) -> None:
    heads.forget_history(journal.db)
    journal.note_head(0)
    catch_up(journal, places)


class _Draft:
    """It begins as the last head, or else from the ledger, if that has changed behind its back."""

    def __init__(self, db: Database, state: MapState, places: Places) -> None:
        self._db, self.folders = db, places.by_log()
        # Until a map is converted, its looked-up forms may follow an earlier rule.
        self._link_looked_up = state.link_looked_up and state.linking_is_settled
        self._has_other_writer = has_other_writer(db, state)
        self._now = datetime.now(UTC).replace(microsecond=0)
        self._number = max(heads.last_number(db), state.last_head) + 1
        self._last: MapHead | None = None
        self._stored: heads.StoredLogs = {}
        with suppress(heads.DamagedHead):  # that must not stop the map
            (last,) = heads.read_heads(db, [self._number - 1])
            self._last, self._stored = last, heads.read_logs(db, last)
        self._before = {heads.first_line(each.text): each.text for each in self._stored.values()}
        self._texts, self._as_of = dict(self._before), self._last.as_of if self._last else None
        is_ours = self._last and self._last.root == read_root(db)
        self.is_from_ledger = not (is_ours and state.head_has_ledger)
        if self.is_from_ledger:
            self._read_ledger(state.wave_of_loss)
            self.reach(state.last_prune)

    @property
    def has_news(self) -> bool:
        return self._texts != self._before

    @property
    def is_due(self) -> bool:
        return not self._last or self._now - self._last.time >= _RENEWED_AFTER

    def has_unproved(self, key: str) -> bool:
        text = self._texts.get(heads.first_line(CoveredLog(key).text))
        return bool(text and (log := CoveredLog.parse(text)).proved != log.covered)

    def add(self, key: str, read: Sequence[_Read], is_all: bool) -> None:
        """With `is_all`, these are all of the log's bundles in the map."""
        new = CoveredLog(key, log_url(key))
        name = heads.first_line(new.text)
        if not read and name not in self._texts:
            return
        provenance = Provenance(self.folders.get(key))
        old = CoveredLog.parse(self._before[name]) if name in self._before else new
        log = provenance.identified(old)
        rows = [each for bundle in read for each in provenance.unrefuted(*bundle)]
        covered = _largest(rows if is_all else [*log.covered, *rows])
        proved = [*log.proved, *(each for bundle in read for each in provenance.proved(*bundle))]
        proved = without(proved, without(proved, covered))
        if (covered, _largest(proved), log.key) != (old.covered, old.proved, old.key) or not is_all:
            old = replace(log, covered=covered, proved=_largest(proved))
        self._texts[name] = old.text

    def reach(self, moment: datetime | None) -> None:
        """Rows that expired before this time may be missing."""
        self._as_of = max(filter(None, (self._as_of, moment)), default=None)

    def take_wave_time(self, as_of: datetime) -> None:
        if self._as_of and as_of < self._as_of and not self._has_other_writer:
            self._as_of = ledger.complete_as_of(self._db)  # the wave may have brought rows back
        self.reach(as_of)

    def store(self, root: bytes | None, is_restored: bool = False) -> int:
        since = self._last.since if self._last else self._now
        if is_restored and self._last:
            since = max(self._now, since + timedelta(seconds=1))
        logs_hash = digest(b"".join(sorted(self._texts.values())))
        head = MapHead(
            *(self._number, self._now, since, root, self._as_of or self._now),
            *(self._link_looked_up, logs_hash, *heads.links_of(self._db, self._number)),
        )
        heads.store(self._db, head, self._stored, self._texts)
        return head.number

    def _read_ledger(self, wave_of_loss: int | None) -> None:
        self._texts = {}
        for key in ledger.logs_in_ledger(self._db):
            self.add(key, list(_in_ledger(self._db, key, wave_of_loss)), is_all=True)
        self.reach(ledger.complete_as_of(self._db))
        if self._has_other_writer and self._texts:  # F-PKI's own prune leaves no trace
            self.reach(self._now + LATEST_ZONE)


def _just_read(bundle: Bundle, parsed: Parsed) -> _Read:
    findings = read_findings(parsed) if parsed.rejected else ()
    rejected = [int(each.log_index) for each in findings if each.rejected and each.log_index]
    return _Read(bundle, parsed.checksum, _without_indexes(parsed.covered, rejected))


def _in_ledger(db: Database, key: str, wave_of_loss: int | None) -> Iterator[_Read]:
    rejected: dict[object, list[int]] = {}
    for finding in ledger.findings(db, [key], [ledger.REJECTED]):
        if isinstance(index := finding["log_index"], int):
            rejected.setdefault(finding["bundle"], []).append(index)
    for name, entry in ledger.entries(db, key).items():
        is_whole = entry.trusted and (wave_of_loss is None or entry.wave > wave_of_loss)
        rows = _without_indexes(entry.ranges, rejected.get(name, ())) if is_whole else []
        yield _Read(entry.bundle, entry.checksum, rows)


def _without_indexes(ranges: Iterable[Range], indexes: Iterable[int]) -> list[Range]:
    return without(ranges, ((index, index) for index in indexes))


def _largest(ranges: Iterable[Range]) -> tuple[Range, ...]:
    return tuple(sorted(sorted(merged(ranges), key=lambda r: r[0] - r[1])[:MOST_RANGES]))


def _has_proofs(folder: Path) -> bool:
    with suppress(OSError):
        return (folder / store.FOLDER).exists()
    return False
