"""`ingest serve` lets in only who can read its login. One server stands for most of the tests."""

import json
import stat
from contextlib import chdir

import httpx
import psutil
import pytest
import yaml
from prefect.settings import PREFECT_SERVER_API_AUTH_STRING, temporary_settings
from websockets.exceptions import WebSocketException
from websockets.sync.client import connect

from common.errors import Refused
from runtime.prefect.client import Api
from runtime.prefect.served import LOGIN_FILE, announced, chosen_server, new_login
from synthetic.workload import write_bundle
from tests.flows.running import Serve, load_held_up
from tests.support.maps import CHECKOUT, Maps
from tests.support.prefect import eventually

slow = pytest.mark.slow


@pytest.fixture(scope="module")
def served(mysql, tmp_path_factory):
    """It runs in a folder with a `flows.py` and a `tasks/` of the user's, which must not load."""
    folder = tmp_path_factory.mktemp("login")
    (folder / "tasks").mkdir()
    for name in ("flows.py", "tasks/__init__.py"):
        (folder / name).write_text("raise SystemExit('The file of the user was imported.')")
    map_ = Maps(mysql).lend("innodb", folder)
    write_bundle(folder / "source", 0, 100)
    arguments = "--source", folder / "source", "--metrics-port", 0
    with chdir(folder):
        serve = Serve(map_, *arguments)
    with serve:
        yield map_, serve


@slow
@pytest.mark.parametrize("login", [None, ("ingest", ""), ("ingest", "wrong")])
def test_a_stranger_can_neither_start_a_run_nor_read_one(served, login):
    _, serve = served
    start = f"/deployments/{serve.deployment('prune')['id']}/create_flow_run"
    with httpx.Client(base_url=serve.api.url, auth=login, trust_env=False) as stranger:
        for path in (start, "/flow_runs/filter", "/logs/filter"):
            assert stranger.post(path, json={}).status_code == 401
        assert stranger.get("/admin/settings").status_code == 401
    assert "prune" not in [run["name"] for run in serve.api.runs()]


@slow
@pytest.mark.parametrize("path", ["events/in", "events/out", "logs/out"])
def test_a_websocket_needs_the_login(served, path):
    _, serve = served
    url = f"{serve.api.url.replace('http', 'ws', 1)}/{path}"

    def answer(token, protocols=("prefect",)):
        with connect(url, subprotocols=protocols, proxy=None) as socket:
            socket.send(json.dumps({"type": "auth", "token": token}))
            return json.loads(socket.recv(60))["type"]

    assert answer(serve.login) == "auth_success"
    for stranger in ([None], ["ingest:wrong"], [None, None]):
        with pytest.raises(WebSocketException):
            answer(*stranger)


@slow
def test_runs_and_commands_log_in_by_themselves_and_show_the_login_nowhere(served, monkeypatch):
    map_, serve = served
    monkeypatch.chdir(map_.folder)
    password = serve.login.partition(":")[2]
    with load_held_up(map_) as reached:
        run = serve.start("all-logs")
        reached()
        processes = [psutil.Process(serve.process.pid), *serve.descendants()]
        assert password not in str([each.cmdline() for each in processes])
    assert serve.api.final_state(run)["message"].startswith("100 rows")
    eventually(lambda: "commit xenon2025h1 wave 1" in serve.api.tasks(run))
    map_.cli("verify", PREFECT_API_URL=serve.api.url.replace("127.0.0.1", "localhost"))
    assert serve.api.runs()[0]["state"]["message"].startswith("The map is sound.")
    map_.cli("smt")
    command = serve.api.runs()[0]
    assert command["name"] == "smt"
    eventually(lambda: "wind up" in serve.api.tasks(command))
    assert serve.api.log_ends_with_the_result(command)

    files = (each for each in map_.folder.rglob("*") if each.is_file())
    assert [each for each in files if password.encode() in each.read_bytes()] == [serve.login_file]
    assert stat.S_IMODE(serve.login_file.stat().st_mode) == 0o600
    assert str(serve.login_file) in serve.output
    for url in (serve.says(r"Metrics are at (\S+)\.")[1], f"{serve.address}/ui-settings"):
        assert password not in httpx.get(url, trust_env=False).raise_for_status().text


@slow
def test_a_command_without_the_login_is_told_so(served, tmp_path, monkeypatch):
    _, serve = served
    (tmp_path / "serve.json").write_bytes(serve.login_file.with_name("serve.json").read_bytes())
    warnings = []
    assert chosen_server(tmp_path, warnings.append) is None
    assert "401 Unauthorized" in warnings[0]
    monkeypatch.setenv("PREFECT_API_URL", serve.api.url)
    with pytest.raises(Refused, match="wants a login"):
        chosen_server(tmp_path / "other", print)


def test_each_start_has_another_login_unless_the_user_gives_one():
    assert new_login() != new_login()
    with temporary_settings({PREFECT_SERVER_API_AUTH_STRING: "me:s3cret"}):
        assert new_login() == "me:s3cret"
    with (
        temporary_settings({PREFECT_SERVER_API_AUTH_STRING: "s3cret"}),
        pytest.raises(Refused, match="USER:PASSWORD"),
    ):
        new_login()


def test_the_login_does_not_go_into_a_file_that_was_there(tmp_path):
    (readable := tmp_path / "readable").touch(0o644)
    (login := tmp_path / LOGIN_FILE).symlink_to(readable)
    with announced(tmp_path, Api("http://127.0.0.1:0/api", tmp_path, "me:s3cret")):
        assert (login.read_text(), readable.read_text()) == ("me:s3cret\n", "")
        assert stat.S_IMODE(login.lstat().st_mode) == 0o600
    assert not login.exists()


def test_compose_requires_a_login():
    services = yaml.safe_load((CHECKOUT / "docker-compose.yml").read_text())["services"]
    server = services["prefect"]["environment"]["PREFECT_SERVER_API_AUTH_STRING"]
    client = services["ingest"]["environment"]["PREFECT_API_AUTH_STRING"]
    assert server.startswith("ingest:${PREFECT_PASSWORD:?")
    assert client == "ingest:${PREFECT_PASSWORD}"
