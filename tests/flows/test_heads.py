"""Each head claims all that its root holds, and nothing else."""

import gzip
import shutil
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from types import SimpleNamespace

import pytest

from common.errors import IngestError, Refused
from ctmap.map_head import CoveredLog, MapHead, TreeHead, parse_logs
from db import heads, ledger
from db.journal import Journal
from db.schema import own_tables
from flows.convert import convert
from flows.remove import remove
from stages.myisam import end_repair
from tests.flows.test_recovery import CUT, SECOND, STORED, THIRD
from tests.support.commands import ingest
from tests.support.fetching import lab  # noqa: F401
from tests.support.log_entries import unknown_entry
from tests.support.logs import FOLDER, NOW, PAST, row_text, write_bundle, write_log

OTHER_LOG = "https:__ct.example.org_other"


def head_of(map_, number=None):
    """With its logs by name. The latest must have the stored root."""
    with map_.connect() as db:
        (head,) = heads.read_heads(db, [number or heads.last_number(db)])
        logs = parse_logs(heads.text_of(heads.read_logs(db, head)))
    assert number or [(head.root,)] == map_.sql("SELECT key32 FROM root")
    return head, {log.name: log for log in logs}


def claim(map_):
    head, logs = head_of(map_)
    return head.number, head.as_of.timestamp(), {name: log.covered for name, log in logs.items()}


def forget_heads(map_):
    """As the last release leaves a map."""
    map_.sql("DROP TABLE ingest_heads, ingest_head_logs")
    with map_.connect() as db:
        Journal(db)._update(last_head=0, head_has_ledger=False)


def test_gaps_rejected_rows_and_times_are_declared(map_, tmp_path):
    log = write_log(tmp_path / "source", STORED)
    rows = row_text(5, THIRD[0]) + b"https://ct.example.org/logs/tiny,6,0,!,,,0,0\n"
    (log / "bundled/5-8.gz").write_bytes(gzip.compress(rows + row_text(7, SECOND[2])))
    covered = {FOLDER: ((0, 2), (5, 5), (7, 7))}
    map_.run(log)
    assert claim(map_) == (1, NOW, covered)
    assert head_of(map_)[1][FOLDER] == CoveredLog(
        FOLDER, "https://ct.example.org/logs/tiny", covered=covered[FOLDER]
    )
    assert map_.run(log).idle
    map_.prune(as_of=CUT)
    assert claim(map_) == (2, CUT, covered)

    # The first log's pruned rows are still missing, whatever time another log goes in as of.
    map_.run(other := write_log(tmp_path / "source", THIRD, folder=OTHER_LOG), as_of=PAST)
    covered[OTHER_LOG] = ((0, 1),)
    assert claim(map_) == (3, CUT, covered)
    forget_heads(map_)
    assert map_.run(other).idle
    assert claim(map_) == (1, CUT, covered)
    map_.run(log, as_of=PAST)
    assert claim(map_) == (2, PAST, covered)
    assert map_.problems() == {}


@pytest.mark.slow
def test_until_removal_conversion_and_distrust_show_in_the_next_head(map_, tmp_path):
    map_.defaults["source"] = str(tmp_path / "source")
    map_.run(log := write_log(tmp_path / "source", STORED))
    write_bundle(log, 3, SECOND)
    map_.run(log, until="load", as_of=NOW + 5)
    assert claim(map_) == (1, NOW, {FOLDER: ((0, 2),)})
    map_.run(write_log(tmp_path / "source", THIRD, folder=OTHER_LOG))
    assert claim(map_) == (2, NOW + 5, {FOLDER: ((0, 5),), OTHER_LOG: ((0, 1),)})
    map_.flow(remove, parameters={"server": "other", "accept_loss": False})
    assert claim(map_) == (3, NOW + 5, {FOLDER: ((0, 5),)})
    assert set(head_of(map_, 2)[1]) == {FOLDER, OTHER_LOG}
    with map_.connect() as db:
        ledger.distrust_all(db)
        db.commit()
    map_.flow(convert, parameters={"link_looked_up": False})
    assert claim(map_) == (4, NOW + 5, {FOLDER: ()})
    assert [head_of(map_, n)[0].link_looked_up for n in (3, 4)] == [True, False]


def test_an_idle_run_renews_a_head_that_is_a_day_old(map_, tmp_path, monkeypatch):
    map_.run(log := write_log(tmp_path / "source", STORED))
    first, logs = head_of(map_)
    for hours, number in ((23, 1), (25, 2)):
        clock = SimpleNamespace(now=lambda _, h=hours: first.time + timedelta(hours=h))
        monkeypatch.setattr("stages.heads.datetime", clock)
        assert map_.run(log).idle
        head, same_logs = head_of(map_)
        assert (head.number, head.as_of, same_logs) == (number, first.as_of, logs)


