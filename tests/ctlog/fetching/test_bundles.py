"""Which bundles a fetch writes, beside which others, and after which stops."""

import errno
import json
import os
import shutil
from pathlib import Path

import pytest

from ctlog.store import Store, forget_position, proof_status
from ctmap.ranges import without
from tests.support import log_server as faults
from tests.support.fetching import both_kinds


@pytest.fixture
def small_bundles(monkeypatch):
    monkeypatch.setattr("ctlog.publishing.BUNDLE_ENTRIES", 256)


def test_ranges_without_others():
    assert without([(0, 9), (20, 29)], [(3, 4), (9, 21), (29, 50), (90, 99)]) == [
        (0, 2),
        (5, 8),
        (22, 28),
    ]
    assert without([(5, 4)], []) == without([(0, 3)], [(0, 3)]) == []


@both_kinds
def test_frequent_fetches_grow_one_last_bundle(lab, small_bundles, kind):
    log = lab.log(kind, 0)
    assert lab.fetch(log).status == "unchanged"
    for count in (1, 63, 100, 92, 1, 300):
        before = [file.read_bytes() for file in lab.files(log)]
        log.grow(count)
        assert lab.fetch(log).ranges == [(log.size - count, log.size - 1)]
        assert all(map(bytes.startswith, map(Path.read_bytes, lab.files(log)), before))
    assert lab.names(log) == ["0-255.gz", "256-511.gz", "512-556.gz"]
    assert lab.holds(log)


@pytest.mark.parametrize(
    ("kind", "key"), [("static", "rsa"), pytest.param("rfc6962", "ecdsa", marks=pytest.mark.slow)]
)
def test_a_log_of_more_than_65536_entries(lab, kind, key):
    log = lab.log(kind, 300, key=key, page=1000)
    lab.fetch(log)
    log.grow(66_000)
    lab.fetch(log, first=65_000 if kind == "static" else None, workers=2)
    assert lab.holds(log, [*range(300), *range(65_000, 66_300)] if kind == "static" else None)


@both_kinds
def test_it_goes_on_after_the_old_downloader_and_fills_its_gaps(lab, kind):
    log = lab.log(kind, 100)
    theirs = [
        log.write_bundle(lab.source, 10, 19),
        log.write_bundle(lab.source, 30, 49, map(log.row, [*range(30, 35), *range(40, 50)])),
        log.write_bundle(lab.source, 50, 59, [b"<html>"]),
        log.write_bundle(lab.source, 60, 79, map(log.row, range(60, 70))),
    ]
    contents = [file.read_bytes() for file in theirs]
    assert lab.fetch(log).ranges == [(70, 99)]
    assert lab.fetch(log, gaps=True).ranges == [(0, 9), (20, 29), (35, 39), (50, 59)]
    assert "50-59.gz is unreadable" in lab.heard
    assert lab.fetch(log, gaps=True).status == "unchanged"
    assert [file.read_bytes() for file in theirs] == contents
    theirs[2].unlink()
    assert sorted(int(row[1]) for row in lab.rows(log)) == list(range(100))
    assert proof_status(lab.source / log.folder)["proved"] == 65


def test_it_uses_the_folder_however_that_is_spelled(lab):
    log = lab.log("rfc6962", 20)
    log.write_bundle(lab.source, 0, 9)
    (lab.source / log.folder / "bundled").rename(lab.source / log.folder / "Bundled")
    spelled = log.folder.replace(":", "", 1) + "_"
    (lab.source / log.folder).rename(lab.source / spelled)
    result = lab.fetch(log)
    assert (result.folder, result.bundles) == (spelled, ["Bundled/10-19.gz"])
    assert len(list(lab.source.iterdir())) == 1


def test_a_bundle_that_was_moved_away_is_not_fetched_again_unasked(lab):
    log = lab.log("static", 10)
    lab.fetch(log)
    lab.files(log)[0].unlink()
    log.grow(5)
    assert lab.fetch(log).bundles == ["bundled/10-14.gz"]
    lab.files(log)[0].unlink()
    forget_position(lab.source / log.folder)
    assert proof_status(lab.source / log.folder)["behind"] == 15
    assert lab.fetch(log).bundles == ["bundled/0-14.gz"]


