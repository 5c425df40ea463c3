from pathlib import Path

import pytest

from common.errors import IngestError, Refused
from ctmap.logs import read_log
from storage.copying import benchmark
from storage.copying.benchmark import CopyBenchmark, benchmark_copy
from tests.storage.copying.sources import contents, make_log


@pytest.fixture(autouse=True)
def at_each_sync(monkeypatch):
    """What was in the folder. A real sync would wait for all else that this machine writes."""
    seen = []
    monkeypatch.setattr(benchmark, "_sync", lambda folder: seen.append(contents(folder)))
    return seen


def test_both_sides_copy_in_turns_and_leave_nothing(origin, store, at_each_sync):
    log = read_log(origin)
    result = benchmark_copy(log, log.bundles, store, streams=2, rounds=2)
    assert (result.files, result.bytes, result.streams) == (3, 6000, 2)
    assert len(result.our_seconds) == len(result.cp_seconds) == 2
    by_cp = {Path(name).name: data for name, data in contents(origin).items()}
    assert at_each_sync == [{}, {}, by_cp, {}, by_cp, {}]
    assert not any(store.iterdir())


def test_the_speedup_is_of_the_medians():
    assert CopyBenchmark(1, 1, 1, our_seconds=[1, 2, 90], cp_seconds=[3, 3, 4]).speedup == 1.5


def test_a_bundle_that_cannot_be_read_gives_no_figure(origin, store):
    log = read_log(origin)
    (origin / "bundled/0-9.gz").unlink()
    with pytest.raises(IngestError, match=r"Cannot read bundled/0-9\.gz"):
        benchmark_copy(log, log.bundles, store)
    assert not any(store.iterdir())


def test_an_empty_log_and_a_store_in_the_source_are_refused(origin, store):
    empty, log = read_log(make_log(origin.parent, "empty", sizes=[])), read_log(origin)
    with pytest.raises(Refused, match="no bundles"):
        benchmark_copy(empty, empty.bundles, store)
    with pytest.raises(Refused, match="overlap"):
        benchmark_copy(log, log.bundles, origin.parent)
