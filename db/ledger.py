"""Which bundles are in the map and as of when, and what was found in them.

A log goes by `log_key` of its folder. Reading also works on schema version 1, which has fewer
columns and the folders' own names, and on a map without a ledger.
"""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any, TypeVar

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Table,
    cast,
    delete,
    false,
    func,
    null,
    or_,
    select,
    text,
    update,
)
from sqlalchemy.dialects.mysql import insert

from ctmap.bundles import Beginning, Bundle, bundle_named
from ctmap.logs import Log, log_key
from ctmap.parse import Parsed, read_findings
from ctmap.ranges import Range, merged, unbroken_size
from db import coverage, stamps
from db.catalog import stored_columns
from db.connection import Database, Row
from db.loader import load
from db.schema import tables

T = TypeVar("T")

REJECTED, WARNING, UNREADABLE = "rejected", "warning", "unreadable"
DISTRUSTED = datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC)  # as `pruned_at`: read it again

_BUNDLES, _FINDINGS = tables.ingest_bundles, tables.ingest_findings
_BUNDLES_AT_ONCE, _FINDINGS_AT_ONCE = 250, 50_000
_LONGEST_REASON = 10_000  # characters, which fit a BLOB however they are encoded
_EPOCH = datetime.fromtimestamp(0, UTC)


@dataclass(frozen=True)
class LedgerEntry:
    bundle: Bundle
    checksum: str
    wave: int
    rows: int
    expired: int
    rejected: int
    as_of: datetime
    pruned_at: datetime | None  # a prune took what a run as of an earlier time would keep
    covered: tuple[Range, ...] | None = None  # its rows' indexes; version 1 did not store them
    place: int = 0  # of its log among those of the wave
    # Of a bundle that grew: an entry for each part that was read. The fields above are their sum.
    parts: "tuple[LedgerEntry, ...]" = field(default=(), repr=False)

    def as_beginning(self, is_finished: bool) -> Beginning:
        bundle = self.bundle
        return Beginning(bundle.name, bundle.size, self.checksum, bundle.entries, is_finished)

    def lacks_rows_at(self, as_of: datetime) -> bool:
        """Whether an earlier time needs rows that were skipped or pruned."""
        return self.skipped_rows_for(as_of) or bool(self.pruned_at and as_of < self.pruned_at)

    def skipped_rows_for(self, as_of: datetime) -> bool:
        return self.expired > 0 and as_of < self.as_of

    def looks_like(self, bundle: Bundle) -> bool:
        then, now = self.bundle.mtime_ns, bundle.mtime_ns
        unit = 1 if then % 10**9 and now % 10**9 else 10**9  # not every listing has fractions
        return then // unit == now // unit and self.bundle.size == bundle.size

    @property
    def trusted(self) -> bool:
        """Whether we know which rows it holds, and the map has not lost them in a crash."""
        known = self.covered is not None or self.rows == self.bundle.entries
        return known and self.pruned_at != DISTRUSTED

    @property
    def ranges(self) -> tuple[Range, ...]:
        """The indexes that it counts for."""
        if self.covered is not None:
            return _counted(self.bundle, self.rows, self.covered)
        return ((self.bundle.first, self.bundle.last),) if self.rows == self.bundle.entries else ()

    @property
    def finished(self) -> bool:
        """Whether it holds all that its name promises."""
        return any(a <= self.bundle.first and self.bundle.last <= b for a, b in self.ranges)


def _counted(bundle: Bundle, rows: int, covered: Iterable[Range]) -> tuple[Range, ...]:
    """A loose file that is still being written counts for nothing yet."""
    return () if bundle.loose and rows < bundle.entries else tuple(covered)


def logs_in_ledger(db: Database) -> list[str]:
    return sorted(set(stored_logs(db, _BUNDLES).values()))


def logs_with_findings(db: Database) -> list[str]:
    return sorted(set(stored_logs(db, _FINDINGS).values()))


def known_logs(db: Database) -> list[str]:
    """Also those of which only unreadable bundles were seen."""
    return sorted({*logs_in_ledger(db), *logs_with_findings(db)})