def test_bundles_that_may_have_lost_certificates_are_gaps(map_, tmp_path):
    map_.run(log := write_log(tmp_path / "source", STORED))
    map_.sql("DELETE FROM certs WHERE cert_id = %s", STORED[0][0].id)
    assert not map_.verify(repair=True, accept_loss=True).problems
    assert claim(map_)[2] == {FOLDER: ()}
    write_bundle(log, 3, THIRD)
    map_.run(log)
    forget_heads(map_)
    map_.run(log)
    assert claim(map_)[2] == {FOLDER: ((3, 4),)}
    assert not map_.verify(repair=True, folders=[log]).problems
    assert claim(map_)[2] == {FOLDER: ((0, 4),)}

    map_.sql("DELETE FROM certs WHERE cert_id = %s", STORED[0][0].id)
    map_.verify(repair=True, accept_loss=True)
    assert claim(map_)[2] == {FOLDER: ()}
    map_.run(log, force=True)
    assert claim(map_)[2] == {FOLDER: ((0, 4),)}

    with map_.connect() as db:  # as after a crash under MyISAM
        end_repair(Journal(db), ["dangling_link"], map_.heard.warn)
    map_.smt()
    assert claim(map_)[2] == {FOLDER: ()}


def test_an_existing_map_begins_with_its_present_root(map_, tmp_path):
    map_.run(log := write_log(tmp_path / "source", STORED))
    root = head_of(map_)[0].root
    forget_heads(map_)
    assert "no heads yet" in ingest(map_, "history").output
    write_bundle(log, 3, SECOND)
    map_.run(log)
    first, logs = head_of(map_, 1)
    assert (first.root, logs[FOLDER].covered) == (root, ((0, 2),))
    assert claim(map_) == (2, NOW, {FOLDER: ((0, 5),)})


@pytest.mark.slow
def test_another_writer_may_have_pruned_at_its_local_time(map_, tmp_path):
    map_.run(write_log(tmp_path / "source", STORED), as_of=PAST)
    with map_.connect() as db:
        Journal(db)._update(root="00" * 32, head_has_ledger=False)
    map_.smt()
    assert claim(map_)[1] > (datetime.now(UTC) + timedelta(hours=13)).timestamp()
    map_.sql(f"DROP TABLE {', '.join(table.name for table in own_tables())}")
    map_.smt()
    assert claim(map_)[::2] == (1, {})


@pytest.mark.slow
def test_a_log_is_named_by_its_key_and_only_its_own_entries_are_proved(lab, map_, tmp_path):  # noqa: F811
    log = lab.log("static", 10)
    folder = lab.source / log.folder
    (folder / "bundled").mkdir(parents=True)
    rows = [log.row(0), log.row(9).replace(b",9,", b",1,", 1), log.row(2)]
    (folder / "bundled/0-2.gz").write_bytes(gzip.compress(b"".join(rows)))
    lab.fetch(log)
    (store := tmp_path / "store").mkdir()
    places = {"source": str(lab.source), "store": store}
    map_.run(all_logs=True, **places)
    found = head_of(map_)[1][log.folder]
    assert (found.url, found.tiles) == (log.url.rstrip("/"), log.address.rstrip("/"))
    assert found.log_id == sha256(log.public_key).digest()
    assert (found.covered, found.proved, found.signed.size) == (((0, 9),), ((3, 9),), 10)
    ingest(map_, "audit", folder, "--whole", "--log-list", lab.list, status=1)
    assert map_.run(all_logs=True, **places).idle
    found = head_of(map_)[1][log.folder]
    assert found.covered == found.proved == ((0, 0), (2, 9))


@pytest.mark.slow
def test_a_bundle_that_has_grown_since_is_still_proved(lab, map_):  # noqa: F811
    log = lab.log("rfc6962", 5, special={3: unknown_entry()})
    lab.fetch(log)
    map_.run(lab.source / log.folder)
    log.grow(5)
    lab.fetch(log)
    forget_heads(map_)
    map_.run(lab.source / log.folder)
    found = [head_of(map_, number)[1][log.folder] for number in (1, 2)]
    assert [each.proved for each in found] == [((0, 2), (4, 4)), ((0, 2), (4, 9))]
    assert [each.covered for each in found] == [each.proved for each in found]
    shutil.rmtree(lab.source / log.folder / "bundled")
    (lab.source / log.folder / "proofs/state.json").write_text("{")
    write_bundle(lab.source / log.folder, 10, THIRD)
    map_.run(lab.source / log.folder)
    assert head_of(map_)[1][log.folder] == replace(found[1], covered=((0, 2), (4, 11)))


