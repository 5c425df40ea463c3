"""What the ledger says that the map covers, and what the map server is told."""

import gzip
import os
from datetime import UTC, datetime

import pytest

from answers import inventory
from ctmap.bundles import bundle_named
from ctmap.logs import Log
from ctmap.not_after import FIRST_SECOND, LAST_SECOND
from ctmap.parse import Parsed
from ctmap.ranges import merged, missing, unbroken_size
from db import ledger
from tests.support.commands import ingest
from tests.support.faults import Fault
from tests.support.logs import FOLDER, cert, row_text, sha, write_bundle, write_log

ROWS = [(cert(f"n{number}.example"),) for number in range(10)]
URL = b"https://ct.example.org/logs/tiny"
TIME = datetime(2027, 1, 1, tzinfo=UTC)


def sizes(map_):
    stored = dict(map_.sql("SELECT url_hash, size FROM ctlog_server_last_status"))
    return [stored.get(sha(URL + end)) for end in (b"", b"/")]


def status_of(map_):
    with map_.connect() as db:
        (log,) = inventory.status(db)["servers"]
    return log


def write_rows(log, name, indexes):
    text = b"".join(row_text(index, ROWS[index]) for index in indexes)
    (log / "bundled" / name).write_bytes(gzip.compress(text))


def test_ranges():
    ranges = [(7, 8), (0, 2), (3, 3), (1, 2), (20, 19)]
    assert merged(ranges) == [(0, 3), (7, 8)]
    assert (unbroken_size(ranges), unbroken_size([(1, 5)]), unbroken_size([])) == (4, 0, 0)
    assert (missing(ranges), missing(ranges, 10)) == ([(4, 6)], [(4, 6), (9, 10)])


def test_short_bundle_counts_for_its_rows_and_is_read_once(map_, tmp_path):
    log = write_log(tmp_path / "source")
    write_rows(log, "0-4.gz", [0, 1, 3, 3, 4])
    write_rows(log, "5-9.gz", [5, 6])
    assert map_.run(log).rows == 7
    assert sizes(map_) == [2, 2]
    assert (status_of(map_)["covered"], status_of(map_)["gaps"]) == (2, [(2, 2), (7, 9)])
    assert map_.run(log).rows == 0
    assert "no bundle covers 2-2" in map_.heard
    write_bundle(log, 2, ROWS[2:3])
    map_.run(log)
    assert sizes(map_) == [7, 7]
    assert "7-9" in ingest(map_, "status").stdout


def test_bundle_that_shrinks_lowers_the_size(map_, tmp_path):
    log = write_log(tmp_path / "source", ROWS[:5])
    map_.run(log)
    write_rows(log, "0-4.gz", [0, 1])
    map_.run(log)
    assert sizes(map_) == [2, 2]


@pytest.mark.parametrize(
    ("stored", "sth", "then"), [(5, None, 2), (5, b"head", 5), (1000, None, 1000), (1, b"head", 2)]
)
def test_only_a_size_of_our_own_is_lowered(map_, tmp_path, stored, sth, then):
    log = write_log(tmp_path / "source")
    write_rows(log, "0-4.gz", [0, 1])
    map_.run(log)
    map_.sql("UPDATE ctlog_server_last_status SET size = %s, sth = %s", stored, sth)
    with map_.connect() as db:
        ledger.refresh_log_sizes(db, FOLDER)
        db.commit()
    assert sizes(map_) == [then, then]


def test_log_is_the_same_without_its_colon(map_, tmp_path):
    log = write_log(tmp_path / "source", ROWS[:2], folder=FOLDER.replace(":", "\uf022"))
    map_.run(log)
    assert sizes(map_) == [2, 2]
    assert (status_of(map_)["name"], status_of(map_)["folder"]) == ("tiny", FOLDER)
    assert map_.run(log.rename(log.with_name(FOLDER))).rows == 0


def test_many_bundles_are_recorded_in_few_statements(map_):
    def record(first, count):
        numbers = range(first, first + count)
        log = Log(FOLDER, "", tuple(bundle_named(f"bundled/{n}-{n}.gz", 9, 1) for n in numbers))
        results = [Parsed(rows=1, ingested=1, covered=[(n, n)]) for n in numbers]
        ledger.record_log(db, log, 1, TIME, results)
        db.commit()

    def rows_read():
        return int(db.rows("SHOW SESSION STATUS LIKE 'Handler_read_next'")[0][1])

    with map_.connect() as db:
        with Fault().armed() as seen:
            record(0, 3000)
        before = rows_read()
        record(3000, 1)
        assert rows_read() - before < 1000
        assert ledger.totals(db, 0)[FOLDER]["ingested"] == 3001
    assert len(seen.steps) < 50
    assert sizes(map_) == [3001, 3001]


@pytest.mark.parametrize("expiry", [FIRST_SECOND, LAST_SECOND])
def test_no_value_blocks_a_commit(map_, expiry):
    huge = 10**120
    name = f"bundled/{huge:0125}-{huge:0126}.gz"
    log = Log("https__" + "漢" * 247 + "\udcff", "", (bundle_named(name, 1, 15 * 10**18),))
    parsed = Parsed(rows=1, ingested=1, covered=[(huge, huge)], earliest_expiry=expiry)
    with map_.connect() as db:
        ledger.record_log(db, log, 1, datetime.max.replace(tzinfo=UTC), [parsed])
        ledger.record_unreadable(db, log.folder, os.fsdecode(b"bundled/\xff"), "\udcff" * 10**6)
        assert ledger.entries(db, log.folder)[name].looks_like(log.bundles[0])
        assert [len(each["reason"]) for each in inventory.rejects(db, None, False)] == [60_000]
        assert inventory.status(db)["servers"][0]["gaps"] == [(0, huge - 1)]


def test_ingested_rows_are_stored_and_not_derived(map_):
    log = Log(FOLDER, "", (bundle_named("bundled/0-4.gz", 1, 1),))
    with map_.connect() as db:
        ledger.record_log(db, log, 1, TIME, [Parsed(rows=5, expired=1, ingested=3)])
        assert ledger.totals(db, 1)[FOLDER]["ingested"] == 3
