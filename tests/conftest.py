"""A real MySQL for the tests, and ways to run the product against it."""

import gc
import os
import tempfile
from pathlib import Path

import pytest

from runtime.prefect.client import prefect_settings
from storage.commands import installed
from tests.support.maps import Maps
from tests.support.mysql import running_mysql
from tests.support.prefect import prefect_api  # noqa: F401
from tests.support.reference_data import shared  # noqa: F401

gc.set_threshold(100_000)  # as the command does: each collection walks all of Prefect

# No test may reach the user's own map or Prefect server. Prefect reads its settings only once.
for name in [name for name in os.environ if name.startswith(("INGEST_", "PREFECT_"))]:
    del os.environ[name]
_PREFECT_HOME = tempfile.TemporaryDirectory(prefix="prefect-home-")
os.environ["PREFECT_HOME"] = _PREFECT_HOME.name
prefect_settings()


# The processes take the files in order, and a long one at the end would leave a core idle.
_LONGEST_FIRST = ("sweeps.py", "/released/", "/packaging/", "/flows/", "/runtime/", "")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: [part in item.nodeid for part in _LONGEST_FIRST].index(True))


def pytest_runtest_setup(item):
    needed = [program for mark in item.iter_markers("needs") for program in mark.args]
    if absent := [program for program in needed if not installed(program)]:
        pytest.skip(f"not installed: {', '.join(absent)}")


@pytest.fixture(autouse=True)
def _no_outside_settings(monkeypatch, tmp_path):
    monkeypatch.setenv("PREFECT_PROFILES_PATH", str(tmp_path / "profiles.toml"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def mysql():
    """The server's URL, with {} for a database's name."""
    with tempfile.TemporaryDirectory(prefix="mysql-") as folder, running_mysql(Path(folder)) as url:
        yield url


@pytest.fixture(scope="session")
def maps(mysql):
    return Maps(mysql)


@pytest.fixture
def new_map(maps, tmp_path):
    """Makes empty maps: `new_map()`, `new_map("myisam")`, or `new_map(None)` with no schema."""
    yield lambda engine="innodb": maps.lend(engine, tmp_path)
    maps.take_back()


@pytest.fixture
def map_(new_map):
    return new_map()
