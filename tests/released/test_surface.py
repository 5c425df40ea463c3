"""Nothing that a release offered goes or changes. Additions are fine."""

import signal
import subprocess
from pathlib import Path

import pytest

from flows.settings import load_settings
from tests.released import LAST_RELEASE, RECORDED, RELEASES, interface, outputs
from tests.support.maps import PROGRAM

SETTINGS = {
    "source": "host:logs",
    "store": "/store",
    "scratch": "/scratch",
    "data_dir": "/data",
    "db": "mysql://user@host/map",
    "as_of": "2025-01-31",
    "workers": 3,
    "db_workers": 5,
    "engine": "myisam",
    "on_duplicate": "overwrite",
    "limit_bundles": 7,
    "wave_bundles": 2,
    "loose": True,
    "strict": True,
    "delete_copies": True,
    "copy_streams": 4,
    "keep_free": "4GiB",
    "map_server_unit": "mapserver.service",
    "dask": "tcp://host:8786",
    "buffer_pool": "4G",
    "unsafe_no_doublewrite": True,
    "mysql_folder": "/mysql",
    "load": "sql",
    "fetch": "xenon2027h1",
    "log_list": "/list.json",
    "contact": "ops@example.org",
    "fetch_connections": 3,
    "notify": "json://host/path",
    "stale_after": "2h",
    "metrics_file": "/ingest.prom",
}


def missing(name, found):
    recorded = (RECORDED / release / name for release in RELEASES)
    return sorted({line for file in recorded for line in file.read_text().splitlines()} - {*found})


def test_commands_flags_settings_and_deployments():
    assert missing("interface.txt", interface.facts()) == []


def test_settings_are_read_from_variables_and_from_the_file(monkeypatch):
    expected = load_settings(SETTINGS).model_dump()
    assert all(expected[name] != load_settings().model_dump()[name] for name in SETTINGS)
    with monkeypatch.context() as patch:
        for name, value in SETTINGS.items():
            patch.setenv(f"INGEST_{name.upper()}", str(value))
        assert load_settings().model_dump() == expected
    text = "".join(f"{name} = {value!r}\n" for name, value in SETTINGS.items())
    Path("ingest.toml").write_text(text.replace("True", "true"))
    assert load_settings().model_dump() == expected
    monkeypatch.setenv("INGEST_CONFIG", str(Path("ingest.toml").rename("other.toml")))
    assert load_settings().model_dump() == expected


@pytest.mark.slow
def test_json_keys_and_exit_statuses(released_map):
    assert missing("outputs.txt", outputs.facts(released_map(f"{LAST_RELEASE}/finished"))) == []


def test_interrupted_command_exits_with_130(released_map):
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    environment = released_map(f"{LAST_RELEASE}/finished").environment()
    with subprocess.Popen([*PROGRAM, "db", "reset"], env=environment, **pipes) as asking:
        while asking.stderr.read(1) not in ("?", ""):
            pass
        asking.send_signal(signal.SIGINT)
        assert asking.wait(60) == 130
