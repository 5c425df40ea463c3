"""Commands from the command line, as flow runs on a real Prefect server."""

import signal
import socket
import sqlite3
from base64 import b64decode
from contextlib import closing

import pytest

from ctmap.workload import write_bundle
from db.lock import take_lock
from tests.flows.running import Command, Relay, are_gone, load_held_up
from tests.support.prefect import Api, eventually

slow = pytest.mark.slow


@pytest.fixture
def log(tmp_path):
    write_bundle(tmp_path / "source", 0, 100)
    return write_bundle(tmp_path / "source", 100, 100)


def test_a_run_shows_its_stages_messages_and_artifacts(map_, log, prefect_api):
    done = map_.cli("run", log, "--wave-bundles", 1, "--json", PREFECT_API_URL=prefect_api)
    api = Api(prefect_api)
    run = api.runs()[0]
    assert (run["name"], run["state_type"], run["parameters"]) == (
        "run xenon2025h1",
        "COMPLETED",
        {},
    )
    assert done.json["root"] in run["state"]["message"]
    stages = {f"{each['name']} xenon2025h1 wave {each['wave']}" for each in done.json["stages"]}
    assert "load xenon2025h1 wave 2" in stages
    eventually(lambda: api.tasks(run) == dict.fromkeys(stages, "COMPLETED"))
    assert "a running map server needs a restart" in api.log(run)
    artifacts = api.artifacts(run)
    assert artifacts["progress"]["data"] == 100
    assert done.json["root"] in artifacts["timing"]["data"]
    assert b"coalesce" in b64decode(artifacts["timeline"]["data"].partition(",")[2])


@pytest.mark.parametrize(
    "how", ["cancel", *(pytest.param(name, marks=slow) for name in ("SIGTERM", "SIGINT"))]
)
def test_a_stopped_run_ends_its_workers_and_shows_as_cancelled(map_, log, prefect_api, how):
    api = Api(prefect_api)
    with (
        load_held_up(map_) as reached,
        Command(map_, "run", log, PREFECT_API_URL=prefect_api) as command,
    ):
        reached()
        run, workers = api.runs()[0], command.descendants()
        eventually(lambda: "load" in api.artifacts(run).get("progress", {}).get("description", ""))
        if how == "cancel":
            api.cancel(run)
        else:
            command.process.send_signal(getattr(signal, how))
        assert command.status() == 130
    assert workers
    eventually(lambda: are_gone(workers))
    assert api.state(run)["type"] == "CANCELLED"
    assert map_.run(log).status == "done"
    assert not map_.problems()


@slow
@pytest.mark.parametrize("failure", [Relay.cut, Relay.fall_silent])
def test_losing_the_server_does_not_change_the_result(new_map, log, prefect_api, failure):
    map_, undisturbed = new_map(), new_map()
    with (
        Relay(prefect_api) as relay,
        Command(map_, "run", log, PREFECT_API_URL=relay.url) as command,
    ):
        with load_held_up(map_) as reached:
            reached()
            failure(relay)
        assert command.status() == 0
    assert "The Prefect server stopped answering" in command.output
    undisturbed.run(log)
    assert map_.fingerprint() == undisturbed.fingerprint()


@slow
def test_a_silent_server_does_not_keep_an_interrupted_run_alive(map_, log, prefect_api):
    never = {"PREFECT_API_REQUEST_TIMEOUT": "3600"}
    with (
        Relay(prefect_api) as relay,
        load_held_up(map_) as reached,
        Command(map_, "run", log, PREFECT_API_URL=relay.url, **never) as command,
    ):
        reached()
        relay.fall_silent()
        command.process.send_signal(signal.SIGINT)
        assert command.status() == 130


def test_an_unreachable_server_is_refused_before_any_change(new_map, log):
    map_ = new_map(None)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}/api"
        done = map_.cli("run", log, status=2, PREFECT_API_URL=f"http://me:s3cret@{address}")
    assert f"No Prefect server answers at http://{address}" in done.stderr
    assert "PREFECT_API_URL" in done.stderr
    assert "s3cret" not in done.stderr
    assert not (map_.folder / "data").exists()


def test_a_refusal_does_not_import_prefect(map_, log):
    with map_.connect() as db:
        take_lock(db)
        done = map_.cli("run", log, status=2, PYTHONPROFILEIMPORTTIME="1")
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "is in use" in done.stderr
    assert "runtime.launch" in imported
    assert "prefect" not in imported


@slow
def test_damage_fails_the_flow_run(map_, log, prefect_api):
    map_.run(log)
    map_.sql("DELETE FROM domain_certs LIMIT 1")
    map_.cli("verify", status=1, PREFECT_API_URL=prefect_api)
    api = Api(prefect_api)
    run = api.runs()[0]
    assert (run["name"], run["state_type"]) == ("verify", "FAILED")
    assert "Found " in api.log(run)


@slow
def test_a_temporary_server_keeps_the_run_and_leaves_no_process(map_, log):
    with Command(map_, "run", log) as command:
        with load_held_up(map_) as reached:
            reached()
            processes = command.descendants()
            assert any("runtime.prefect_app" in each.cmdline() for each in processes)
        assert command.status() == 0
    eventually(lambda: are_gone(processes))
    with closing(sqlite3.connect(map_.folder / "data" / "prefect" / "prefect.db")) as history:
        runs = history.execute("SELECT name, state_type FROM flow_run").fetchall()
        tasks = history.execute("SELECT name, state_type FROM task_run").fetchall()
    assert runs == [("run xenon2025h1", "COMPLETED")]
    assert ("commit xenon2025h1 wave 1", "COMPLETED") in tasks
