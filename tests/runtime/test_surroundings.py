"""What an ordinary machine brings along: proxies, other programs' files, and old histories."""

import os
import socket
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from common.errors import Refused
from runtime.prefect.app import migrate
from runtime.prefect.client import configured_api, pointed_at, unreachable
from runtime.prefect.server import STAMP, PrefectServer
from tests.support.prefect import Api


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch, tmp_path):
    monkeypatch.setenv("PREFECT_PROFILES_PATH", str(tmp_path / "profiles.toml"))
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    yield
    os.environ.pop("PREFECT_API_URL", None)


@pytest.fixture
def closed():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{bound.getsockname()[1]}"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ALL_PROXY", "socks://{}"),
        ("https_proxy", "socks5://{}"),
        ("http_proxy", "http://{}"),
        ("HTTP_PROXY", "127.0.0.1:port"),
        ("no_proxy", "fd00::/8"),
        ("NO_PROXY", "localhost,[::1]"),
    ],
)
@pytest.mark.slow
def test_a_proxy_does_not_stand_before_loopback(
    monkeypatch, tmp_path, prefect_api, closed, name, value
):
    import httpx

    monkeypatch.setenv(name, value.format(closed))
    for url in (prefect_api, prefect_api.replace("127.0.0.1", "localhost")):
        with pointed_at(url, tmp_path):
            assert configured_api() == url
            assert httpx.get(f"{url}/health").json() is True
    assert os.environ[name] == value.format(closed)


def test_a_proxy_that_is_needed_and_unusable_is_named(monkeypatch, tmp_path, closed):
    monkeypatch.setenv("ALL_PROXY", f"socks://me:s3cret@{closed}")
    with (
        pytest.raises(Refused, match="Correct one of ALL_PROXY") as refusal,
        pointed_at("http://127.0.0.2:1/api", tmp_path),
    ):
        pass
    assert "s3cret" not in str(refusal.value)


def test_our_own_servers_fault_is_not_blamed_on_a_variable(tmp_path, closed):
    with pointed_at(f"http://{closed}/api", tmp_path):
        message = str(unreachable("500 Internal Server Error"))
    assert str(tmp_path / "prefect") in message
    assert "PREFECT_API_URL" not in message


@pytest.mark.parametrize("name", [".env", "prefect.toml", "pyproject.toml", "profiles.toml"])
def test_a_file_that_prefect_cannot_read_is_named(name):
    Path(name).write_bytes("# Zürich\n".encode("latin-1"))
    with pytest.raises(Refused, match=f"{name} is not UTF-8.*\nPrefect reads this file"):
        configured_api()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\ufeff[api]", "(?s)prefect.toml is not valid TOML.*NO-BREAK SPACE"),
        ('[api]\nrequest_timeout = "soon"', "request_timeout Input should be a valid number"),
    ],
)
def test_a_fault_in_prefects_settings_is_named(content, message):
    Path("prefect.toml").write_text(content)
    with pytest.raises(Refused, match=message):
        configured_api()


def test_a_profile_names_the_server_and_may_name_one_that_is_off(prefect_api, closed, caplog):
    profile = 'active = "mine"\n[profiles.mine]\nPREFECT_API_URL = "{}"'
    Path("profiles.toml").write_text(profile.format(f"http://{closed}/api"))
    assert configured_api() is None
    assert f"http://{closed}/api, where no server answers" in caplog.text
    Path("profiles.toml").write_text(profile.format(prefect_api))
    assert configured_api() == prefect_api


@pytest.mark.slow
def test_a_database_that_is_not_ours_is_left_alone(tmp_path):
    (home := tmp_path / "prefect").mkdir()
    theirs = [home / "prefect.db", home / "prefect.db.backup"]
    for file in theirs:
        file.write_text("theirs")
    with PrefectServer(tmp_path, temporary=True) as server:
        server.wait()
        assert Api(server.url).runs() == []
    assert [file.read_text() for file in theirs] == ["theirs"] * 2
    assert not (home / STAMP).exists()


@pytest.mark.parametrize("damage", ["header", "pages", "cut", "empty"])
def test_a_damaged_history_is_set_aside(tmp_path, prefect_api, capsys, damage):
    """`prefect_api` has left the template from which a history begins."""
    database, backup = tmp_path / "prefect.db", tmp_path / "prefect.db.backup"
    backup.touch()
    migrate(database)
    whole = database.read_bytes()
    half = len(whole) // 2
    damaged = {
        "header": b"junk" * 4 + whole[16:],
        "pages": whole[:half] + b"\xff" * half,
        "cut": whole[:half],
        "empty": b"",
    }[damage]
    database.write_bytes(damaged)
    migrate(database)
    assert "is damaged, so a new one begins" in capsys.readouterr().out
    assert [file.read_bytes() for file in tmp_path.glob("damaged-*.db")] == [damaged]
    with closing(sqlite3.connect(database)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    assert backup.exists()
