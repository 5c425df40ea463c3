"""The real program, with real worker processes and a real Prefect server."""

import json
import os
import signal
from pathlib import Path

import psutil
import pytest

from tests.support.commands import ingest
from tests.support.fingerprint import expected
from tests.support.logs import Model, tangled_bundles, write_log
from tests.support.programs import all_end, blocked, started
from tests.support.systemctl import Unit

CASES = Path(__file__).parents[1] / "cases"
BUNDLES = tangled_bundles(61, 10, 10)


@pytest.mark.slow
def test_miniature_of_the_operators_disk(map_, tmp_path, monkeypatch):
    unit, source, store = Unit(tmp_path / "bin", monkeypatch), tmp_path / "usb", tmp_path / "store"
    logs = {"argon": BUNDLES[6:], "empty1": [], "empty2": [], "nimbus": BUNDLES[1:3]}
    logs |= {"sabre": BUNDLES[3:6], "xenon": BUNDLES[:1]}
    for name, bundles in logs.items():
        write_log(source, *bundles, folder=f"https:__ct.example.org_{name}")
    store.mkdir()
    Path("ingest.toml").write_text(
        f'source = "usb"\nstore = "store"\nmap_server_unit = "{unit.name}"'
    )
    order = ["empty1", "empty2", "xenon", "nimbus", "sabre", "argon"]
    on_disk = {path: path.stat().st_mtime_ns for path in source.rglob("*")}

    plan = map_.cli("run", "--all", "--dry-run", "--json").json
    assert [server["name"] for server in plan["servers"]] == order
    assert (plan["fits"], list(store.iterdir()), unit.calls) == (True, [], [])
    assert not (tmp_path / "data").exists()
    assert "Did you mean xenon?" in map_.cli("run", "--server", "xenom", status=2).stderr

    run = map_.cli("run", "--all", "--json").json
    statuses = ["skipped"] * 2 + ["done"] * 4
    assert [(each["name"], each["status"]) for each in run["servers"]] == list(
        zip(order, statuses, strict=True)
    )
    assert map_.fingerprint() == Model().run(*BUNDLES).fingerprint()
    assert run["root"].upper() in map_.fingerprint()[-1]
    assert (run["rows"], run["rows"]) == (100, run["ingested"] + run["expired"] + run["rejected"])
    stages = [stage["name"] for stage in run["stages"] if stage["wave"]]  # one for all logs
    assert [*sorted(stages[:2]), *stages[2:]] == [
        "copy",
        "parse",
        "load",
        "coalesce",
        "tree",
        "commit",
        "tidy",
    ]
    assert unit.calls == ["stop", "start"]
    assert on_disk == {path: path.stat().st_mtime_ns for path in source.rglob("*")}

    listed = map_.cli("servers", "--json").json["servers"]
    assert [(each["copied"], each["ingested"]) for each in listed] == [
        (n, n) for n in (0, 0, 1, 2, 3, 4)
    ]
    assert run["root"] in map_.cli("status").stdout
    assert "argon" in map_.cli("report").stdout


@pytest.mark.slow
def test_run_with_nothing_new_and_a_prune_say_what_they_did(map_):
    map_.run(CASES / "chains")
    assert "Nothing new." in map_.cli("run", CASES / "chains").stdout
    count, said = map_.count("certs"), map_.cli("prune", "--as-of", "9999-01-01", "--yes").stdout
    assert f"Deleted {count} certificates that had expired before 9999-01-01" in said
    assert "The map is empty." in said


def test_bad_input_and_damage_have_their_exit_statuses(map_):
    done = map_.cli("run", CASES / "bad-bundles", CASES / "bad-rows", status=3)
    assert "7 rejected" in done.stdout
    assert len(ingest(map_, "rejects").stdout.splitlines()) == 10
    map_.sql("DELETE FROM domains LIMIT 1")
    found = map_.cli("verify", "--json", status=1).json
    assert [(each["kind"], each["count"]) for each in found["problems"]] == [("missing_domain", 1)]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.slow
def test_stopped_run_leaves_no_worker_and_is_finished_by_the_next(map_, stop):
    with blocked(map_, "tree") as writer_waits, started(map_, "run", CASES / "chains") as run:
        writer_waits()
        workers = psutil.Process(run.pid).children(recursive=True)
        assert len(workers) > 1
        (os.killpg if stop == signal.SIGINT else os.kill)(run.pid, stop)
        said = run.communicate(timeout=60)[1]
        all_end(workers)
    assert run.returncode == (-stop if stop == signal.SIGKILL else 130)
    assert "Traceback" not in said
    if stop != signal.SIGKILL:
        assert ingest(map_, "report", "--json").json["servers"][0]["status"] == "pending"
    assert ingest(map_, "status", "--json").json["unfinished"] == "wave 1 of chains"
    map_.run(CASES / "chains")
    assert map_.fingerprint() == expected(CASES / "chains" / "expected-linked.tsv")
    assert map_.scratch_files() == []


@pytest.mark.slow
def test_run_refuses_a_second_one_and_outlasts_a_killed_worker(map_):
    arguments = "run", CASES / "chains", "--db-workers", 4, "--json"
    with started(map_, *arguments) as run:
        with blocked(map_, "certs") as writer_waits:
            writer_waits()
            assert f"process {run.pid} " in map_.cli(*arguments, status=2).json["error"]
            children = psutil.Process(run.pid).children()
            worker = next(each for each in children if "spawn_main" in " ".join(each.cmdline()))
            worker.kill()
            all_end([worker])  # with later stages to come, the run cannot miss its death
        printed, said = run.communicate(timeout=120)
    assert "Trying again" in said
    assert (run.returncode, json.loads(printed)["rows"]) == (0, 14)
    assert map_.fingerprint() == expected(CASES / "chains" / "expected-linked.tsv")