def stored_logs(db: Database, table: Table) -> dict[bytes, str]:
    """Each value of the table's `log` column, with the key of the log that it stands for."""
    found, log = {}, b""
    if stored_columns(db, table.name):
        # One index lookup for each log. For DISTINCT, MySQL may read every row.
        while log := db.value(select(func.min(table.c.log)).where(table.c.log > log)):
            found[log] = log_key(os.fsdecode(log))
    return found


def _spellings(db: Database, table: Table, folders: Iterable[str]) -> list[bytes]:
    keys = set(map(log_key, folders))
    if db.is_migrated:
        return sorted(map(os.fsencode, keys))
    return [stored for stored, key in stored_logs(db, table).items() if key in keys]


def _column_or_null(db: Database, name: str) -> Any:
    is_there = db.is_migrated or name in stored_columns(db, _BUNDLES.name)
    return _BUNDLES.c[name] if is_there else null()


def entries(db: Database, log: str, names: Sequence[str] | None = None) -> dict[str, LedgerEntry]:
    """The log's bundles in the map, each under its latest name. Or the rows of these names."""
    if names is not None:
        return {e.bundle.name: e for e in _rows_of(db, log, _BUNDLES.c.bundle.in_(names))}
    return {entry.bundle.name: entry for entry in _joined(_rows_of(db, log))}


def entries_beginning_like(
    db: Database, log: str, bundles: Iterable[Bundle]
) -> dict[str, LedgerEntry]:
    """Those that these bundles may be, or may have grown from."""
    starts = {bundle.name.partition("-")[0] for bundle in bundles}
    alike = (_BUNDLES.c.bundle.between(f"{start}-", f"{start}.") for start in starts)
    return {e.bundle.name: e for e in _joined(_rows_of(db, log, or_(false(), *alike)))}


def _rows_of(db: Database, log: str, *conditions: ColumnElement[bool]) -> list[LedgerEntry]:
    if not (spellings := _spellings(db, _BUNDLES, [log])):
        return []
    c, pruned_at = _BUNDLES.c, stamps.pruned_at(db)
    query = select(
        *(c.bundle, c.size, c.mtime_ns, c.checksum, c.wave, c.row_count, c.expired, c.rejected),
        *(c.as_of, pruned_at, _column_or_null(db, "covered"), _column_or_null(db, "place")),
    ).where(c.log.in_(spellings), *conditions)
    return sorted(map(_entry, db.rows(query)), key=lambda entry: entry.wave)


def _joined(found: Sequence[LedgerEntry]) -> Iterator[LedgerEntry]:
    """Each part of a grown bundle keeps its row, since it went in as of a time of its own."""
    chains: dict[str, list[LedgerEntry]] = {}  # by the last part's name
    ends: dict[Range, str] = {}
    for entry in found:
        bundle, chain = entry.bundle, []
        if _goes_on(bundle, entry.covered) and entry.covered:
            chain = chains.pop(ends.get((bundle.first, entry.covered[0][0] - 1), ""), [])
        if chain:
            entry = replace(entry, bundle=replace(bundle, grown_from=chain[-1].as_beginning(True)))
        chain.append(entry)
        chains[bundle.name], ends[bundle.first, bundle.last] = chain, bundle.name
    for parts in chains.values():
        yield parts[0] if len(parts) == 1 else _sum(parts)


def _goes_on(bundle: Bundle, covered: Sequence[Range] | None) -> bool:
    """Whether these can be the rows that follow the bundle's beginning."""
    return bool(covered and not bundle.loose and bundle.first < covered[0][0] <= bundle.last)


def _sum(parts: Sequence[LedgerEntry]) -> LedgerEntry:
    return replace(
        parts[-1],
        wave=parts[0].wave,
        rows=sum(part.rows for part in parts),
        expired=sum(part.expired for part in parts),
        rejected=sum(part.rejected for part in parts),
        as_of=max(part.as_of for part in parts),
        pruned_at=max((part.pruned_at for part in parts if part.pruned_at), default=None),
        covered=tuple(merged(each for part in parts for each in part.ranges)),
        parts=tuple(parts),
    )


