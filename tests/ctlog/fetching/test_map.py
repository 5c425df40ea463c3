"""From a log to the map: fetched bundles give the right tables, and no row is read twice."""

import shutil
from dataclasses import replace
from unittest import mock

import pytest

from ctmap.logs import log_in
from db import ledger
from flows.request import make_request
from flows.run import run_logs
from tests.support.fingerprint import expected
from tests.support.log_entries import entry_for, unknown_entry

pytestmark = pytest.mark.slow


def entries(map_, log):
    with map_.connect() as db:
        return ledger.entries(db, log.folder)


def grown(lab, log, *counts):
    for count in counts:
        log.grow(count)
        lab.fetch(log)


@pytest.mark.parametrize("name", ["sunlight", "trillian"])
def test_a_recording_gives_its_expected_map(lab, map_, name):
    log = lab.log(name)
    lab.fetch(log, last=99)
    assert map_.run(lab.source / log.folder).rows == 100
    lab.fetch(log)
    record = map_.run(lab.source / log.folder)
    assert (record.rows, record.notes) == (500, [])
    assert map_.fingerprint() == expected(log.expected)


def test_only_the_new_part_of_a_grown_bundle_is_copied_over_and_read(lab, map_, tmp_path):
    log = lab.log("rfc6962", 10, special=dict.fromkeys([3, 14], unknown_entry()))
    (store := tmp_path / "store").mkdir()
    places = {"source": str(lab.source), "store": store}
    for counts in ([0], [5, 5], [1]):
        before = len(lab.rows(log))
        grown(lab, log, *counts)
        record = map_.run(all_logs=True, **places)
        assert record.rows == log.size - before
        assert [note for note in record.notes if "rejected" not in note] == []
    assert map_.run(all_logs=True, **places).idle
    assert [each.name for each in log_in(store / log.folder, False).bundles] == ["bundled/0-20.gz"]
    (entry,) = entries(map_, log).values()
    assert (entry.bundle.name, entry.rows, entry.rejected) == ("bundled/0-20.gz", 21, 2)
    assert map_.sql("SELECT DISTINCT size FROM ctlog_server_last_status") == [(21,)]
    findings = "SELECT bundle, line, log_index FROM ingest_findings ORDER BY number"
    rejected = [(b"bundled/0-20.gz", 4, b"3"), (b"bundled/0-20.gz", 15, b"14")]
    assert map_.sql(findings) == rejected
    grown(lab, log, 4)
    shutil.rmtree(store / log.folder)
    assert not map_.verify(bundles=True, source=str(lab.source)).problems

    assert map_.run(all_logs=True, force=True, **places).rows == 25
    assert (map_.count("ingest_bundles"), map_.count("ingest_findings")) == (1, 2)
    assert map_.count("domains") == 23


def test_a_beginning_that_lacks_rows_is_read_again_but_not_by_a_schedule(lab, map_):
    short_lived = entry_for([b"soon.example"], not_after=b"280101000000Z")
    log = lab.log("static", 5, special={2: short_lived})
    folder = lab.source / log.folder
    lab.fetch(log)
    map_.run(folder, as_of="2029-01-01")
    grown(lab, log, 1)
    assert map_.run(folder).ingested == 6
    map_.prune(as_of="2029-01-01")
    grown(lab, log, 1)
    scheduled = replace(make_request(map_.settings(), [folder]), is_scheduled=True)
    assert map_.flow(run_logs, scheduled).rows == 1
    grown(lab, log, 1)
    assert map_.run(folder).ingested == 8
    assert map_.count("ingest_bundles") == 1


def test_another_bundle_with_the_same_first_index_is_read_whole(lab, map_):
    log = lab.log("static", 10)
    lab.fetch(log, last=4)
    map_.run(lab.source / log.folder)
    lab.files(log)[0].unlink()
    log.write_bundle(lab.source, 0, 9)
    assert map_.run(lab.source / log.folder).rows == 10


def test_a_run_that_was_stopped_finds_its_bundle_inside_the_grown_one(lab, map_):
    log = lab.log("static", 10)
    folder = lab.source / log.folder
    lab.fetch(log)
    map_.run(folder)
    grown(lab, log, 5)
    stopped = mock.patch("db.ledger.record_log", side_effect=KeyboardInterrupt)
    with stopped, pytest.raises(KeyboardInterrupt):
        map_.run(folder)
    grown(lab, log, 5)
    record = map_.run(folder)
    assert (record.rows, record.notes) == (10, [])
    assert not map_.verify(bundles=True, folders=[folder]).problems