@pytest.mark.slow
def test_a_restore_brings_the_history_back_and_declares_the_break(map_, tmp_path):
    map_.run(log := write_log(tmp_path / "source", STORED))
    first = head_of(map_)
    ingest(map_, "db", "backup", tmp_path / "backup")
    write_bundle(log, 3, SECOND)
    map_.run(log)
    ingest(map_, "db", "restore", tmp_path / "backup", "--yes")
    head, logs = head_of(map_)
    assert head_of(map_, 1) == first
    assert (head.number, head.previous, logs) == (2, first[0].hash, first[1])
    assert head.since > first[0].since
    map_.run(log)
    assert head_of(map_)[0].since == head.since


def test_verify_finds_a_damaged_history_which_stops_no_run(map_, tmp_path):
    map_.run(log := write_log(tmp_path / "source", STORED, SECOND), wave_bundles=1)
    map_.sql("UPDATE ingest_heads SET time = time + 1 WHERE number = 1")
    map_.sql("DELETE FROM ingest_head_logs WHERE number = 2")
    assert map_.problems(sample=True) == {"damaged_head": 1}
    write_bundle(log, 6, THIRD)
    map_.run(log)
    assert claim(map_) == (4, NOW, {FOLDER: ((0, 7),)})
    assert map_.verify().problems.examples == {"damaged_head": ["head 1", "head 2"]}
    assert not map_.verify(repair=True, accept_loss=True).problems
    assert claim(map_) == (1, NOW, {FOLDER: ((0, 7),)})


def made_up_history(db, length, logs):
    """Head N is of the Nth minute of 2026. One log moves with each, and the first only once."""
    texts, before, start = {}, {}, datetime(2026, 1, 1, tzinfo=UTC)
    for number in range(1, length + 1):
        for log in range(logs) if number == 1 else [1 + number % (logs - 1)]:
            ranges, noise = ((0, 10**9 + number * 100),), sha256(b"%d" % number).digest
            signed = TreeHead(10**9 + number * 101, 10**12 + number, noise(), b"\4\3" + noise())
            signed = signed._replace(signature=signed.signature + sha256(noise()).digest())
            url = f"https://ct.example.org/log{log}"
            text = CoveredLog(url.replace("/", "_"), url, None, bytes(91), ranges, ranges, signed)
            texts[heads.first_line(text.text)] = text.text
        logs_hash = sha256(b"".join(sorted(texts.values())))
        time = start + timedelta(minutes=number)
        links = heads.links_of(db, number)
        head = MapHead(number, time, start, bytes(32), time, True, logs_hash.digest(), *links)
        heads.store(db, head, before, texts)
        before = heads.read_logs(db, head)
    Journal(db).note_head(length)


def test_a_long_history_is_small_and_each_head_is_read_by_index(map_):
    with map_.connect() as db:
        made_up_history(db, 300, 4)
        assert list(heads.damaged_numbers(db, 300)) == []
        sql = "SELECT COUNT(*), AVG(LENGTH(text)) FROM ingest_head_logs WHERE number > 1"
        count, size = db.rows(sql)[0]
        assert count == 299 and size < 200
        for number in (1, 150, 300):
            db.rows("FLUSH STATUS")
            heads.read_logs(db, *heads.read_heads(db, [number]))
            assert sum(int(n) for _, n in db.rows("SHOW STATUS LIKE 'Handler_read%%'")) < 40

    listed = ingest(map_, "history", "--limit", 2, "--json").json["heads"]
    assert [each["number"] for each in listed] == [300, 299]
    assert "2026-01-01T05:00:00Z" in ingest(map_, "history").output
    then = ingest(map_, "history", "--at", "2026-01-01 00:07:59", "--json").json
    assert (then["number"], then["until"]) == (7, "2026-01-01T00:08:00Z")
    assert [log["lacking"] for log in then["logs"]] == [0, 5, 6, 4]
    assert "log3" in ingest(map_, "history", 300).output
    for arguments, error, message in (
        (["--at", "2025-01-01"], IngestError, "the first is of 2026-01-01T00:01:00Z"),
        (["--at", "Tuesday"], Refused, "--at"),
        ([301], IngestError, "the latest is head 300"),
    ):
        with pytest.raises(error, match=message):
            ingest(map_, "history", *arguments)
