"""`ingest fetch`, its deployment, and the pick-up that begins with it."""

import json
import os
import signal
import subprocess
import threading
from functools import partial

import psutil
import pytest
from prefect.settings import PREFECT_API_URL, temporary_settings
from typer.testing import CliRunner

from cli.main import app
from common.errors import Refused
from tests.support import log_server as faults
from tests.support.maps import PROGRAM, Threads
from tests.support.prefect import Api


@pytest.fixture
def command(lab, tmp_path):
    def run(*arguments, source=lab.source):
        places = ["--source", source, "--log-list", lab.list, "--data-dir", tmp_path / "data"]
        words = [*map(str, ["fetch", *places, *arguments])]
        environment = {"INGEST_KEEP_FREE": "0"}
        return CliRunner().invoke(app, words, env=environment, catch_exceptions=False)

    return run


def test_json_and_exit_status(lab, command):
    good, bad = lab.log("static", 20, name="good"), lab.log("rfc6962", 20, name="bad")
    bad.fail("get-entries", faults.flip_json("entries", 0, "leaf_input", at=5), times=None)
    done = command("good", "bad", "--first", 5, "--last", 9, "--json")
    told = json.loads(done.stdout)
    assert (done.exit_code, told["status"], told["entries"]) == (1, "failed", 5)
    assert told["logs"][0]["bundles"] == ["bundled/5-9.gz"]
    assert told["logs"][0]["head"]["root"] == good.tree.root(0, 20).hex()
    assert "signed root" in told["logs"][1]["error"]
    bad.heal()
    done = command("--all", "--gaps", "--as-of", "2027-01-01")
    assert done.exit_code == 0
    assert "Fetched and proved 35 entries of 2 logs" in done.stdout
    assert "Nothing new." in command("good").stdout


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "Name a log"),
        (["test2036", "--all"], "not both"),
        (["test2036", "--first", 2, "--last", 1], "after --last"),
        (["--all", "--key", "list.json"], "one log's key"),
        (["test2036", "--key", "list.json"], "holds no ECDSA or RSA public key"),
        (["one", "other"], "(?s)no log named one.*no log named other"),
        (["/no/archive"], "no archive: No such file"),
        (["."], "neither a checkpoint nor"),
        (["test2036", "--source", "host:path"], "on this machine"),
    ],
)
def test_wrong_usage_is_refused_before_a_log_is_asked(lab, command, arguments, words):
    log = lab.log("static", 1)
    with pytest.raises(Refused, match=words):
        command(*arguments)
    assert not log.requests
    assert not lab.source.exists()


def test_an_unknown_name_does_not_stop_the_other_logs(lab, command):
    log = lab.log("static", 5)
    done = command("gone", "test2036", "--json")
    assert done.exit_code == 1
    assert [each["status"] for each in json.loads(done.stdout)["logs"]] == ["failed", "done"]
    assert lab.holds(log)


def test_a_new_source_goes_on_where_the_map_ends(lab, map_, tmp_path):
    log = lab.log("static", 20)
    lab.fetch(log, db=map_.url)
    map_.run(lab.source / log.folder)
    lab.source = tmp_path / "after a restore"
    log.grow(5)
    assert lab.fetch(log, db=map_.url).ranges == [(20, 24)]
    assert lab.fetch(log, db=map_.url, gaps=True).ranges == [(0, 19)]
    lab.source = tmp_path / "while MySQL is away"
    assert lab.fetch(log, db=f"mysql://user@/map?unix_socket={tmp_path}/none").entries == 25
    assert "The map cannot say" in lab.heard


@pytest.mark.slow
def test_a_pick_up_fetches_and_ingests_also_if_a_log_fails(lab, map_, prefect_api, monkeypatch):
    from flows.deployments import fetch, pick_up

    log = lab.log("static", 20)
    lab.source.mkdir()
    settings = map_.defaults | {"source": lab.source, "log_list": lab.list, "fetch": "test2036"}
    for name, value in settings.items():
        monkeypatch.setenv(f"INGEST_{name.upper()}", str(value))
    monkeypatch.setattr("runtime.workspace.LocalPool", Threads)
    with temporary_settings({PREFECT_API_URL: prefect_api}):
        assert "proved 10 entries" in fetch(last=9, return_state=True).message
        monkeypatch.setenv("INGEST_FETCH", "gone, test2036")
        state = pick_up(return_state=True)
    assert state.is_failed()
    assert "The fetch failed. gone: The log list has no log named gone." in state.message
    assert lab.holds(log)
    assert map_.count("domains") == 20


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_the_program_is_stopped_and_goes_on_as_a_flow_run(lab, map_, prefect_api, stop):
    log, reached = lab.log("static", 21_000), threading.Event()
    log.fail("data/070", lambda reply: (reached.set(), faults.ending("silent")(reply))[1])
    arguments = ["fetch", "test2036", "--source", lab.source, "--log-list", lab.list, "--json"]
    start = partial(subprocess.Popen, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    with start([*PROGRAM, *map(str, arguments)], env=map_.environment()) as program:
        assert reached.wait(120)
        # The kernel may give a signal to any thread. With its id, it prefers that one.
        os.kill(psutil.Process(program.pid).threads()[1].id, stop)
        told, errors = program.communicate(timeout=120)
    if stop == signal.SIGTERM:
        assert (program.returncode, json.loads(told)["status"]) == (130, "interrupted")
        assert "Traceback" not in errors
    assert lab.has_no_wrong_row(log)
    watched = {"PREFECT_API_URL": prefect_api} if stop == signal.SIGTERM else {}
    assert map_.cli(*arguments, **watched).json["status"] == "done"
    assert lab.holds(log)
    if watched:
        assert "Fetched and proved" in Api(prefect_api).runs()[0]["state"]["message"]
