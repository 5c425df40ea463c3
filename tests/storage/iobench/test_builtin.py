import fcntl
import os

import pytest

from storage.filesystem import takes_direct_io
from storage.iobench import builtin
from storage.iobench.workload import PAGE, Lane, Workload, lanes_over


@pytest.fixture
def file(tmp_path):
    (tmp_path / "file").write_bytes(bytes(8 * PAGE))
    return tmp_path / "file"


def one_pass(operation, lanes, direct=False):
    return builtin.transfer(Workload(operation, "sequential", PAGE, lanes, 600, direct, False))[0]


def test_a_write_covers_its_lane_and_nothing_else(file):
    assert one_pass("write", [Lane((file,), 2 * PAGE, 3 * PAGE)]) == [3 * PAGE]
    data = file.read_bytes()
    written = [any(data[at : at + PAGE]) for at in range(0, len(data), PAGE)]
    assert written == [False, False, True, True, True, False, False, False]


def test_streams_share_a_file_without_overlap(file):
    lanes = lanes_over([file], 8 * PAGE, PAGE, 4)
    assert [lane.offset // PAGE for lane in lanes] == [0, 2, 4, 6]
    assert one_pass("read", lanes) == [2 * PAGE] * 4


def test_requests_go_past_the_page_cache_and_writes_are_synced(file, monkeypatch):
    if not takes_direct_io(file):
        pytest.skip("this filesystem has no direct I/O")
    synced = []
    monkeypatch.setattr(os, "fsync", lambda fd: synced.append(fcntl.fcntl(fd, fcntl.F_GETFL)))
    one_pass("write", [Lane((file,), 0, PAGE)], direct=True)
    assert [flags & os.O_DIRECT for flags in synced] == [os.O_DIRECT]
