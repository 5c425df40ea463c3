"""What an ordinary machine brings along: proxies, other programs' files, and old histories."""

import os
import socket
from pathlib import Path

import pytest

from common.errors import Refused
from runtime.prefect.client import configured_server
from runtime.prefect.server import OUR_MARK, PrefectServer
from tests.support.commands import ingest
from tests.support.prefect import Api, prepare_history


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch, tmp_path):
    monkeypatch.setenv("PREFECT_PROFILES_PATH", str(tmp_path / "profiles.toml"))
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def closed():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{bound.getsockname()[1]}"


def run_status(map_, status, **environment):
    return map_.cli("smt", status=status, **environment).stderr


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ALL_PROXY", "http_proxy"])
def test_a_proxy_does_not_stand_before_loopback(map_, prefect_api, closed, name):
    proxy = {name: f"http://{closed}", "NO_PROXY": "intranet.example"}
    before = Api(prefect_api).runs()
    run_status(map_, 0, PREFECT_API_URL=prefect_api, **proxy)
    assert Api(prefect_api).runs()[0] not in before


def test_proxy_variables_that_the_client_cannot_use_are_named(monkeypatch, closed):
    monkeypatch.setenv("ALL_PROXY", f"socks://me:s3cret@{closed}")
    monkeypatch.setenv("PREFECT_API_URL", f"http://{closed}/api")
    with pytest.raises(Refused, match=r"Unknown scheme for proxy.*the proxy variables") as refusal:
        configured_server(print)
    assert "s3cret" not in str(refusal.value)


def test_an_address_without_api_is_named(monkeypatch, prefect_api):
    monkeypatch.setenv("PREFECT_API_URL", prefect_api.removesuffix("/api"))
    with pytest.raises(Refused, match="usually ends in /api"):
        configured_server(print)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        (".env", "# Zürich\n".encode("latin-1"), "can't decode byte 0xfc"),
        ("pyproject.toml", b"[project", "Expected ']'"),
        ("prefect.toml", b'[api]\nenable_http2 = "s3cret"', "should be a valid boolean"),
    ],
    ids=["encoding", "syntax", "value"],
)
def test_a_file_that_prefect_cannot_read_is_refused_with_the_cause(map_, name, content, cause):
    Path(name).write_bytes(content)
    said = " ".join(run_status(map_, 2).split())
    assert "Prefect cannot read its settings" in said
    assert cause in said and name in said
    assert "s3cret" not in said


@pytest.mark.slow
def test_a_profile_names_the_server_and_may_name_one_that_is_off(map_, prefect_api, closed):
    profile = 'active = "mine"\n[profiles.mine]\nPREFECT_API_URL = "{}"'
    Path("profiles.toml").write_text(profile.format(f"http://{closed}/api"))
    assert f"http://{closed}/api, where no server answers" in run_status(map_, 0)
    Path("profiles.toml").write_text(profile.format(prefect_api))
    before = Api(prefect_api).runs()
    run_status(map_, 0)
    assert Api(prefect_api).runs()[0] not in before


@pytest.mark.slow
def test_a_database_that_is_not_ours_is_left_alone(tmp_path):
    (home := tmp_path / "prefect").mkdir()
    theirs = [home / "prefect.db", home / "prefect.db.backup"]
    for file in theirs:
        file.write_text("theirs")
    with PrefectServer(tmp_path, None) as server:
        server.wait()
        assert Api(server.url).runs() == []
    assert [file.read_text() for file in theirs] == ["theirs"] * 2
    assert not (home / OUR_MARK).exists()


@pytest.mark.slow
def test_a_damaged_history_is_refused_with_the_way_out(tmp_path):
    (home := tmp_path / "prefect").mkdir()
    (home / OUR_MARK).touch()
    (home / "prefect.db").write_bytes(b"junk" * 1000)
    with PrefectServer(tmp_path, None) as server, pytest.raises(Refused, match=f"delete {home}:"):
        server.wait()
    assert "file is not a database" in (home / "server.log").read_text()


@pytest.mark.slow
def test_serve_names_a_proxy_variable_that_prefect_cannot_use(map_, monkeypatch, closed):
    prepare_history(map_.defaults["data_dir"])
    monkeypatch.setenv("ALL_PROXY", f"socks://{closed}")
    with pytest.raises(Refused, match=r"Unknown scheme for proxy.*the proxy variables"):
        ingest(map_, "serve", "--port", 0)


@pytest.mark.slow
def test_a_user_without_a_home_hears_nothing_of_it(map_):
    assert "Prefect" not in run_status(map_, 0, PREFECT_HOME="/proc/absent/home")
