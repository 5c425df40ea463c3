"""A run's record tells the truth from its first second."""

import pytest

import stages.load
from common.errors import IngestError, Refused
from common.text import size_text
from report.store import load_runs, save_run
from report.tables import facts, result_sentences, status_text
from tests.support.faults import FaultIn, killed, lost_connection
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


def test_a_run_that_finishes_a_wave_reports_its_growth_and_why_it_reads_again(
    map_, log, monkeypatch
):
    def by_certificates(db):  # so few rows do not make InnoDB's files grow
        return 1000 + db.value("SELECT COUNT(*) FROM certs")

    monkeypatch.setattr("runtime.wave_queue.database_bytes", by_certificates)
    killed(FaultIn("tree"), lambda: map_.run(log))
    record = map_.run(log)
    assert record.database_growth == map_.count("certs")
    assert "again, as" not in map_.heard
    map_.run(log, as_of="2020-01-01")
    assert "reading 2 bundles again, as expired rows were left out as of 2027-01-15" in map_.heard


def test_a_run_that_only_copies_says_so(map_, log, tmp_path):
    (store := tmp_path / "store").mkdir()
    record = map_.run(all_logs=True, until="copy", source=str(log.parent), store=store)
    (sentence,) = result_sentences(record)
    assert sentence.startswith(
        f"Copied {size_text(sum(f.stat().st_size for f in log.rglob('*.gz')))}"
    )
    assert not dict(facts(record)).keys() & {"Read", "Map growth"}


def test_a_report_tells_a_live_run_from_a_killed_one(map_):
    (map_.folder / "data").mkdir()
    with map_.running() as run:
        assert status_text(stored(map_)[0]) == "running"
        left_behind = run.record.model_copy(update={"id": "another"})
    save_run(map_.folder / "data" / "runs", left_behind)
    assert sorted(map(status_text, stored(map_))) == ["done", "killed"]


def test_a_retry_is_explained_in_words(map_, log):
    with FaultIn("load", error=lost_connection).armed():
        map_.run(log)
    assert "MySQL error 2013: Lost connection to MySQL server during query. Trying" in map_.heard
