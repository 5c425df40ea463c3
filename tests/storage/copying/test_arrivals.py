"""Parsing follows the copy bundle by bundle."""

import ctypes
import errno
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from common.errors import IngestError
from ctmap.logs import read_log
from storage.copying import local, manifest, syncing
from storage.copying.copier import copy_bundles
from storage.source import list_logs
from tests.storage.copying.sources import FOLDER, contents, make_log


def test_each_good_bundle_arrives_once_whole_and_recorded(source, origin, store):
    shutil.rmtree(origin)
    make_log(origin.parent, sizes=[50] * 30)
    (log,) = list_logs(source)
    copy_bundles(log, log.bundles[:1], store)
    shutil.copy2(origin / log.bundles[1].name, store / FOLDER / "bundled")
    (origin / log.bundles[-1].name).unlink()
    seen = []

    def arrived(bundle):
        assert (store / FOLDER / bundle.name).read_bytes() == (origin / bundle.name).read_bytes()
        assert bundle.name in manifest.read(store / FOLDER).entries
        seen.append(bundle)

    result = copy_bundles(log, log.bundles, store, streams=1, arrived=arrived)
    assert seen == list(log.bundles[:-1])
    assert list(result.failed) == [log.bundles[-1].name]


def test_a_bundle_arrives_after_its_syncs_and_before_the_rest_is_read(tmp_path, store, monkeypatch):
    log = read_log(make_log(tmp_path / "source", sizes=[10] * 6))
    monkeypatch.setattr(local, "_BATCH_FILES", 1)
    events = []
    monkeypatch.setattr(os, "fsync", lambda f: events.append(Path(f"/dev/fd/{f}").readlink().name))
    copy_bundles(log, log.bundles, store, streams=1, progress=events.append, arrived=events.append)
    first = events.index(log.bundles[0])
    synced = [event for event in events[:first] if event != 10]
    assert synced[-3:] == ["bundled_0-9.gz", "bundled", manifest.MANIFEST_NAME]
    assert 10 in events[first:]


def test_streams_start_at_the_front_whatever_the_sizes(tmp_path, store, monkeypatch):
    log = read_log(make_log(tmp_path / "source", sizes=range(1, 41)))
    monkeypatch.setattr(local, "_BATCH_FILES", 1)
    seen = []
    copy_bundles(log, log.bundles, store, streams=4, arrived=seen.append)
    assert sorted(seen) == list(log.bundles)
    # A stream holds at most two bundles, so that no bundle can pass more than those.
    assert all(log.bundles.index(bundle) < place + 8 for place, bundle in enumerate(seen))


@pytest.mark.parametrize("trusted", [True, False])
def test_many_small_files_share_a_sync_only_where_that_is_safe(
    tmp_path, store, monkeypatch, trusted
):
    log = read_log(make_log(tmp_path / "source", sizes=[10] * 40))
    monkeypatch.setattr(syncing, "mount_of", lambda _: ("", "ext4" if trusted else "fuseblk"))
    synced = []
    monkeypatch.setattr(os, "fsync", lambda f: synced.append(Path(f"/dev/fd/{f}").readlink()))
    assert copy_bundles(log, log.bundles, store, streams=1).files == 40
    assert sum(path.suffix == ".gz" for path in synced) == (1 if trusted else 40)


def test_nothing_arrives_after_a_shared_sync_has_failed(tmp_path, store, monkeypatch):
    def failing(descriptor):
        ctypes.set_errno(errno.EIO)
        return -1

    log = read_log(make_log(tmp_path / "source", sizes=[10] * 40))
    monkeypatch.setattr(syncing, "mount_of", lambda _: ("", "ext4"))
    monkeypatch.setattr(ctypes, "CDLL", lambda *_, **__: SimpleNamespace(syncfs=failing))
    seen = []
    with pytest.raises(IngestError, match="Input/output error"):
        copy_bundles(log, log.bundles, store, streams=1, arrived=seen.append)
    assert (seen, contents(store)) == ([], {})
