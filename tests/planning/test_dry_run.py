"""The dry run, against real runs and reports."""

from datetime import datetime

import pytest

from flows.dry_run import dry_run
from flows.request import make_request
from planning.sample import sample_of
from planning.waves import Disk
from report.analysis import project
from runtime.scratch import scratch_of_map
from synthetic import workload
from tests.support.commands import ingest
from tests.support.logs import NOW, PAST, cert, tangled_bundles, write_log

GB = 10**9


def plan_of(map_, log, assume_free=None, **options):
    settings = map_.settings(**options)
    return dry_run(make_request(settings, [log]), settings, map_.heard, assume_free)


def need(plan, use):
    return next(each for each in plan["space"] if each["use"] == use)


@pytest.fixture
def log(tmp_path):
    return write_log(tmp_path / "source", *tangled_bundles(1))


def test_the_servers_disk_counts_before_the_database_exists(new_map, log):
    map_ = new_map(None)
    plan = plan_of(map_, log)
    assert plan["fits"] == bool(need(plan, "database")["free_bytes"])  # not so in a container
    assert plan_of(map_, log, keep_free="1PB")["verdict"] == "does not fit"


def test_an_unknown_is_never_fits(map_, log, monkeypatch):
    monkeypatch.setattr("planning.disk_forecast.data_folder", lambda _: None)
    plan = plan_of(map_, log)
    assert (plan["fits"], plan["verdict"]) == (False, "unknown")
    assert "--assume-free" in plan["notes"][-1]
    assert plan_of(map_, log, GB)["fits"]
    for file in (log / "bundled").iterdir():
        file.write_bytes(b"no rows")
    plan = plan_of(map_, log, GB)
    assert plan["verdict"] == "unknown" and "could be sampled" in plan["notes"][-1]


def test_scratch_that_a_run_on_this_map_has_left_counts_as_free(map_, log, monkeypatch):
    monkeypatch.setattr("planning.facts.disk_at", lambda path: Disk(path, 0, 0))
    with map_.connect() as db:
        ours = scratch_of_map(map_.settings(), db)
    for folder in (ours, ours.with_name("ct-ingest-other")):
        folder.mkdir(parents=True)
        (folder / "run").write_bytes(bytes(1000))
    assert need(plan_of(map_, log), "scratch")["free_bytes"] == 1000


def test_files_that_the_run_would_not_read_are_named(map_, log):
    (log / "bundled" / "100-109.zst").touch()
    assert "tiny: bundled/100-109.zst is unreadable" in plan_of(map_, log)["notes"][0]


def test_a_new_private_server_counts(map_, log):
    plan = plan_of(map_, log, 150 * 10**6, db=None)
    assert plan["verdict"] == "does not fit" and need(plan, "database")["bytes"] > 150 * 10**6


@pytest.mark.slow
def test_a_disk_that_does_not_exist_yet(map_, log, tmp_path):
    words = ("run", "--all", "--source", log.parent, "--store", tmp_path / "array", "--dry-run")
    assert "It fits." in ingest(map_, *words, "--assume-free", "8TB", "--strict").stdout
    assert not (tmp_path / "array").exists()
    needed = ingest(map_, *words, "--assume-free", "8TB", "--json").json["space"]
    assert [each["free_bytes"] for each in needed] == [8000 * GB] * 3
    words += ("--assume-free", f"{sum(each['bytes'] for each in needed) - 30_000}B")
    words += ("--wave-bundles", 4)
    plan = ingest(map_, *words, "--json").json
    assert (plan["fits"], plan["verdict"]) == (False, "does not fit")
    assert datetime.fromisoformat(plan["as_of_that_fits"]).timestamp() > NOW
    ingest(map_, *words, "--strict", status=1)
    ingest(map_, *words, "--strict", "--as-of", plan["as_of_that_fits"])


def test_assume_free_is_a_size_and_only_for_a_dry_run(map_, log):
    assert "needs --dry-run" in map_.cli("run", log, "--assume-free", "8TB", status=2).stderr
    assert (
        "is not a size" in map_.cli("run", log, "--dry-run", "--assume-free", "8", status=2).stderr
    )


def test_the_report_forecasts_what_the_next_dry_run_does(map_, log):
    (rest,) = project(map_.run(log, limit_bundles=1))
    (planned,) = plan_of(map_, log)["servers"]
    assert rest.bundles == planned["bundles"] == 3
    assert (rest.database_bytes, rest.seconds) == (planned["database_bytes"], planned["seconds"])
    assert rest.database_bytes > rest.bytes


def test_a_sample_follows_the_log_and_takes_the_files_that_are_there(tmp_path):
    rows = [[(cert("a.example", expiry=PAST if n < 20 else NOW, seed=n),)] for n in range(40)]
    folder = write_log(tmp_path, *rows) / "bundled"
    paths = [folder / f"{n}-{n}.gz" for n in range(40)]
    density_at = sample_of(paths).along_the_log(NOW)
    assert [density_at(index).live_share for index in (0, 17, 22, 39)] == [0, 0, 1, 1]
    for path in paths[1:]:
        path.unlink()
    assert len(sample_of(paths).leaves) == 1


@pytest.mark.slow
@pytest.mark.parametrize("waves", [[20_000], [70_000, 30_000]])
def test_the_space_forecast_holds_within_15_percent(new_map, tmp_path, waves):
    map_, first = new_map(None), 0
    for rows in waves:
        for start in range(first, first + rows, 5000):
            log = workload.write_bundle(tmp_path / "source", start, 5000)
        first += rows
        # The plan is for the size before compacting.
        plan, record = plan_of(map_, log, load="sql"), map_.run(log, load="sql", compact_from="1PB")
        assert need(plan, "database")["bytes"] == pytest.approx(record.database_growth, rel=0.15)
        assert need(plan, "scratch")["bytes"] == pytest.approx(record.scratch_peak, rel=0.15)
