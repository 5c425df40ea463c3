import os
import re
from pathlib import Path

import pytest

from answers import inventory
from common.errors import Refused
from db.connection import Database
from flows import upkeep
from tests.support.fingerprint import expected, expected_by_default
from tests.support.logs import (
    FOLDER,
    NOW,
    PAST,
    Model,
    ca,
    cert,
    row_text,
    sha,
    tangled_bundles,
    write_bundle,
    write_log,
)

CASES = Path(__file__).parents[1] / "cases"
NAMES = sorted(case.name for case in CASES.iterdir() if case.is_dir())
A, B, C, ISSUER = cert("a.example"), cert("b.example"), cert("c.example"), ca("Issuer")


@pytest.mark.parametrize("engine", ["innodb", "myisam"])
@pytest.mark.parametrize("case", NAMES)
def test_case_gives_its_map_and_counts(new_map, case, engine):
    map_, file = new_map(engine), CASES / case / "expected.tsv"
    record = map_.run(CASES / case)
    assert map_.fingerprint() == expected_by_default(CASES / case)
    counts = [int(number) for number in re.findall(r"^# .*: (\d+)", file.read_text(), re.M)]
    assert [record.rejected, record.unreadable_bundles] == counts
    assert record.status == ("incomplete" if record.unreadable_bundles else "done")
    assert map_.problems() == {}
    assert map_.scratch_files() == []


@pytest.mark.parametrize("case", ["names", "client-names"])
def test_setting_gives_fpkis_own_map(map_, case):
    map_.run(CASES / case, link_looked_up=False)
    assert map_.fingerprint() == expected(CASES / case / "expected.tsv")


@pytest.mark.parametrize("case", ["names", "chains", "bad-rows"])
def test_insert_gives_the_same_map_as_load_data(map_, case, monkeypatch):
    monkeypatch.setattr(Database, "loads_files", False)
    map_.run(CASES / case, wave_bundles=1)
    assert map_.fingerprint() == expected_by_default(CASES / case)
    assert "SET PERSIST local_infile = ON" in map_.heard


@pytest.mark.parametrize(
    "name", ["static-ct-tile", "rfc6962-2026", "staging-no-chains", "axeman-rows"]
)
@pytest.mark.parametrize(
    ("linked", "file"), [(None, "expected-linked.tsv"), (False, "expected.tsv")]
)
def test_real_certificates_give_the_reference_map(map_, shared, name, linked, file):
    map_.run(shared / "real" / name, as_of="2010-01-01", link_looked_up=linked)
    script = (shared / "tools" / "fingerprint.sql").read_text().splitlines()
    rows = [map_.sql(line)[0] for line in script if line.startswith("SELECT")]
    printed = [
        "\t".join(v.decode() if isinstance(v, bytes) else str(v) for v in row) for row in rows
    ]
    assert printed == expected(shared / "real" / name / file) == map_.fingerprint()


def test_every_rule_breaking_certificate_is_accounted_for(map_, shared):
    record = map_.run(shared / "real" / "zlint", as_of="2010-01-01")
    assert record.rows == 1319
    assert (
        record.rejected
        == map_.sql("SELECT COUNT(*) FROM ingest_findings WHERE kind = 'rejected'")[0][0]
    )
    assert record.ingested >= map_.count("certs") > 1200
    assert map_.problems() == {}


@pytest.mark.parametrize(
    ("seed", "wave_bundles", "db_workers"), [(1, None, 1), (2, 1, 3), (3, 2, 32)]
)
@pytest.mark.slow
def test_any_waves_and_workers_give_the_model(map_, tmp_path, seed, wave_bundles, db_workers):
    bundles = tangled_bundles(seed)
    log = write_log(tmp_path / "source", *bundles)
    record = map_.run(log, wave_bundles=wave_bundles, db_workers=db_workers)
    assert map_.fingerprint() == Model().run(*bundles).fingerprint()
    assert record.rows == 100
    assert record.expired == sum(row[0].expiry < NOW for rows in bundles for row in rows)


def test_small_runs_and_slices_give_the_same_map(map_, tmp_path, monkeypatch):
    monkeypatch.setattr("ctmap.parse.RUN_MEMORY", 10_000)
    monkeypatch.setattr("ctmap.parse.BLOCK_BYTES", 10_000)
    monkeypatch.setattr("ctmap.sorted_runs.SLICE_BYTES", 1000)
    bundles = tangled_bundles(4)
    map_.run(write_log(tmp_path / "source", *bundles))
    assert map_.fingerprint() == Model().run(*bundles).fingerprint()


