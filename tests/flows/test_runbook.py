"""The operator's job around the ingest: copies, space and the map server's unit."""

import shutil
import threading

import pytest

import stages.copy
import stages.parse
from common.errors import IngestError, Refused
from planning.waves import Disk
from runtime.folder_checks import check_storage
from tests.support.faults import FaultIn, killed
from tests.support.logs import Model, cert, tangled_bundles, write_bundle, write_log
from tests.support.systemctl import Unit

BUNDLES = tangled_bundles(41, 3)
RIGHT = Model().run(*BUNDLES).fingerprint()


@pytest.fixture
def log(map_, tmp_path, monkeypatch):
    monkeypatch.setattr("runtime.wave_queue.recent_or_measure", lambda *_: (None, None, None))
    (tmp_path / "store").mkdir()
    map_.defaults |= {"source": str(tmp_path / "source"), "store": tmp_path / "store"}
    return write_log(tmp_path / "source", *BUNDLES)


@pytest.fixture
def unit(map_, tmp_path, monkeypatch):
    map_.defaults["map_server_unit"] = Unit.name
    return Unit(tmp_path / "bin", monkeypatch)


def copies(tmp_path):
    return sorted(path.name for path in (tmp_path / "store").rglob("*.gz"))


def test_parsing_follows_the_copy_bundle_by_bundle(map_, log, monkeypatch):
    copy, parse, parsed = stages.copy.copy_bundles, stages.parse.parse_bundles, threading.Event()

    def copy_bundles(log, bundles, *arguments, **options):
        copy(log, bundles[:1], *arguments, **options)
        assert parsed.wait(60)
        return copy(log, bundles[1:], *arguments, **options)

    def parse_bundles(*arguments):
        result = parse(*arguments)
        parsed.set()
        return result

    monkeypatch.setattr(stages.copy, "copy_bundles", copy_bundles)
    monkeypatch.setattr(stages.parse, "parse_bundles", parse_bundles)
    assert map_.run(all_logs=True).status == "done"
    assert map_.fingerprint() == RIGHT


def test_failed_copy_ends_the_parse_that_waits_for_it(map_, log, monkeypatch):
    def copy_bundles(*_, **__):
        raise IngestError("The store is read-only.")

    monkeypatch.setattr(stages.copy, "copy_bundles", copy_bundles)
    with pytest.raises(IngestError, match="read-only"):
        map_.run(all_logs=True)


def test_waves_keep_their_numbers_after_one_that_stored_nothing(map_, log):
    min((log / "bundled").iterdir()).write_bytes(b"no gzip")
    stages = map_.run(all_logs=True, wave_bundles=1).stages
    for name in ("copy", "parse"):
        assert [stage.wave for stage in stages if stage.name == name] == [1, 2, 3]


def test_until_copy_leaves_the_map_and_its_server_alone(map_, log, unit, tmp_path):
    assert map_.run(all_logs=True, until="copy").servers[0].status == "copied"
    assert (len(copies(tmp_path)), map_.count("certs"), unit.calls) == (3, 0, [])
    record = map_.run(all_logs=True)
    assert [stage.bytes for stage in record.stages if stage.name == "copy"] == [0]
    assert map_.fingerprint() == RIGHT


def test_deleted_copies_are_not_made_again(map_, log, tmp_path):
    map_.run(all_logs=True, limit_bundles=1)
    assert copies(tmp_path) == ["0-24.gz"]
    map_.run(all_logs=True, delete_copies=True)
    assert map_.run(all_logs=True).work == []
    assert (copies(tmp_path), len(list(log.rglob("*.gz")))) == ([], 3)
    assert map_.fingerprint() == RIGHT


def test_rotten_copy_is_made_again_by_the_next_run(map_, log, tmp_path):
    map_.run(all_logs=True, until="copy")
    copy = next((tmp_path / "store").rglob("50-74.gz"))
    copy.write_bytes(copy.read_bytes()[::-1])
    shutil.copystat(log / "bundled" / copy.name, copy)
    assert map_.run(all_logs=True).unreadable_bundles == 1
    assert map_.run(all_logs=True).status == "done"
    assert map_.fingerprint() == RIGHT


def test_job_that_cannot_start_is_refused_before_any_copy(map_, log, unit, tmp_path):
    with pytest.raises(Refused, match="room for 0 of 3 bundles"):
        map_.run(all_logs=True, keep_free="1PB")
    assert b'"requests": []' in map_.sql("SELECT state FROM ingest_state")[0][0]
    assert (copies(tmp_path), unit.calls) == ([], [])


def test_run_stops_cleanly_when_space_runs_out_between_waves(map_, log, unit, monkeypatch):
    def disk_at(path):
        return Disk(path, 0, 0 if map_.count("ingest_bundles") else 10**9)

    with monkeypatch.context() as patch, pytest.raises(IngestError, match="Stopped before a disk"):
        patch.setattr("planning.facts.disk_at", disk_at)
        map_.run(all_logs=True, wave_bundles=1)
    assert map_.fingerprint() == Model().run(BUNDLES[0]).fingerprint()
    assert unit.calls == ["stop", "start"]
    assert map_.run(all_logs=True).rows == 50


def test_store_must_exist_and_a_configured_mount_point_be_mounted(map_, tmp_path):
    with pytest.raises(Refused, match="does not exist"):
        check_storage(map_.settings(store=tmp_path / "unmounted"), map_.heard)
    layout = {
        "devices": [str(tmp_path / "disk.img")],
        "array": "none",
        "mount": "/mnt/never-mounted",
    }
    with pytest.raises(Refused, match="Nothing is mounted"):
        check_storage(map_.settings(storage=layout), map_.heard)


def test_unit_stops_only_for_news(map_, log, unit):
    (log / "bundled" / "75-99.gz").touch()
    map_.run(all_logs=True)
    map_.run(all_logs=True)
    map_.smt()
    assert unit.calls == ["stop", "start"]
    write_bundle(log, 75, [(cert("news.example"),)])
    map_.run(all_logs=True)
    map_.prune(as_of="2099-01-01")
    assert unit.calls == ["stop", "start"] * 3


def test_unit_that_was_not_running_stays_stopped(map_, log, unit):
    unit.set("inactive")
    assert map_.run(all_logs=True).rows == 75
    assert unit.calls == []


def test_unit_that_was_started_in_mid_write_is_reported(map_, log, unit):
    killed(FaultIn("DELETE FROM root"), lambda: map_.run(servers=["tiny"]))
    unit.set("active")
    assert "it serves an old root" in map_.command(lambda session: None).notes[0]
    assert unit.calls == ["stop"]


def test_resumed_run_remembers_that_the_unit_ran(map_, log, unit):
    killed(FaultIn("DELETE FROM root"), lambda: map_.run(all_logs=True, db_workers=1))
    assert unit.calls == ["stop"]
    map_.run(all_logs=True)
    assert unit.calls == ["stop", "start"]


def test_unit_waits_for_the_tree(map_, log, unit):
    map_.run(all_logs=True, until="load")
    assert "stays stopped: the tree lacks" in map_.heard
    assert unit.calls == ["stop"]
    map_.smt()
    assert unit.calls == ["stop", "start"]


def test_unit_stays_stopped_when_its_prune_would_empty_the_map(map_, unit, tmp_path):
    map_.run(
        write_log(tmp_path / "old", [(cert("a.example", expiry=1_650_000_000),)]),
        as_of="2021-01-01",
        sole_writer=False,
    )
    assert "daily prune would delete about 100%" in map_.heard
    assert unit.calls == ["stop"]
