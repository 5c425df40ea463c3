import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest

from common.errors import IngestError, Refused
from storage.copying.copier import copy_bundles
from storage.copying.deletion import delete_copies
from storage.source import list_logs
from tests.storage.copying.sources import FOLDER, contents, free_port, make_log, needs_ssh, wait_for

pytestmark = needs_ssh


def test_hostile_names_stay_names(host, tmp_path, store):
    source = tmp_path / "a [b] $(touch x)"
    names = ["--delete", "log*", "log?\\", "logs\\#101", "new\nline; é '\"", os.fsdecode(b"\xff")]
    for name in names:
        make_log(source, name, sizes=[10])
    make_log(source, "empty", sizes=[])
    logs = list_logs(f"{host}{source}/")
    assert [(log.folder, log.location, log.size) for log in logs] == [
        (log.folder, host + log.location, log.size) for log in list_logs(str(source))
    ]
    for log in logs:
        assert not copy_bundles(log, log.bundles, store).failed
    assert contents(store) == contents(source)


def test_a_missing_or_empty_remote_source_is_refused(host, tmp_path):
    with pytest.raises(Refused, match="is empty"):
        list_logs(f"{host}{tmp_path}")
    with pytest.raises(Refused, match=r"No such file.*mounted"):
        list_logs(f"{host}{tmp_path}/absent")


def test_a_host_that_does_not_answer_is_an_error(host, origin, store, ssh_command, monkeypatch):
    (log,) = list_logs(f"{host}{origin.parent}")
    monkeypatch.setenv("RSYNC_RSH", f"{ssh_command} -p {free_port()}")
    with pytest.raises(Refused, match=r"Connection refused.*RSYNC_RSH"):
        list_logs(f"{host}{origin.parent}")
    with pytest.raises(IngestError, match=r"is gone.*Connection refused"):
        copy_bundles(log, log.bundles, store)


def test_a_remote_source_that_is_the_store_itself_is_refused(host, origin):
    (log,) = list_logs(f"{host}{origin.parent}")
    before = contents(origin)
    for action in (copy_bundles, delete_copies):
        with pytest.raises(Refused, match="overlap"):
            action(log, log.bundles, origin.parent)
    assert contents(origin) == before


@pytest.fixture
def slow_source(host, tmp_path, monkeypatch):
    """A source whose one bundle would take minutes to arrive."""
    real = shutil.which("rsync")
    stand_in = tmp_path / "bin" / "rsync"
    stand_in.parent.mkdir()
    stand_in.write_text(f'#!/bin/sh\nexec {real} --bwlimit=20 "$@"\n')
    stand_in.chmod(0o755)
    monkeypatch.setenv("PATH", f"{stand_in.parent}:{os.environ['PATH']}")
    return f"{host}{make_log(tmp_path / 'source', sizes=[4 << 20]).parent}"


def transfer_processes(parent, store):
    wait_for(lambda: list(store.rglob(".0-9.gz.*")))
    below = psutil.Process(parent).children(recursive=True)
    found = [p for p in below if p.name() == "ssh" or str(store) in " ".join(p.cmdline())]
    assert {process.name() for process in found} == {"rsync", "ssh"}
    return found


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def test_stop_ends_rsync(slow_source, store):
    (log,) = list_logs(slow_source)
    stop = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        copying = pool.submit(copy_bundles, log, log.bundles, store, stop=stop)
        try:
            processes = transfer_processes(os.getpid(), store)
        finally:
            stop.set()
    assert copying.result().stopped
    wait_for(lambda: all(map(has_ended, processes)))
    assert [path.name for path in (store / FOLDER).rglob("*")] == ["bundled"]


def test_rsync_does_not_outlive_a_killed_parent(slow_source, store):
    script = """
import pathlib, sys
from storage.copying.copier import copy_bundles
from storage.source import list_logs
(log,) = list_logs(sys.argv[1])
copy_bundles(log, log.bundles, pathlib.Path(sys.argv[2]))
"""
    with subprocess.Popen([sys.executable, "-c", script, slow_source, store]) as parent:
        try:
            processes = transfer_processes(parent.pid, store)
        finally:
            parent.kill()
    wait_for(lambda: all(map(has_ended, processes)))
