"""Commands from the command line, as flow runs on a real Prefect server."""

import re
import signal
import socket
import time
from base64 import b64decode
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import pytest

from common.errors import Refused
from synthetic.workload import write_bundle
from tests.flows.running import Command, Relay, are_gone, commit_held_up, load_held_up
from tests.support.commands import ingest
from tests.support.maps import Maps
from tests.support.mysql import private_mysql, url_of
from tests.support.prefect import Api, eventually

slow = pytest.mark.slow


@pytest.fixture
def log(tmp_path):
    write_bundle(tmp_path / "source", 0, 100)
    return write_bundle(tmp_path / "source", 100, 100)


@slow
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
    stages = {
        f"{name} xenon2025h1 wave 2" for name in ("parse", "load", "coalesce", "tree", "commit")
    }
    eventually(
        lambda: set(api.tasks(run).values()) == {"COMPLETED"} and "wind up" in api.tasks(run)
    )
    assert api.tasks(run).keys() >= {"prepare storage", "measure", *stages}
    assert api.log_ends_with_the_result(run)
    assert "load xenon2025h1 wave 2: started" in api.log(run)
    assert "Loading by SQL" in api.log(run)
    artifacts = api.artifacts(run)
    assert artifacts["progress"]["data"] == 100
    assert done.json["root"] in artifacts["timing"]["data"]
    assert b"coalesce" in b64decode(artifacts["timeline"]["data"].partition("base64,")[2])
    for form in ({}, {"terminal": "yes"}):
        with pytest.raises(httpx.HTTPStatusError, match="409"):
            api.post(f"/deployments/{run['deployment_id']}/create_flow_run", parameters=form)

    with map_.watched_by(prefect_api):
        ingest(map_, "run", log)
    idle = api.runs()[0]
    assert idle["state"]["message"].startswith("Nothing new.")
    assert api.artifacts(idle) == {}
    assert ingest(map_, "report", "--json").json["id"] == done.json["id"]


@slow
@pytest.mark.parametrize("how", ["cancel", "SIGTERM", "SIGINT"])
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
            eventually(
                lambda: "load (so far)" in api.artifacts(run).get("timing", {}).get("data", "")
            )
            assert "| xenon2025h1 | running | 2 |" in api.artifacts(run)["timing"]["data"]
            api.cancel(run)
        else:
            command.process.send_signal(getattr(signal, how))
        assert command.status() == 130
    assert workers
    eventually(lambda: are_gone(workers))
    assert api.state(run)["type"] == "CANCELLED"
    eventually(lambda: api.tasks(run).get("load xenon2025h1 wave 1") == "CANCELLED")
    assert api.log_ends_with_the_result(run)
    assert api.artifacts(run)["progress"]["description"].startswith("Stopped at load")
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


def test_a_refusal_is_in_the_list_of_runs(map_, log, tmp_path):
    (map_.folder / "data").mkdir()
    with pytest.raises(Refused):
        ingest(map_, "run", tmp_path / "absent")
    with map_.watched_by("nowhere"), pytest.raises(Refused):
        ingest(map_, "run", log)
    runs = ingest(map_, "report", "--list", "--json").json["runs"]
    assert [run["status"] for run in runs] == ["failed"] * 2
    assert "absent" in runs[0]["error"]
    assert "PREFECT_API_URL" in runs[1]["error"]


@slow
def test_the_page_has_the_runbook_and_a_killed_mysql_is_a_retry(log, prefect_api, tmp_path):
    api = Api(prefect_api)
    (store := tmp_path / "store").mkdir()
    with TemporaryDirectory() as folder, private_mysql(Path(folder)) as server:
        map_ = Maps(url_of(server)).lend("innodb", tmp_path)
        arguments = "run", "--all", "--source", log.parent, "--store", store
        with Command(map_, *arguments, PREFECT_API_URL=prefect_api) as command:
            with load_held_up(map_) as reached:
                reached()
                server.process.kill()
                server.process.wait()
            server.start()
            assert command.status() == 0
        assert not map_.problems()
    run, stages = api.runs()[0], ("copy", "parse", "load", "coalesce", "tree", "commit")
    names = ["prepare storage", "measure", *(f"{name} xenon2025h1 wave 1" for name in stages)]
    eventually(lambda: [api.tasks(run).get(name) for name in names] == ["COMPLETED"] * 8)
    tasks = api.post("/task_runs/filter", flow_runs={"id": {"any_": [run["id"]]}})
    assert [each["name"] for each in tasks if each["run_count"] > 1] == ["load xenon2025h1 wave 1"]
    assert api.log_ends_with_the_result(run)
    assert re.search(r"MySQL error \d+: .*\. Trying again\.|lost its lock", api.log(run))


@slow
def test_damage_fails_the_flow_run(map_, log, prefect_api):
    map_.run(log)
    map_.sql("DELETE FROM domain_certs LIMIT 1")
    map_.cli("verify", log, status=1, PREFECT_API_URL=prefect_api)
    api = Api(prefect_api)
    run = api.runs()[0]
    assert (run["name"], run["state_type"]) == ("verify", "FAILED")
    assert run["parameters"]["folders"] == [str(log)]
    assert "Found " in api.log(run)
    assert api.log_ends_with_the_result(run)


@slow
def test_a_cancel_after_the_commit_changes_nothing(map_, log, prefect_api):
    api = Api(prefect_api)
    with Command(map_, "run", log, PREFECT_API_URL=prefect_api) as command:
        with commit_held_up(map_) as reached:
            reached()
            api.cancel(run := api.runs()[0])
            time.sleep(3)  # the run looks for it each second
        assert command.status() == 0
    assert api.state(run)["type"] == "COMPLETED"


def test_without_a_server_a_run_starts_none_and_asks_none(map_, log, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        address = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        with Command(map_, "run", log, ALL_PROXY=address) as command:
            with load_held_up(map_) as reached:
                reached()
                started = [" ".join(each.cmdline()) for each in command.descendants()]
            assert command.status() == 0
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()
    assert started and all("multiprocessing" in each for each in started)
    assert map_.count("root") == 1
