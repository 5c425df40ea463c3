"""Which bundles are in the map and as of when, and what was found in them."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice
from typing import TYPE_CHECKING

from ctmap.ids import digest
from ctmap.logs import Bundle, Log, bundle_named, coverage, log_url
from ctmap.parse import Finding, Parsed
from db.connection import Database
from db.loader import load

if TYPE_CHECKING:
    from db.state import Wave

REJECTED, WARNING, UNREADABLE = "rejected", "warning", "unreadable"
_END_OF_TIME = "9999-12-31 23:59:59"


@dataclass(frozen=True)
class Entry:
    bundle: Bundle
    checksum: str
    wave: int
    rows: int
    expired: int
    rejected: int
    as_of: datetime
    pruned_at: datetime | None

    def lacks_rows_at(self, as_of: datetime) -> bool:
        """Whether an earlier time needs rows that were skipped or pruned."""
        skipped = self.expired > 0 and as_of < self.as_of
        return skipped or (self.pruned_at is not None and as_of < self.pruned_at)

    def looks_like(self, bundle: Bundle) -> bool:
        then, now = self.bundle.mtime_ns, bundle.mtime_ns
        unit = 1 if then % 10**9 and now % 10**9 else 10**9  # not every listing has fractions
        return then // unit == now // unit and self.bundle.size == bundle.size

    @property
    def finished(self) -> bool:
        return not self.bundle.loose or self.rows >= self.bundle.entries


def logs_in_ledger(db: Database) -> list[str]:
    return [os.fsdecode(log) for (log,) in db.rows("SELECT DISTINCT log FROM ingest_bundles")]


def entries(db: Database, log: str) -> dict[str, Entry]:
    found = {}
    for name, size, mtime_ns, checksum, *numbers, as_of, pruned_at in db.rows(
        "SELECT bundle, size, mtime_ns, checksum, wave, row_count, expired, rejected, as_of, "
        "pruned_at FROM ingest_bundles WHERE log = %s",
        os.fsencode(log),
    ):
        bundle = bundle_named(name.decode(), size, mtime_ns)
        assert bundle
        wave, rows, expired, rejected = numbers
        times = as_of.replace(tzinfo=UTC), pruned_at and pruned_at.replace(tzinfo=UTC)
        found[bundle.name] = Entry(bundle, checksum.decode(), wave, rows, expired, rejected, *times)
    return found


def totals(db: Database, from_wave: int) -> dict[str, dict[str, int]]:
    """Each log's counts over this wave and the later ones."""
    names = ("bundles", "bytes", "rows", "expired", "rejected", "warnings", "ingested")
    rows = db.rows(
        "SELECT log, COUNT(*), SUM(size), SUM(row_count), SUM(expired), SUM(rejected), "
        "SUM(warnings), SUM(IFNULL(ingested, row_count - expired - rejected)) "
        "FROM ingest_bundles WHERE wave >= %s GROUP BY log",
        from_wave,
    )
    return {os.fsdecode(log): dict(zip(names, map(int, sums), strict=True)) for log, *sums in rows}


def share_of_largest_wave(db: Database) -> float:
    live = "SELECT SUM(row_count - expired) AS live FROM ingest_bundles GROUP BY wave"
    return float(db.value(f"SELECT MAX(live) / NULLIF(SUM(live), 0) FROM ({live}) AS waves") or 0)


def record_wave(db: Database, wave: "Wave", results: Sequence[Parsed]) -> None:
    """`record_log`, for a wave of one log."""
    record_log(db, wave.log, wave.number, wave.as_of, results)


def record_log(
    db: Database, log: Log, wave_number: int, as_of: datetime, results: Sequence[Parsed]
) -> None:
    """Part of a wave's commit. `log` has only that wave's bundles, one for each result."""
    key = os.fsencode(log.folder)
    for bundle, parsed in zip(log.bundles, results, strict=True):
        counts = parsed.rows, parsed.expired, parsed.rejected, parsed.warnings
        row = (key, bundle.name, bundle.size, bundle.mtime_ns, wave_number, *counts)
        db.write(
            "REPLACE INTO ingest_bundles VALUES "
            "(%s, %s, %s, %s, %s, %s, %s, %s, %s, %s, %s, NULL, UTC_TIMESTAMP(), %s, NULL, NULL)",
            *row,
            parsed.checksum,
            as_of,
            parsed.ingested,
        )
        _record_findings(db, key, bundle.name, parsed)
    if url := log_url(log.folder):
        finished = (each.bundle for each in entries(db, log.folder).values() if each.finished)
        _raise_log_size(db, digest(os.fsencode(url)), coverage(finished).size)


