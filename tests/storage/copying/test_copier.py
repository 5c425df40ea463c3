import errno
import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from common.errors import IngestError, Refused
from ctmap.bundles import Bundle
from ctmap.logs import read_log
from storage import filesystem
from storage.copying import local, manifest
from storage.copying.copier import balanced_groups, copy_bundles, default_streams, missing_copies
from storage.copying.scrub import check_copies
from storage.source import list_logs
from tests.storage.copying.sources import FOLDER, MTIME_NS, contents, make_log


def test_a_copy_is_exact_and_a_rerun_takes_only_what_is_missing_or_changed(source, origin, store):
    (log,) = list_logs(source)
    assert missing_copies(log, log.bundles, store) == list(log.bundles)
    assert not any(store.iterdir())
    told = []
    result = copy_bundles(log, log.bundles, store, streams=2, progress=told.append)
    assert (result.files, result.bytes, result.streams, sum(told)) == (3, 6000, 2, 6000)
    assert result.cpu_seconds > 0
    assert contents(store / FOLDER) == contents(origin)
    assert read_log(store / FOLDER).bundles == log.bundles

    (store / FOLDER / "bundled/0-9.gz").unlink()
    (origin / "bundled/10-19.gz").write_bytes(b"x" * 1000)
    (log,) = list_logs(source)
    result = copy_bundles(log, log.bundles, store, streams=1)
    assert (result.files, result.skipped, result.failed, result.stopped) == (2, 1, {}, False)
    assert contents(store / FOLDER) == contents(origin)
    assert check_copies(store) == []


def test_a_change_within_the_same_second_is_seen(origin, store):
    log = read_log(origin)
    copy_bundles(log, log.bundles, store)
    os.utime(origin / "bundled/0-9.gz", ns=(MTIME_NS, MTIME_NS - 5))
    log = read_log(origin)
    assert missing_copies(log, log.bundles, store) == [log.bundles[0]]


def test_copies_made_by_hand_are_taken_into_the_manifest(origin, store):
    shutil.copytree(origin, store / FOLDER)
    log = read_log(origin)
    result = copy_bundles(log, log.bundles, store)
    assert (result.files, result.skipped) == (0, 3)
    assert len(manifest.read(store / FOLDER).entries) == 3
    assert check_copies(store) == []


def test_files_that_cannot_be_read_do_not_stop_the_others(source, origin, store):
    (origin / "bundled/30-39.gz").symlink_to("nowhere")
    os.mkfifo(origin / "bundled/40-49.gz")
    (origin / "50-59.csv").write_bytes(b"listed\n")
    (log,) = list_logs(source, loose=True)
    (origin / "bundled/0-9.gz").unlink()
    (origin / "bundled/10-19.gz").write_bytes(b"rewritten")
    (origin / "50-59.csv").write_bytes(b"listed\ngrown\n")
    result = copy_bundles(log, log.bundles, store, streams=1)
    assert sorted(result.failed) == [f"bundled/{n}-{n + 9}.gz" for n in (0, 10, 30, 40)]
    assert "No such file" in result.failed["bundled/0-9.gz"]
    assert "changed" in result.failed["bundled/10-19.gz"]
    assert contents(store / FOLDER) == {
        "bundled/20-29.gz": (origin / "bundled/20-29.gz").read_bytes(),
        "50-59.csv": b"listed\n",
    }


def test_an_unplugged_source_is_an_error(source, origin, store):
    (log,) = list_logs(source)
    shutil.rmtree(origin)
    with pytest.raises(IngestError, match=r"is gone.*plugged in"):
        copy_bundles(log, log.bundles, store, streams=1)
    assert contents(store) == {}


