import os
import secrets
import shutil
from dataclasses import replace

import pytest

from db.connection import Database
from db.importing import ImportFailed, Staging, canary, eligibility, why_not
from db.importing.layouts import LAYOUTS
from db.importing.staging_tables import database_folder, folder_as_seen
from tests.support.importing import Server, database_on


@pytest.fixture
def empty(server):
    with database_on(server, partitions=0) as db:
        yield db


def test_a_new_maps_tables_are_eligible(map_):
    with map_.connect() as db:
        assert not list(eligibility._tables(db, None))


def test_the_private_server_is_eligible_and_the_canary_flies_once(empty, monkeypatch):
    with Database(empty.target.named("absent"), select=False) as db:
        assert why_not(db, canary=False) is None
    assert why_not(empty) is None
    monkeypatch.setattr(canary, "_fly", None)
    assert why_not(empty) is None
    assert not list(database_folder(empty, None).glob("ingest_import*"))


def test_a_canary_that_reads_back_wrong_is_an_obstacle_each_time(empty, monkeypatch):
    add = Staging.add

    def add_all_but_one(self, rows, **options):
        return add(self, {name: values[1:] for name, values in rows.items()}, **options)

    monkeypatch.setattr(Staging, "add", add_all_but_one)
    for _ in range(2):
        assert "read other rows" in why_not(empty).reason
    assert not empty.rows("SHOW TABLES")


def test_the_folder_must_be_the_servers_under_any_path(empty, tmp_path):
    data, copy = folder_as_seen(empty, None), tmp_path / "copy"
    (tmp_path / "volume").symlink_to(data)
    assert why_not(empty, tmp_path / "volume") is None
    assert "mysql_folder" in why_not(empty, tmp_path).remedy
    database_folder(empty, copy).mkdir(parents=True)
    shutil.copy(data / "auto.cnf", copy)
    assert "not to be seen" in why_not(empty, copy).reason
    with (
        pytest.raises(ImportFailed, match="mysql_folder"),
        Staging(empty, "tree", None, tmp_path, copy),
    ):
        pass
    assert not empty.rows("SHOW TABLES")
    assert not list(database_folder(empty, copy).iterdir())


def test_another_user_and_another_version(empty, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 54_321)
    assert "belong to another user" in why_not(empty).reason
    monkeypatch.setattr(eligibility, "is_known_version", lambda *_: False)
    assert "not tested" in why_not(empty).reason


def test_the_canary_decides_for_every_release_of_mysql_9():
    for version in ("8.0.33", "8.0.40-0ubuntu0", "8.4.2", "9.0.1", "9.4.0", "9.7.0"):
        assert eligibility.is_known_version(version, "MySQL Community Server - GPL")
    for version in ("5.7.44", "8.0.32", "8.3.0", "10.0.0", "9.9.9-MariaDB"):
        assert not eligibility.is_known_version(version, "")
    assert not eligibility.is_known_version("8.4.2-2", "Percona Server (GPL)")


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        (["ALTER TABLE tree ENGINE = MyISAM"], "uses MyISAM"),
        (["ALTER TABLE tree ROW_FORMAT = COMPACT"], "other columns, indexes or options"),
        (["ALTER TABLE tree ADD KEY (value(4))"], "other columns, indexes or options"),
        (["ALTER TABLE tree ADD extra INT", "ALTER TABLE tree DROP extra"], "changed instantly"),
        (["CREATE TRIGGER theirs AFTER INSERT ON tree FOR EACH ROW SET @a = 1"], "A trigger"),
        (["CREATE TABLE theirs (id BIGINT, FOREIGN KEY (id) REFERENCES tree (id))"], "foreign key"),
    ],
)
def test_an_altered_table(empty, changes, reason):
    empty.write(f"CREATE TABLE tree {LAYOUTS['tree'].live_definition}")
    for change in changes:
        empty.write(change)
    obstacle = why_not(empty)
    assert reason in obstacle.reason
    if obstacle.remedy.startswith("Run "):
        empty.write(obstacle.remedy.removeprefix("Run "))
        assert why_not(empty, canary=False) is None


def test_the_privileges_that_it_asks_for_are_enough(empty):
    user = f"u{secrets.token_hex(4)}"
    empty.write(f"CREATE USER {user}")
    empty.write(f"GRANT SELECT ON `Import-%`.* TO {user}")
    target = replace(empty.target, arguments=empty.target.arguments | {"user": user})
    with Database(target) as db:
        assert "lacks privileges: RELOAD, PROCESS" in why_not(db).reason
    empty.write(f"GRANT {', '.join(eligibility.SERVER_PRIVILEGES)} ON *.* TO {user}")
    empty.write(f"GRANT {', '.join(eligibility.DATABASE_PRIVILEGES)} ON `Import-%`.* TO {user}")
    with Database(target) as db:
        assert why_not(db) is None
    empty.write(f"DROP USER {user}")


@pytest.mark.slow
def test_the_servers_settings(tmp_path):
    class Logging(Server):
        def _options(self):
            return [option for option in super()._options() if option != "--skip-log-bin"]

    with Logging(tmp_path / "mysql") as server, database_on(server.target, 0) as db:
        assert "binary log" in why_not(db).reason
    with Server(tmp_path / "mysql") as server, database_on(server.target, 0) as db:
        for name, value in ("innodb_file_per_table", 0), ("innodb_default_row_format", "compact"):
            db.write(f"SET GLOBAL {name} = {value}")
            assert f"{name} is {value}" in why_not(db).reason
            db.write(f"SET GLOBAL {name} = DEFAULT")
        db.write("ALTER DATABASE DEFAULT ENCRYPTION 'Y'")
        assert "encrypted" in why_not(db).reason
        db.write("CHANGE REPLICATION SOURCE TO SOURCE_HOST = 'localhost'")  # it is never started
        assert "a replica" in why_not(db).reason
    shutil.rmtree(tmp_path / "mysql")
