import os

import pytest

from common.errors import Refused
from ctmap.logs import read_log
from storage.copying import manifest, scrub
from storage.copying.copier import copy_bundles
from storage.copying.deletion import delete_copies
from storage.copying.scrub import check_copies, recopy
from tests.storage.copying.sources import FOLDER, MTIME_NS, contents


@pytest.fixture
def copies(origin, store):
    log = read_log(origin)
    copy_bundles(log, log.bundles, store, streams=1)
    return store / FOLDER


def test_damage_is_found_and_copied_again(source, origin, store, copies):
    (copies / "bundled/0-9.gz").write_bytes(bytes(3000))
    os.utime(copies / "bundled/0-9.gz", ns=(MTIME_NS, MTIME_NS))
    os.truncate(copies / "bundled/10-19.gz", 5)
    (copies / "bundled/20-29.gz").unlink()
    damaged = check_copies(store)
    assert [copy.reason for copy in damaged] == [
        "its checksum has changed",
        "it has 5 bytes, and had 1,000",
        "it is missing",
    ]
    assert recopy(source, store, damaged) == {}
    assert contents(copies) == contents(origin)
    assert check_copies(store) == []


def test_a_damaged_copy_stays_when_the_source_has_lost_the_bundle(origin, store, copies):
    os.truncate(copies / "bundled/0-9.gz", 2999)
    (origin / "bundled/0-9.gz").unlink()
    problems = recopy(str(origin.parent), store, check_copies(store))
    assert problems == {f"{FOLDER}/bundled/0-9.gz": "the source no longer has it"}
    assert (copies / "bundled/0-9.gz").stat().st_size == 2999


def test_a_copy_deleted_during_a_scrub_is_not_damage(origin, store, copies, monkeypatch):
    log = read_log(origin)
    monkeypatch.setattr(
        scrub, "drop_from_cache", lambda file: delete_copies(log, log.bundles, store)
    )
    assert check_copies(store) == []
    assert contents(copies) == {}


def test_a_line_cut_short_is_mended_and_a_garbled_one_is_reported(origin, store, copies):
    file, log = copies / manifest.MANIFEST_NAME, read_log(origin)
    file.write_bytes(file.read_bytes()[:-20])
    assert check_copies(store) == []
    copy_bundles(log, log.bundles, store)
    mended = manifest.read(copies)
    assert (len(mended.entries), mended.damaged) == (3, False)
    file.write_bytes(file.read_bytes().replace(b"bundled/0-9.gz", b"../../elsewhere"))
    assert [copy.name for copy in check_copies(store)] == ["bundled/0-9.gz"]


def test_a_newer_manifest_is_refused(store, copies):
    (copies / manifest.MANIFEST_NAME).write_text('{"version": 2}\n')
    with pytest.raises(Refused, match="version 2"):
        check_copies(store)
