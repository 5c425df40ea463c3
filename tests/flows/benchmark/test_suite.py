import json
import re

import pytest

from common.errors import Refused
from flows.benchmark.plan import Plan
from flows.benchmark.suite import benchmark_ingest, save_benchmark
from report.benchmark import benchmark_tables
from tests.support.accounts import account
from tests.support.logs import Model, tangled_bundles, write_log
from tests.support.maps import CHECKOUT, Threads


@pytest.fixture(autouse=True)
def _threads(monkeypatch):
    monkeypatch.setattr("runtime.workspace.LocalPool", Threads)


@pytest.mark.slow
def test_sweep_gives_one_root_and_leaves_the_users_database_alone(map_, tmp_path):
    bundles, before = tangled_bundles(51, 3), map_.sql("SHOW DATABASES")
    plan = Plan(write_log(tmp_path / "source", *bundles), db_workers=[2], more=[25], verify=True)
    settings = map_.settings(limit_bundles=2, db_workers=2)
    result = benchmark_ingest(settings, map_.heard, plan)
    swept = result.of_case("empty", "filled")
    assert len({(trial.case, trial.engine, trial.on_duplicate) for trial in swept}) == 8
    assert result.noise_seconds
    # A MySQL in a container cannot import, and then the result says so.
    ways = {trial.load for trial in swept}
    assert ways == ({"sql"} if "left out" in str(result.notes) else {"sql", "import"})
    assert result.same_root
    assert swept[0].root.upper() in Model().run(*bundles[:2]).fingerprint()[-1]
    assert result.of_case("more")[0].root.upper() in Model().run(*bundles).fingerprint()[-1]
    assert result.recommended["engine"] == "innodb"
    assert "Our time / the floor" in save_benchmark(settings, result).read_text()
    assert (map_.sql("SHOW DATABASES"), map_.count("certs"), map_.scratch_files()) == (
        before,
        0,
        [],
    )
    swept[-1].root = "00"
    assert "THE ROOTS DIFFER" in benchmark_tables(result)[0].note


def test_reference_workload_is_written_when_no_folder_is_named(map_):
    result = benchmark_ingest(
        map_.settings(), map_.heard, Plan(rows=60, sweep=False, floor=False, more=[7])
    )
    assert [(trial.case, trial.rows) for trial in result.trials] == [("empty", 60), ("more", 7)]


def test_race_is_refused_when_fpki_would_reach_another_server(map_, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setattr("flows.benchmark.fpki.SOCKET", tmp_path / "file")
    with pytest.raises(Refused, match="Make that a link to"):
        benchmark_ingest(
            map_.settings(), map_.heard, Plan(fpki=tmp_path / "file", fpki_schema=tmp_path / "file")
        )


def test_one_grant_is_enough_and_a_stop_keeps_the_finished_trials(map_, tmp_path):
    def stop(result):
        with pytest.raises(Refused, match="Another benchmark"):
            benchmark_ingest(settings, map_.heard, plan)
        raise KeyboardInterrupt

    plan, before = Plan(write_log(tmp_path, *tangled_bundles(5, 1))), map_.sql("SHOW DATABASES")
    with account(map_, f"ALL ON {map_.target.database}.*") as (as_admin, url):
        settings = map_.settings(db=url, load="sql")
        with pytest.raises(Refused) as refusal:
            benchmark_ingest(settings, map_.heard, plan)
        for statement in re.findall("GRANT .*?;", str(refusal.value)):
            as_admin(statement)
        as_admin("SET GLOBAL local_infile = OFF")
        try:
            with pytest.raises(KeyboardInterrupt):
                benchmark_ingest(settings, map_.heard, plan, stop)
        finally:
            as_admin("SET GLOBAL local_infile = ON")
    [file] = (map_.folder / "data" / "benchmarks").glob("*.json")
    saved = json.loads(file.read_text())
    assert (saved["finished"], saved["trials"][0]["rows"]) == (False, 25)
    assert "The floor is left out" in saved["notes"][0]
    assert map_.sql("SHOW DATABASES") == before


@pytest.mark.slow
def test_the_whole_command_is_timed_beside_its_stages(map_, tmp_path, prefect_api, monkeypatch):
    monkeypatch.setenv("PREFECT_API_URL", prefect_api)
    monkeypatch.setenv("PYTHONPATH", str(CHECKOUT))
    monkeypatch.setenv("INGEST_MAP_SERVER_UNIT", "--none")
    plan = Plan(write_log(tmp_path, *tangled_bundles(5, 1)), sweep=False, floor=False, command=True)
    found = benchmark_ingest(map_.settings(), map_.heard, plan).model_dump()
    assert found["command_root"] == found["trials"][0]["root"]
    assert min(found["stages_seconds"], found["command_seconds"]) > 0
