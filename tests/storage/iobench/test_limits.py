from datetime import UTC, datetime, timedelta

import pytest

from storage.filesystem import identity
from storage.iobench import limits
from storage.iobench.limits import recent_or_measure, store_result, stored_limits
from storage.iobench.result import Figure, IoResult
from tests.storage.copying.sources import make_log


@pytest.fixture(autouse=True)
def small_measures(monkeypatch):
    monkeypatch.setattr(limits, "QUICK_SIZE", 1 << 20)
    monkeypatch.setattr(limits, "FEWEST_BYTES", 1 << 20)


@pytest.fixture
def bundles(tmp_path):
    return sorted(make_log(tmp_path / "source", sizes=[1 << 20]).glob("bundled/*"))


def made_up(folder, **fields):
    speeds = [("read", "sequential", 20), ("read", "sequential", 30), ("read", "random", 99)]
    figures = [
        Figure(operation=operation, pattern=pattern, block=4096, streams=1, bytes_per_second=speed)
        for operation, pattern, speed in [*speeds, ("write", "sequential", 10)]
    ]
    usual = {"folder": "", "filesystem": identity(folder), "measured": datetime.now(UTC)}
    usual |= {"method": "fio", "direct": True, "read_only": False, "size": 1, "figures": figures}
    return IoResult(**(usual | fields))


def test_disks_are_measured_once(tmp_path, bundles):
    arguments, said = (tmp_path / "io", tmp_path / "not/made/yet", bundles), []
    assert stored_limits(*arguments) == (None, None, None)
    assert not (tmp_path / "io").exists()
    measured = recent_or_measure(*arguments, said.append)
    assert all(speed > 0 for speed in measured)
    assert recent_or_measure(*arguments, said.append) == stored_limits(*arguments) == measured
    assert len(said) == 1  # the source is on the same filesystem
    assert sorted(path.name for path in tmp_path.iterdir()) == ["io", "source"]


def test_a_source_is_measured_only_when_it_has_enough_to_read(tmp_path, bundles):
    few = sorted(make_log(tmp_path / "small").glob("bundled/*"))
    assert recent_or_measure(tmp_path / "io", None, few, print) == (None, None, None)
    source, *array = recent_or_measure(tmp_path / "io", None, bundles, print)
    assert source > 0 and array == [None, None]


def test_the_limit_is_the_best_sequential_speed(tmp_path):
    store_result(tmp_path / "io", made_up(tmp_path))
    assert stored_limits(tmp_path / "io", tmp_path, []) == (None, 30, 10)


@pytest.mark.parametrize(
    "fields",
    [
        {"measured": datetime.now(UTC) - timedelta(days=31)},
        {"filesystem": "another"},
        {"version": 99},
        {"read_only": True},
    ],
)
def test_a_result_that_does_not_apply_is_not_used(tmp_path, fields):
    store_result(tmp_path / "io", made_up(tmp_path, **fields))
    assert stored_limits(tmp_path / "io", tmp_path, []) == (None, None, None)


def test_a_damaged_result_is_measured_again(tmp_path):
    store_result(tmp_path / "io", made_up(tmp_path)).write_text("{")
    measured = recent_or_measure(tmp_path / "io", tmp_path, [], print)
    assert measured[2] > 0
    assert stored_limits(tmp_path / "io", tmp_path, []) == measured


def test_trouble_with_measuring_or_storing_does_not_stop_a_run(tmp_path):
    (tmp_path / "file").touch()
    said = []
    assert recent_or_measure(tmp_path / "io", tmp_path / "file", [], said.append)[2] is None
    assert "was not measured" in said[-1]
    assert recent_or_measure(tmp_path / "file", tmp_path, [], said.append)[2] > 0
    assert "was not stored" in said[-1]
