from pathlib import Path

import pytest

from common.errors import Refused
from storage.iobench import suite
from storage.iobench.benchmark import benchmark
from storage.iobench.limits import stored_limits
from tests.storage.copying.sources import FOLDER, make_log

SOURCE, STORE = "usb/download/certificates", "array/store"


@pytest.fixture
def bench(tmp_path, monkeypatch):
    monkeypatch.setattr(suite, "RANDOM_BLOCKS", ())
    monkeypatch.setattr(Path, "is_mount", lambda path: path.name in ("usb", "array"))
    monkeypatch.chdir(tmp_path)
    for folder in (SOURCE, STORE):
        make_log(tmp_path / folder, sizes=[100_000])
    (tmp_path / SOURCE / "empty").mkdir()
    brief = {"size": 1 << 20, "seconds": 0.002, "method": "builtin"}
    return lambda folder, **options: benchmark(Path(folder), tmp_path / "io", **brief, **options)


@pytest.mark.parametrize(
    ("folder", "options", "read_only"),
    [
        (SOURCE, {}, True),
        (f"{SOURCE}/{FOLDER}/bundled", {}, True),
        ("usb", {}, True),
        ("usb/download", {"source": SOURCE}, True),
        (SOURCE, {"source": SOURCE, "store": Path(SOURCE)}, True),
        (STORE, {"store": Path(STORE)}, False),
        ("array", {"store": Path(STORE), "source": SOURCE}, False),
        (STORE, {"store": Path(STORE), "read_only": True}, True),
    ],
)
def test_a_source_is_told_from_a_disk_that_may_be_written(bench, folder, options, read_only):
    assert bench(folder, **options).read_only == read_only


def test_an_empty_folder_in_the_source_is_not_written_to(bench):
    with pytest.raises(Refused, match="holds no bundles"):
        bench(f"{SOURCE}/empty", source=SOURCE)


def test_runs_use_the_result(bench, tmp_path):
    result = bench(STORE, store=Path(STORE))
    limits = stored_limits(tmp_path / "io", tmp_path / STORE, [])
    assert limits == (None, result.limit("read"), result.limit("write"))


def test_a_result_that_cannot_be_stored_is_still_shown(bench, tmp_path):
    (tmp_path / "io").touch()
    assert "--data-dir" in bench(SOURCE).notes[-1]
