import tempfile
from pathlib import Path

import pytest

from db.connection import Database
from db.importing.staging_tables import folder_as_seen, is_folder_of
from db.target import target_from_url
from tests.support.importing import Server, database_on


@pytest.fixture(autouse=True)
def _own_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def server(mysql):
    """The tests' usual server, unless that keeps its files in a container."""
    target = target_from_url(mysql.format("none"))
    with Database(target, select=False) as db:
        is_near = is_folder_of(db, folder_as_seen(db, None))
    if is_near:
        yield target
        return
    with tempfile.TemporaryDirectory(prefix="mysql-") as folder, Server(Path(folder)) as own:
        yield own.target


@pytest.fixture(scope="module")
def tables(server):
    with database_on(server) as db:
        yield db


@pytest.fixture
def db(tables):
    """A connection to the five tables, which may hold an earlier test's rows."""
    with Database(tables.target) as connection:
        yield connection