def _entry(row: Row) -> LedgerEntry:
    name, size, mtime_ns, checksum, *counts, as_of, pruned_at, covered, place = row
    wave, rows, expired, rejected = counts
    bundle = bundle_named(name.decode(), size, mtime_ns)
    assert bundle
    times = as_of.replace(tzinfo=UTC), pruned_at and pruned_at.replace(tzinfo=UTC)
    ranges = None if covered is None else tuple(coverage.unpacked(covered))
    known = bundle, checksum.decode(), wave, rows, expired, rejected
    return LedgerEntry(*known, *times, ranges, place or 0)


def totals(db: Database, from_wave: int) -> dict[str, dict[str, int]]:
    """Each log's counts over this wave and the later ones."""
    if not (keys := stored_logs(db, _BUNDLES)):
        return {}
    c = _BUNDLES.c
    in_version_1 = c.row_count - c.expired - c.rejected
    sums = {
        "bundles": func.count(),
        "bytes": func.sum(c.size),
        "rows": func.sum(c.row_count),
        "ingested": func.sum(func.ifnull(_column_or_null(db, "ingested"), in_version_1)),
        "unfindable": func.sum(func.ifnull(_column_or_null(db, "unfindable"), 0)),
        **{name: func.sum(c[name]) for name in ("expired", "rejected", "warnings")},
    }
    found: dict[str, Counter[str]] = {}
    query = select(c.log, *sums.values()).where(c.wave >= from_wave, c.log.in_(list(keys)))
    for log, *row in db.rows(query.group_by(c.log)):
        found.setdefault(keys[log], Counter()).update(dict(zip(sums, map(int, row), strict=True)))
    return {key: dict(counts) for key, counts in found.items()}


def record_log(
    db: Database,
    log: Log,
    wave_number: int,
    as_of: datetime,
    results: Sequence[Parsed],
    place: int = 0,
) -> None:
    """Part of a wave's commit. `log` has only that wave's bundles, one for each result."""
    key, now = os.fsencode(log.key), db.value(select(func.utc_timestamp()))
    shared = {"log": key, "wave": wave_number, "place": place, "ingested_at": now}
    shared |= {"as_of": as_of.replace(microsecond=0), "pruned_at": None}
    read, may_shrink = list(zip(log.bundles, results, strict=True)), False
    for piece in _pieces(read, _BUNDLES_AT_ONCE):
        new = {bundle.name: tuple(parsed.covered) for bundle, parsed in piece}
        old = entries(db, log.key, list(new))
        may_shrink |= any(entry.ranges != new[name] for name, entry in old.items())
        for bundle, parsed in piece:
            if bundle.grown_from or (
                bundle.name in old and _goes_on(bundle, old[bundle.name].covered)
            ):
                _drop_parts(db, log.key, bundle, parsed)
        rows = [_row(*each, shared) for each in piece]
        db.write(f"REPLACE INTO ingest_bundles VALUES {', '.join(['%s'] * len(rows))}", *rows)
        db.write(delete(_FINDINGS).where(_FINDINGS.c.log == key, _FINDINGS.c.bundle.in_(list(new))))
    _record_findings(db, key, [(*each, _carry_findings(db, key, *each)) for each in read])
    before = coverage.read_coverage(db, log.key)
    if before is None or may_shrink:
        refresh_log_sizes(db, log.key)
    else:
        added = [each for b, parsed in read for each in _counted(b, parsed.rows, parsed.covered)]
        coverage.write_coverage(db, log.key, before + added)


def join_parts(db: Database, log: Log) -> None:
    """Make one row of each grown bundle's new part and the part before it."""
    counts = ("row_count", "expired", "rejected", "warnings", "ingested", "unfindable")
    sums = "".join(f"new.{name} = new.{name} + old.{name}, " for name in counts)
    key = os.fsencode(log.key)
    for bundle, before in ((b, b.grown_from.name) for b in log.bundles if b.grown_from):
        rows = entries(db, log.key, [before, bundle.name])
        if len(rows) == 2 and _goes_on(bundle, rows[bundle.name].covered):
            db.write(
                "UPDATE ingest_bundles AS new JOIN ingest_bundles AS old USING (log) "
                f"SET {sums} new.wave = old.wave, new.place = old.place, new.covered = %s, "
                "new.pruned_at = old.pruned_at, new.earliest_expiry = LEAST("
                "IFNULL(new.earliest_expiry, old.earliest_expiry), "
                "IFNULL(old.earliest_expiry, new.earliest_expiry)) "
                "WHERE log = %s AND new.bundle = %s AND old.bundle = %s",
                coverage.packed(merged(each for row in rows.values() for each in row.ranges)),
                *(key, bundle.name, before),
            )
            db.write("DELETE FROM ingest_bundles WHERE log = %s AND bundle = %s", key, before)