def test_a_full_store_is_an_error_and_leaves_no_temporary_file(origin, store, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    log = read_log(origin)
    with pytest.raises(IngestError, match="The store is full"):
        copy_bundles(log, log.bundles, store, streams=2)
    assert contents(store) == {}


def test_no_copy_has_its_name_before_its_fsync(tmp_path, store, monkeypatch):
    origin = make_log(tmp_path / "source", sizes=[10] * 5)
    monkeypatch.setattr(local, "_BATCH_FILES", 2)
    synced = []
    monkeypatch.setattr(os, "fsync", lambda fd: synced.append(Path(f"/dev/fd/{fd}").readlink()))
    log = read_log(origin)
    assert copy_bundles(log, log.bundles, store, streams=1).files == 5
    temporaries = sorted(path.name for path in synced if path.parent.name.startswith(".partial-"))
    assert temporaries == [bundle.name.replace("/", "_") for bundle in log.bundles]
    assert store / FOLDER / "bundled" in synced[5:]
    assert contents(store / FOLDER) == contents(origin)


def test_whole_copies_are_kept_when_the_source_goes(origin, store):
    log = read_log(origin)
    with pytest.raises(IngestError, match="is gone"):
        copy_bundles(log, log.bundles, store, streams=1, progress=lambda _: shutil.rmtree(origin))
    assert missing_copies(log, log.bundles, store) == list(log.bundles[1:])


def test_a_missing_store_is_not_created(origin, tmp_path):
    log = read_log(origin)
    with pytest.raises(Refused, match="--store"):
        copy_bundles(log, log.bundles, tmp_path / "unmounted")
    assert not (tmp_path / "unmounted").exists()


def test_stop_ends_a_copy_in_the_middle_of_a_file(tmp_path, store):
    log = read_log(make_log(tmp_path / "source", sizes=[100, 3 << 20]))
    stop, told = threading.Event(), []

    def progress(count):
        told.append(count)
        if len(told) == 2:
            stop.set()

    result = copy_bundles(log, log.bundles, store, streams=1, progress=progress, stop=stop)
    assert (result.stopped, result.files, len(told)) == (True, 1, 2)
    assert list(contents(store / FOLDER)) == ["bundled/0-9.gz"]


@pytest.mark.parametrize("point", ["folder.os.utime", "manifest.append"])
def test_a_rerun_after_a_kill_finishes_and_cleans_up(origin, store, point):
    script = f"""
import os, pathlib, sys
from ctmap.logs import read_log
from storage.copying.copier import copy_bundles
from storage.copying import folder, manifest
{point} = lambda *_, **__: os.kill(os.getpid(), 9)
log = read_log(pathlib.Path(sys.argv[1]))
copy_bundles(log, log.bundles, pathlib.Path(sys.argv[2]))
"""
    killed = subprocess.run([sys.executable, "-c", script, origin, store])
    assert killed.returncode == -signal.SIGKILL
    assert list(store.glob("*/.partial-*"))
    log = read_log(origin)
    copy_bundles(log, log.bundles, store)
    assert sorted(p.name for p in (store / FOLDER).iterdir()) == [".manifest.jsonl", "bundled"]
    assert contents(store / FOLDER) == contents(origin)
    assert len(manifest.read(store / FOLDER).entries) == 3


def test_groups_are_balanced_and_in_order():
    bundles = [Bundle(n, n, f"{n}", size, 0) for n, size in enumerate([1, 2, 3, 4, 5, 6, 9])]
    groups = balanced_groups(bundles, 3)
    assert [[bundle.size for bundle in group] for group in groups] == [[1, 4, 9], [2, 5], [3, 6]]
    assert all(group == sorted(group) for group in groups)
    assert len(balanced_groups(bundles, 50)) == 7


@pytest.mark.parametrize(("rotational", "streams"), [("1", 1), ("0", 4)])
def test_a_partition_of_a_spinning_disk_gets_one_stream(tmp_path, monkeypatch, rotational, streams):
    for name, text in {"queue/rotational": rotational, "sdb1/partition": "1"}.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(filesystem, "block_device", lambda path: tmp_path / "sdb1")
    assert default_streams(str(tmp_path)) == streams
