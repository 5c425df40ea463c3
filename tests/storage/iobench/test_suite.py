import errno
import os

import pytest

from common.errors import IngestError, Refused
from storage import filesystem
from storage.iobench import builtin, fio, suite
from storage.iobench.rows import result_caption
from storage.iobench.suite import measure, measure_source
from tests.storage.copying.sources import contents, make_log

MIB = 1 << 20
BRIEF = {"size": MIB, "seconds": 0.005}


def test_every_test_is_run_and_no_file_is_left(tmp_path):
    (tmp_path / "theirs").write_bytes(b"keep")
    result = measure(tmp_path, method="builtin", **BRIEF)
    for operation in ("read", "write"):
        figures = [figure for figure in result.figures if figure.operation == operation]
        assert [f.streams for f in figures if f.pattern == "sequential"] == [1, 8]
        random_blocks = [f.block >> 10 for f in figures if f.pattern == "random"]
        assert random_blocks == [4, 16, 32, 64, 128, 256]
    assert all(figure.bytes_per_second > 0 for figure in result.figures)
    assert 0 < result.fsync.median <= result.fsync.p99
    assert (result.size, result.read_only) == (MIB, False)
    assert contents(tmp_path) == {"theirs": b"keep"}


def test_either_method_measures_a_folder_of_any_name(tmp_path, method, monkeypatch):
    monkeypatch.setattr(suite, "RANDOM_BLOCKS", (4096,))
    folder = tmp_path / "a:b $c\\"  # fio gives each of these a meaning
    folder.mkdir()
    result = measure(folder, size=MIB, seconds=0.05, method=method, dd=True)
    assert (result.method, len(result.figures), len(result.comparisons)) == (method, 6, 2)
    assert all(each.bytes_per_second > 0 for each in (*result.figures, *result.comparisons))
    assert result.fsync.median > 0
    assert list(tmp_path.rglob("*")) == [folder]


def test_a_source_is_only_read(tmp_path, method, monkeypatch):
    monkeypatch.setattr(suite, "RANDOM_BLOCKS", (4096,))
    files = sorted(make_log(tmp_path, sizes=[300_001, 200_003, 10]).glob("bundled/*"))
    before = contents(tmp_path), [path.stat().st_mtime_ns for path in tmp_path.rglob("*")]
    result = measure_source([*files, tmp_path / "absent"], seconds=0.005, method=method, dd=True)
    assert (result.read_only, result.size, result.fsync) == (True, 2 * 200_003, None)
    assert result.limit("read") > 0 and result.limit("write") is None
    assert (contents(tmp_path), [p.stat().st_mtime_ns for p in tmp_path.rglob("*")]) == before


def test_without_fio_the_built_in_method_is_used_and_named(tmp_path, monkeypatch):
    monkeypatch.setattr(fio, "is_installed", lambda: False)
    assert "the built-in method" in result_caption(measure(tmp_path, quick=True, **BRIEF))[0]
    with pytest.raises(Refused, match="--method builtin"):
        measure(tmp_path, method="fio", **BRIEF)


def test_fio_is_used_where_it_is_installed(tmp_path, stand_in):
    report = '{"jobs": [{"read": {"bw_bytes": 22}, "write": {"bw_bytes": 11}}]}'
    stand_in("fio", f"echo 'note: a remark'; echo '{report}'")
    result = measure(tmp_path, quick=True, **BRIEF)
    assert (result.method, result.limit("read"), result.limit("write")) == ("fio", 22, 11)
    stand_in("fio", "echo nothing")
    with pytest.raises(IngestError, match="fio printed no report"):
        measure(tmp_path, quick=True, **BRIEF)


def test_a_filesystem_without_direct_io_is_measured_with_a_warning(tmp_path, monkeypatch):
    monkeypatch.setattr(filesystem, "takes_direct_io", lambda file: False)
    caption = " ".join(result_caption(measure(tmp_path, method="builtin", quick=True, **BRIEF)))
    assert "buffered I/O" in caption and "page cache flatters" in caption


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": 1000}, "at least 1MiB"),
        ({"size": 1 << 60}, "smaller --size"),
        ({"seconds": 0}, "--seconds"),
        ({"seconds": float("nan")}, "--seconds"),
    ],
)
def test_bad_options_are_refused(tmp_path, options, message):
    with pytest.raises(Refused, match=message):
        measure(tmp_path, **(BRIEF | options))


def test_a_disk_that_fills_is_an_error_and_no_file_is_left(tmp_path, monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(builtin.os, "pwritev", full)
    with pytest.raises(IngestError, match=r"Cannot measure .*No space left"):
        measure(tmp_path, **BRIEF)
    assert not any(tmp_path.iterdir())