def test_a_changed_last_bundle_is_not_built_on(lab):
    log = lab.log("static", 10)
    lab.fetch(log)
    log.write_bundle(lab.source, 0, 9)
    log.grow(5)
    lab.fetch(log)
    assert lab.names(log) == ["0-9.gz", "10-14.gz"]


def test_a_kill_at_any_write_loses_nothing(lab, small_bundles, tmp_path, monkeypatch):
    log, moments = lab.log("static", 200), []
    lab.fetch(log)
    log.grow(100)

    def seen_after(operation):
        def with_snapshot(*arguments, **options):
            operation(*arguments, **options)
            moments.append(shutil.copytree(lab.source, tmp_path / f"killed{len(moments)}"))

        return with_snapshot

    with monkeypatch.context() as patch:
        for name in ("fsync", "rename", "replace", "unlink"):
            patch.setattr(os, name, seen_after(getattr(os, name)))
        lab.fetch(log)
    assert len(moments) > 20
    for lab.source in moments:
        assert lab.has_no_wrong_row(log)
        assert {int(row[1]) for row in lab.rows(log)} >= set(range(200))
        lab.fetch(log)
        left = {file.name for file in lab.source.rglob("*") if file.is_file()}
        assert left == {"0-255.gz", "256-299.gz", "state.json", "live.json", "lock"}
        assert lab.holds(log)
        assert proof_status(lab.source / log.folder)["proved"] == 300


def test_two_fetches_do_not_share_a_folder(lab):
    log = lab.log("static", 5)
    with Store(lab.source / log.folder).locked():
        assert "Another command is at work" in lab.failure(log)


def test_it_stops_before_the_disk_fills(lab):
    log = lab.log("static", 5)
    assert "keep_free" in lab.failure(log, keep_free="1000PB")
    assert not lab.rows(log)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"version": 3}, "has version 3"),
        ({"head": {}}, "is damaged"),
        ({"publishing": ["bundled/0-4.gz", 1, "", "../../list.json"]}, "is damaged"),
    ],
)
def test_a_state_that_cannot_be_read_is_named(lab, change, words):
    log = lab.log("static", 5)
    lab.fetch(log)
    file = lab.source / log.folder / "proofs" / "state.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    assert words in lab.failure(log)


def test_a_slow_log_with_huge_entries_is_published_piece_by_piece(lab, monkeypatch):
    monkeypatch.setattr("ctlog.reader.SECONDS_FOR_A_SPAN", 0)
    monkeypatch.setattr("ctlog.reader.STRETCH_BYTES", 1)
    log = lab.log("rfc6962", 200)
    log.fail("start=128", faults.status(500), times=None)
    lab.failure(log)
    assert lab.names(log) == ["0-127.gz"]
    log.heal()
    assert lab.fetch(log).bundles == ["bundled/0-199.gz"]
    assert lab.holds(log)


def test_an_unbound_entry_of_a_bundle_that_never_appeared_leaves_no_gap(lab):
    log = lab.log("static", 10)
    lab.fetch(log, last=2)
    store = Store(lab.source / log.folder)
    store.state.unbound = [7]
    store.save()
    lab.fetch(log)
    assert lab.holds(log)
    assert proof_status(lab.source / log.folder)["unbound"] == 0


def test_a_disk_that_cannot_hold_a_colon(lab, monkeypatch):
    log, mkdir = lab.log("rfc6962", 5), os.mkdir

    def picky(path, *arguments):
        if "http:" in str(path):
            raise OSError(errno.EINVAL, "Invalid argument")
        mkdir(path, *arguments)

    monkeypatch.setattr(os, "mkdir", picky)
    assert lab.fetch(log).folder == log.folder.replace(":", "", 1)
    assert lab.fetch(log).status == "unchanged"