def _is_a_part(bundle: Bundle, parsed: Parsed) -> bool:
    return bool(bundle.grown_from) and _goes_on(bundle, parsed.covered)


def _drop_parts(db: Database, log: str, bundle: Bundle, parsed: Parsed) -> None:
    """A grown bundle that was read whole takes the place of all that it was."""
    if not _is_a_part(bundle, parsed):
        known, old = entries(db, log), bundle.grown_from
        was = (known[name] for name in (bundle.name, old.name if old else "") if name in known)
        names = [part.bundle.name for entry in was for part in entry.parts or [entry]]
        for table in (_BUNDLES, _FINDINGS):
            db.write(
                delete(table).where(table.c.log == os.fsencode(log), table.c.bundle.in_(names))
            )


def _carry_findings(db: Database, log: bytes, bundle: Bundle, parsed: Parsed) -> tuple[int, int]:
    """Move a beginning's findings to the new name. Gives their number, and that of its lines."""
    if not (bundle.grown_from and _is_a_part(bundle, parsed)):
        return 0, 0
    c = _FINDINGS.c
    old = c.log == log, c.bundle == bundle.grown_from.name, c.number > 0
    last = db.value(select(func.max(c.number)).where(*old)) or 0
    db.write(update(_FINDINGS).where(*old).values(bundle=bundle.name))
    return last, bundle.grown_from.entries


def _row(bundle: Bundle, parsed: Parsed, shared: dict[str, Any]) -> Row:
    """For `ingest_bundles`. Most columns have the name of a field of the bundle or its result."""
    expiry = parsed.earliest_expiry
    values = vars(bundle) | vars(parsed) | shared
    values |= {
        "bundle": bundle.name,
        "row_count": parsed.rows,
        "covered": coverage.packed(parsed.covered),
        "earliest_expiry": None if expiry is None else _EPOCH + timedelta(seconds=expiry),
    }
    return tuple(values[column.name] for column in _BUNDLES.c)


def _record_findings(
    db: Database, log: bytes, read: Sequence[tuple[Bundle, Parsed, tuple[int, int]]]
) -> None:
    rows = (
        (
            *(log, bundle.name.encode(), b"%d" % number),
            (REJECTED if each.rejected else WARNING).encode(),
            *(
                b"%d" % (lines + each.line),
                (each.log_index or "").encode()[:40],
                _reason(each.reason),
            ),
        )
        for bundle, parsed, (numbers, lines) in read
        for number, each in enumerate(read_findings(parsed), numbers + 1)
    )
    for piece in _pieces(rows, _FINDINGS_AT_ONCE):
        columns = dict(zip(_FINDINGS.c.keys(), zip(*piece, strict=True), strict=True))
        load(db, _FINDINGS.name, columns, nullable=["log_index"])


def _reason(reason: str) -> bytes:
    return reason[:_LONGEST_REASON].encode(errors="backslashreplace")


def _pieces(items: Iterable[T], size: int) -> Iterator[list[T]]:
    rest = iter(items)
    while piece := list(islice(rest, size)):
        yield piece


def refresh_log_sizes(db: Database, folder: str) -> None:
    """Bring the map server's sizes for this log in line with the ledger. The caller commits."""
    if found := entries(db, folder).values():
        # Version 1 went by the names. A size above what they promise is someone else's.
        by_name = unbroken_size((each.bundle.first, each.bundle.last) for each in found)
        ranges = (each for entry in found for each in entry.ranges)
        coverage.write_coverage(db, folder, ranges, ours_up_to=by_name)


def forget_unreadable(db: Database, log: str, bundles: Iterable[str]) -> None:
    """For files that are no longer in the source."""
    key, found = os.fsencode(log_key(log)), _FINDINGS.c
    for name in map(os.fsencode, bundles):
        db.write(
            _FINDINGS.delete().where(found.log == key, found.bundle == name, found.number == 0)
        )