def test_second_run_reads_only_new_bundles(map_, tmp_path):
    bundles = tangled_bundles(5)
    log = write_log(tmp_path / "source", *bundles)
    assert map_.run(log, limit_bundles=1).rows == 25
    assert map_.fingerprint() == Model().run(bundles[0]).fingerprint()
    assert map_.run(log).rows == 75
    assert map_.fingerprint() == Model().run(*bundles).fingerprint()
    idle = map_.run(log)
    assert (idle.rows, idle.work, idle.servers[0].status) == (0, [], "unchanged")
    assert map_.run(log, force=True).rows == 100
    assert map_.fingerprint() == Model().run(*bundles).fingerprint()


@pytest.mark.parametrize("engine", ["innodb", "myisam"])
@pytest.mark.parametrize(("seed", "wave_bundles"), [(6, None), (7, 1)])
@pytest.mark.slow
def test_overwrite_takes_this_runs_parents(new_map, tmp_path, engine, seed, wave_bundles):
    map_, bundles = new_map(engine), tangled_bundles(seed, 5)
    log = write_log(tmp_path / "source", *bundles)
    map_.run(log, limit_bundles=2)
    map_.run(log, on_duplicate="overwrite", wave_bundles=wave_bundles)
    overwritten = Model().run(*bundles[:2]).run(*bundles[2:], overwrite=True).fingerprint()
    assert map_.fingerprint() == overwritten != Model().run(*bundles).fingerprint()
    assert map_.count("ingest_overwritten") == map_.count("ingest_watched") == 0


@pytest.mark.parametrize("until", ["load", "coalesce"])
@pytest.mark.slow
def test_stopping_early_leaves_dirty_for_the_separate_steps(map_, tmp_path, until):
    bundles = tangled_bundles(8)
    log = write_log(tmp_path / "source", *bundles)
    map_.run(log, limit_bundles=1)
    root = map_.fingerprint()[-1]
    map_.run(log, until=until, wave_bundles=2)
    assert map_.sql("SELECT DISTINCT coalesced FROM dirty") == [(until == "coalesce",)]
    map_.flow(upkeep.coalesce_dirty)
    assert map_.sql("SELECT DISTINCT coalesced FROM dirty") == [(True,)]
    assert map_.fingerprint()[-1] == root
    map_.smt()
    assert map_.fingerprint() == Model().run(*bundles).fingerprint()


def test_earlier_as_of_time_reads_bundles_with_expired_rows_again(map_, tmp_path):
    old = [(cert(f"old{number}.example", expiry=PAST), ISSUER) for number in range(3)]
    log = write_log(tmp_path / "source", old, [(A, ISSUER)])
    map_.run(log)
    assert "75% of the rows expired" in map_.heard
    assert "--as-of" in map_.heard
    assert map_.run(log, as_of="2030-01-01").rows == 0
    assert map_.run(log, as_of="2020-01-01").rows == 3
    assert map_.fingerprint() == Model().run(old, [(A, ISSUER)], as_of=0).fingerprint()


def test_row_lives_until_its_last_second(map_, tmp_path):
    rows = [(cert("last.example", expiry=NOW),), (cert("gone.example", expiry=NOW - 1),)]
    assert map_.run(write_log(tmp_path / "source", rows)).expired == 1
    assert map_.sql("SELECT domain_id FROM domains") == [(sha(b"last.example"),)]


def test_log_size_stops_at_a_gap_and_only_rises(map_, tmp_path):
    log = write_log(tmp_path / "source", [(A,), (B,)])
    write_bundle(log, 5, [(C,)])
    map_.run(log)
    url_hashes = sorted(sha(b"https://ct.example.org/logs/tiny" + end) for end in (b"", b"/"))
    assert map_.sql("SELECT * FROM ctlog_server_last_status") == [(h, 2, None) for h in url_hashes]
    assert "no bundle covers 2-4" in map_.heard
    map_.sql("UPDATE ctlog_server_last_status SET size = 6, sth = 'head'")
    write_bundle(log, 2, [(A,), (B,), (C,)])
    map_.run(log)
    assert map_.sql("SELECT size, sth FROM ctlog_server_last_status") == [(6, b"head")] * 2
    write_bundle(log, 5, [(A,), (B,)])
    map_.run(log)
    assert map_.sql("SELECT size, sth FROM ctlog_server_last_status") == [(7, None)] * 2
    assert "overlap at 5-5" in map_.heard