def _record_findings(db: Database, log: bytes, bundle: str, parsed: Parsed) -> None:
    db.write("DELETE FROM ingest_findings WHERE log = %s AND bundle = %s", log, bundle)
    number = 1
    for lines in _in_pieces(parsed):
        found = [Finding(*json.loads(line)) for line in lines]
        columns = {
            "log": [log] * len(found),
            "bundle": [bundle.encode()] * len(found),
            "number": [b"%d" % each for each in range(number, number + len(found))],
            "kind": [(REJECTED if each.rejected else WARNING).encode() for each in found],
            "line": [b"%d" % each.line for each in found],
            "log_index": [(each.log_index or "").encode() for each in found],
            "reason": [each.reason.encode() for each in found],
        }
        load(db, "ingest_findings", columns, nullable=["log_index"])
        number += len(found)


def _in_pieces(parsed: Parsed) -> Iterator[list[str]]:
    if parsed.findings:
        with parsed.findings.open() as file:
            while lines := list(islice(file, 50_000)):
                yield lines


def _raise_log_size(db: Database, url_hash: bytes, size: int) -> None:
    stored = db.value("SELECT size FROM ctlog_server_last_status WHERE url_hash = %s", url_hash)
    if size > (stored or 0):
        db.write("REPLACE INTO ctlog_server_last_status VALUES (%s, %s, NULL)", url_hash, size)


def record_unreadable(db: Database, log: str, bundle: str, reason: str) -> None:
    row = os.fsencode(log), bundle, UNREADABLE, reason.encode(errors="backslashreplace")
    db.write("REPLACE INTO ingest_findings VALUES (%s, %s, 0, %s, 0, NULL, %s)", *row)


def unreadable_bundles(db: Database, log: str) -> set[str]:
    sql = "SELECT bundle FROM ingest_findings WHERE log = %s AND number = 0"
    return {name.decode() for (name,) in db.rows(sql, os.fsencode(log))}


def record_new_mtime(db: Database, log: str, bundle: Bundle) -> None:
    sql = "UPDATE ingest_bundles SET mtime_ns = %s WHERE log = %s AND bundle = %s"
    db.write(sql, bundle.mtime_ns, os.fsencode(log), bundle.name)


def record_cut(db: Database, cut: datetime) -> None:
    sql = "UPDATE ingest_bundles SET pruned_at = %s WHERE pruned_at IS NULL OR pruned_at < %s"
    db.write(sql, cut, cut)


def latest_past_cut(db: Database) -> datetime | None:
    sql = "SELECT MAX(pruned_at) FROM ingest_bundles WHERE pruned_at <= UTC_TIMESTAMP()"
    cut: datetime | None = db.value(sql)
    return cut and cut.replace(tzinfo=UTC)


def distrust_all(db: Database) -> int:
    """Have every bundle read again, as after a prune of everything. Gives their number."""
    db.write("UPDATE ingest_bundles SET pruned_at = %s", _END_OF_TIME)
    return int(db.value("SELECT COUNT(*) FROM ingest_bundles"))


def is_as_of_map(db: Database) -> bool:
    """Whether some bundle was taken in as of a time well before it was ingested."""
    sql = "SELECT 1 FROM ingest_bundles WHERE as_of < ingested_at - INTERVAL 1 DAY LIMIT 1"
    return bool(db.value(sql))


def findings(db: Database, logs: list[str], kinds: list[str]) -> Iterator[dict[str, object]]:
    """In the order of the logs' names, bundles' numbers and lines."""
    for log, bundle, kind, line, index, reason in db.stream(
        "SELECT log, bundle, kind, line, log_index, reason FROM ingest_findings "
        "WHERE log IN %s AND kind IN %s "
        "ORDER BY log, CAST(SUBSTRING_INDEX(bundle, '/', -1) AS UNSIGNED), bundle, number",
        [os.fsencode(log) for log in logs] or [b""],
        kinds,
    ):
        yield {
            "log": os.fsdecode(log),
            "bundle": bundle.decode(),
            "kind": kind.decode(),
            "line": line or None,
            "log_index": int(index) if index else None,
            "reason": reason.decode(),
        }


def logs_with_findings(db: Database) -> list[str]:
    return [os.fsdecode(log) for (log,) in db.rows("SELECT DISTINCT log FROM ingest_findings")]