def record_unreadable(db: Database, log: str, bundle: str, reason: str) -> None:
    """It is finding number 0, which goes when the bundle is recorded."""
    place = {"log": os.fsencode(log_key(log)), "bundle": os.fsencode(bundle), "number": 0}
    row = insert(_FINDINGS).values(**place, kind=UNREADABLE, line=0, reason=_reason(reason))
    db.write(row.on_duplicate_key_update(reason=row.inserted.reason))


def unreadable_bundles(db: Database, log: str) -> set[str]:
    if not (spellings := _spellings(db, _FINDINGS, [log])):
        return set()
    c = _FINDINGS.c
    rows = db.rows(select(c.bundle).where(c.log.in_(spellings), c.number == 0))
    return {os.fsdecode(name) for (name,) in rows}


def record_new_mtime(db: Database, log: str, bundle: Bundle) -> None:
    entry = _BUNDLES.c.log == os.fsencode(log_key(log)), _BUNDLES.c.bundle == bundle.name
    db.write(update(_BUNDLES).where(*entry).values(mtime_ns=bundle.mtime_ns))


def latest_past_cut(db: Database) -> datetime | None:
    stamp = stamps.pruned_at(db)
    cut: datetime | None = db.value(select(func.max(stamp)).where(stamp <= func.utc_timestamp()))
    return cut and cut.replace(tzinfo=UTC)


def latest_cut(db: Database) -> ColumnElement[Any]:
    """For a query of the ledger. MySQL's NULLIF would turn the time into text."""
    stamp = stamps.pruned_at(db)
    return func.max(func.if_(stamp < DISTRUSTED, stamp, None))


def complete_as_of(db: Database) -> datetime | None:
    """The earliest time for which no trusted bundle lacks a row. It scans the ledger."""
    c = _BUNDLES.c
    skipped = func.max(func.if_(c.expired > 0, c.as_of, None))
    pruned = latest_cut(db)
    times = db.rows(select(func.min(c.as_of), skipped, pruned))[0]
    return max((each.replace(tzinfo=UTC) for each in times if each), default=None)


def distrust_all(db: Database) -> int:
    """Have every bundle read again. Gives their number."""
    db.write(update(_BUNDLES).values(pruned_at=DISTRUSTED))
    return int(db.value(select(func.count()).select_from(_BUNDLES)))


def distrust_pruned_after(db: Database, moment: datetime) -> int:
    """Have those bundles read again whose stamp is later. Gives their number."""
    return db.write(
        update(_BUNDLES).where(_BUNDLES.c.pruned_at > moment).values(pruned_at=DISTRUSTED)
    )


def has_chosen_as_of(db: Database) -> bool:
    """Whether some as-of time is a bare date, or far from the first commit that used it."""
    c = _BUNDLES.c
    first = func.min(c.ingested_at)
    is_far = ~c.as_of.between(first - text("INTERVAL 1 DAY"), first)
    chosen = select(c.as_of).group_by(c.as_of).having(is_far | (c.as_of == func.date(c.as_of)))
    return bool(db.rows(chosen.limit(1)))


def earliest_as_of(db: Database) -> datetime | None:
    earliest: datetime | None = db.value(select(func.min(_BUNDLES.c.as_of)))
    return earliest and earliest.replace(tzinfo=UTC)


def findings(db: Database, logs: list[str], kinds: list[str]) -> Iterator[dict[str, object]]:
    """In the order of the logs' names, bundles' numbers and lines."""
    if not (spellings := _spellings(db, _FINDINGS, logs)):
        return
    c = _FINDINGS.c
    first_index = cast(func.substring_index(c.bundle, "/", -1), BigInteger)
    for log, bundle, kind, line, index, reason in db.stream(
        select(c.log, c.bundle, c.kind, c.line, c.log_index, c.reason)
        .where(c.log.in_(spellings), c.kind.in_(kinds))
        .order_by(c.log, first_index, c.bundle, c.number)
    ):
        yield {
            "log": log_key(os.fsdecode(log)),
            "bundle": os.fsdecode(bundle),
            "kind": kind.decode(),
            "line": line or None,
            "log_index": int(index) if index else None,
            "reason": reason.decode(),
        }