def test_unreadable_bundle_stays_pending_until_it_is_whole(map_, tmp_path):
    log = write_log(tmp_path / "source", [(A,)], [(B,)])
    broken = log / "bundled" / "0-0.gz"
    whole = broken.read_bytes()
    broken.write_bytes(whole[:-5])
    for rows in (1, 0):
        record = map_.run(log)
        assert (record.rows, record.unreadable_bundles, record.servers[0].status) == (
            rows,
            1,
            "incomplete",
        )
    assert "bundled/0-0.gz is unreadable" in map_.heard
    assert map_.count("ctlog_server_last_status") == 0
    broken.write_bytes(whole)
    assert map_.run(log).status == "done"
    assert map_.fingerprint() == Model().run([(A,), (B,)]).fingerprint()
    with map_.connect() as db:
        assert list(inventory.rejects(db, None, False)) == []


def test_bundle_that_a_forced_run_could_not_read_stays_pending(map_, tmp_path):
    log = write_log(tmp_path / "source", [(A,)])
    map_.run(log)
    bundle = log / "bundled" / "0-0.gz"
    away = bundle.rename(tmp_path / "away")
    bundle.touch()
    assert map_.run(log, force=True).unreadable_bundles == 1
    away.replace(bundle)
    assert map_.run(log).rows == 1


def test_two_folders_with_one_name_and_the_same_bundle_are_refused(map_, tmp_path):
    with pytest.raises(Refused, match="both hold bundled/0-0"):
        map_.run(write_log(tmp_path / "a", [(A,)]), write_log(tmp_path / "b", [(B,)]))


def test_changed_bundle_is_noticed_and_a_touched_one_is_not_read(map_, tmp_path):
    log = write_log(tmp_path / "source", [(A,)])
    map_.run(log)
    os.utime(log / "bundled" / "0-0.gz", (5, 5))
    assert map_.run(log).rows == 0
    write_bundle(log, 0, [(B,), (C,)]).rename(log / "bundled" / "0-0.gz")
    assert map_.run(log).rows == 2
    assert "0-0.gz changed after it was ingested" in map_.heard
    assert "has 2 rows and its name says 1" in map_.heard
    assert map_.fingerprint() == Model().run([(A,), (B,), (C,)]).fingerprint()


def test_loose_file_is_read_on_request_and_again_as_it_grows(map_, tmp_path):
    log = write_log(tmp_path / "source", [(A,)])
    text = row_text(1, (B,)) + row_text(2, (C,))
    (log / "1-2.csv").write_bytes(text[:-100])
    assert map_.run(log).rows == 1
    record = map_.run(log, loose=True)
    assert (record.rows, record.rejected) == (1, 0)
    assert map_.sql("SELECT size FROM ctlog_server_last_status") == [(1,)] * 2
    (log / "1-2.csv").write_bytes(text)
    map_.run(log, loose=True)
    assert map_.sql("SELECT size FROM ctlog_server_last_status") == [(3,)] * 2
    assert map_.fingerprint() == Model().run([(A,), (B,), (C,)]).fingerprint()


def test_servers_count_in_the_order_given(map_, tmp_path):
    with_parent, without = [(A, ISSUER), (B,)], [(A,)]
    first = write_log(tmp_path / "source", with_parent, folder="z; DROP 'x' `y` %s \udcff")
    record = map_.run(first, write_log(tmp_path / "source", without))
    assert [server.name for server in record.servers] == [first.name, "tiny"]
    assert map_.fingerprint() == Model().run(with_parent, without).fingerprint()
    assert map_.count("ctlog_server_last_status") == 2


def test_rejected_rows_fail_only_a_strict_run(map_):
    assert map_.run(CASES / "bad-rows", strict=True).status == "incomplete"
    assert map_.run(CASES / "bad-rows", force=True).status == "done"
    with map_.connect() as db:
        listed = list(inventory.rejects(db, "bad-rows", False))
    assert len(listed) == 7
    assert {each["bundle"] for each in listed} == {"bundled/0-13.gz"}
    assert all(each["reason"] and each["line"] for each in listed)


def test_scratch_folder_inside_the_source_is_refused(map_, tmp_path):
    log = write_log(tmp_path / "source", [(A,)])
    with pytest.raises(Refused, match=r"never written to. Choose another --scratch"):
        map_.run(servers=["tiny"], source=str(log.parent), scratch=log.parent / "scratch")
    assert [path.name for path in log.parent.iterdir()] == [FOLDER]
