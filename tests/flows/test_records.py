"""A run's record tells the truth from its first second."""

import pytest

import stages.load
from common.errors import IngestError, Refused
from report.store import load_runs
from tests.support.faults import FaultIn, killed
from tests.support.logs import Model, tangled_bundles, write_log

BUNDLES = tangled_bundles(71, 2)


@pytest.fixture
def log(tmp_path):
    return write_log(tmp_path / "source", *BUNDLES)


def stored(map_):
    return load_runs(map_.folder / "data" / "runs")


def test_log_shows_as_running_with_its_rows_before_its_wave_ends(map_, log, monkeypatch):
    load, seen = stages.load.load, []
    monkeypatch.setattr("runtime.recorder._SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(stages.load, "load", lambda *a: (load(*a), seen.extend(stored(map_)))[0])
    map_.run(log)
    (record,) = seen
    assert (record.status, record.servers[0].status, record.rows) == ("running", "running", 50)
    assert [(stage.name, stage.running) for stage in record.work] == [
        ("parse", False),
        ("load", True),
    ]


def test_only_old_idle_records_are_deleted(map_, log, monkeypatch):
    monkeypatch.setattr("report.store.IDLE_KEPT", 1)
    busy, *_ = (map_.run(log) for _ in range(4))
    assert busy.id in [each.id for each in stored(map_)]
    assert sum(each.idle for each in stored(map_)) == 1


def test_refused_interrupted_and_idle_runs_each_have_a_record(map_, log):
    killed(FaultIn("load"), lambda: map_.run(log))
    map_.run(log)
    with pytest.raises(Refused):
        map_.run(log, engine="myisam")
    map_.run(log)
    assert [(each.status, each.idle) for each in stored(map_)] == [
        ("interrupted", False),
        ("done", False),
        ("failed", False),
        ("done", True),
    ]


def test_run_that_stops_early_says_that_the_tree_is_behind(map_, log):
    assert "The tree is behind" in map_.run(log, until="load").outcome
    assert map_.smt().outcome is None


def test_counts_that_do_not_add_up_fail_the_run(map_, log, monkeypatch):
    parse = stages.parse.parse_bundles

    def lose_a_row(*arguments):
        parsed = parse(*arguments)
        parsed.bundles[0].ingested -= 1
        return parsed

    monkeypatch.setattr(stages.parse, "parse_bundles", lose_a_row)
    with pytest.raises(IngestError, match="50 rows"):
        map_.run(log)
    assert map_.fingerprint() == Model().fingerprint()
