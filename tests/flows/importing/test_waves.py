"""An imported wave gives the map that SQL gives."""

import os
from concurrent.futures import wait
from pathlib import Path

import pytest
from pymysql import MySQLError

from common.errors import Refused
from db import importing
from db.connection import Database
from tests.flows.importing.small import NAMES, belongings, census_is_true, tangled
from tests.support.fingerprint import expected_by_default
from tests.support.logs import Model, ca, cert, sha, write_log
from tests.support.maps import Threads

BUNDLES = tangled(1)


@pytest.fixture
def log(tmp_path):
    return write_log(tmp_path / "source", *BUNDLES)


@pytest.fixture
def import_is_free(monkeypatch):
    monkeypatch.setattr("planning.wave_cost._WORK_PER_WAVE", 0)
    monkeypatch.setattr("planning.wave_cost._WORK_PER_STORED_BYTE", 0)


@pytest.mark.slow
def test_imports_and_sql_take_turns(map_, log, monkeypatch):
    monkeypatch.setattr(Database, "loads_files", False)
    before = belongings(map_)
    for count, way in enumerate(("import", "sql", "import"), 1):
        assert map_.run(log, limit_bundles=count, load=way).load == way
        assert map_.fingerprint() == Model().run(*BUNDLES[:count]).fingerprint()
        assert census_is_true(map_)
    assert (belongings(map_), map_.scratch_files()) == (before, [])
    rows = dict(map_.sql("SELECT table_name, table_rows FROM information_schema.tables "
                         "WHERE table_schema = DATABASE()"))  # fmt: skip
    for table in ("certs", "domains", "domain_certs", "domain_payloads", "tree"):
        assert rows[table] == map_.count(table)


def test_overwriting_waves_change_the_domains_below_a_parent(map_, log):
    map_.run(log, limit_bundles=1)
    map_.run(log, on_duplicate="overwrite", wave_bundles=1, load="import")
    right = Model().run(BUNDLES[0]).run(*BUNDLES[1:], overwrite=True)
    assert map_.fingerprint() == right.fingerprint() != Model().run(*BUNDLES).fingerprint()
    assert census_is_true(map_)


def test_domains_that_an_import_left_dirty_go_in_with_the_next(map_, log):
    map_.run(log, limit_bundles=2, until="load", load="import")
    assert (map_.count("dirty"), map_.count("tree")) == (map_.count("domains"), 0)
    map_.run(log, load="import")
    assert map_.fingerprint() == Model().run(*BUNDLES).fingerprint()


@pytest.mark.slow
def test_policies_and_another_writers_rows_stay(new_map, log):
    maps = {"sql": new_map(), "import": new_map()}
    for way, map_ in maps.items():
        map_.run(log, limit_bundles=1)
        map_.sql("UPDATE certs SET parent_id = '' WHERE parent_id IS NULL")
        map_.sql("INSERT INTO policies (policy_id, expiration) VALUES (%s, NOW())", sha(b"p"))
        for name in (*NAMES[:9], b"only.policies.example"):
            link = "INSERT INTO domain_policies (domain_id, policy_id) VALUES (%s, %s)"
            map_.sql(link, sha(name), sha(b"p"))
            map_.sql("INSERT INTO dirty (domain_id) VALUES (%s)", sha(name))
        map_.smt()
        map_.run(log, load=way)
        assert len(map_.sql("SELECT 1 FROM domain_payloads WHERE policy_ids IS NOT NULL")) == 10
    assert maps["import"].fingerprint() == maps["sql"].fingerprint()


def test_no_row_can_arrive_between_the_reading_and_the_exchange(map_, log, monkeypatch):
    map_.run(log, limit_bundles=1)
    exchange, refused = importing.exchange, set()
    writes = {
        "certs": "INSERT INTO certs (cert_id, expiration) VALUES (X'0001', NOW())",
        "domains": "UPDATE domains SET domain_name = 'other'",
        "domain_certs": "DELETE FROM domain_certs",
    }

    def write_first(db, staged, **options):
        if staged.table in writes:
            with pytest.raises(MySQLError, match="ct-ingest is importing"):
                map_.sql(writes[staged.table])
            refused.add(staged.table)
        exchange(db, staged, **options)

    monkeypatch.setattr(importing, "exchange", write_first)
    map_.run(log, load="import", db_workers=1)
    assert refused == writes.keys()
    assert map_.fingerprint() == Model().run(*BUNDLES).fingerprint()


def test_twin_jobs_give_the_same_map(map_, log, monkeypatch):
    map_.run(log, limit_bundles=1)
    before, twins = belongings(map_), []

    class Doubling(Threads):
        def submit(self, *call):
            twins.append(super().submit(*call))
            return super().submit(*call)

    monkeypatch.setattr("tests.support.maps.Threads", Doubling)
    monkeypatch.setattr("stages.importing.tree.SMALLEST_SECTION", 100)
    map_.run(log, on_duplicate="overwrite", load="import", workers=4, db_workers=2)
    assert not wait(twins, 60).not_done
    right = Model().run(BUNDLES[0]).run(*BUNDLES[1:], overwrite=True)
    assert map_.fingerprint() == right.fingerprint()
    assert (belongings(map_), census_is_true(map_)) == (before, True)


def test_wave_without_a_live_row_leaves_the_map_as_it_is(map_, tmp_path):
    log = write_log(tmp_path / "source", [(cert("old.example", expiry=0), ca("CA"))])
    assert map_.run(log, load="import").root is None
    assert map_.fingerprint() == Model().fingerprint()


def test_auto_takes_the_cheaper_way_and_says_why(map_, log, request):
    assert map_.run(log, limit_bundles=1).load == "sql"
    assert "quicker for a wave of this size" in map_.heard
    request.getfixturevalue("import_is_free")
    assert map_.run(log).load == "import"


@pytest.mark.usefixtures("import_is_free")
def test_where_importing_is_unsafe_import_refuses_and_auto_takes_sql(map_, log, tmp_path):
    with pytest.raises(Refused, match="--load import is not possible"):
        map_.run(log, load="import", mysql_folder=tmp_path)
    assert map_.count("certs") == 0
    record = map_.run(log, mysql_folder=tmp_path)
    assert record.load == "sql"
    assert ["an import would be quicker" in note for note in record.notes] == [True]
    assert map_.fingerprint() == Model().run(*BUNDLES).fingerprint()


@pytest.mark.slow
def test_workers_in_other_processes_import_if_they_reach_the_folder(map_, log, tmp_path):
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 2}
    with (
        LocalCluster(n_workers=1, local_directory=tmp_path, **options) as cluster,
        Client(cluster) as client,
        map_.connect() as db,
    ):
        # This folder leads to MySQL's only for a process that works in `tmp_path`.
        Path("seen").symlink_to(db.variable("datadir"))
        settings = {"dask": cluster.scheduler_address, "mysql_folder": "/proc/self/cwd/seen"}
        client.run(os.chdir, "/")
        with pytest.raises(Refused, match="On the Dask worker"):
            map_.run(log, load="import", **settings)
        client.run(os.chdir, tmp_path)
        assert map_.run(log, load="import", **settings).load == "import"
    assert map_.fingerprint() == Model().run(*BUNDLES).fingerprint()


@pytest.mark.slow
def test_hostile_names_in_all_shards(map_):
    case = Path(__file__).parents[2] / "cases" / "names"
    map_.run(case, load="import")
    assert map_.fingerprint() == expected_by_default(case)
    assert map_.problems() == {}
