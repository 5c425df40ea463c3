"""A MySQL of the test's own, since these tests kill it."""

import tempfile
from pathlib import Path

import psutil
import pytest

from db.myisam import myisam_tables, repair_table
from tests.support.faults import FaultIn, lost_connection
from tests.support.logs import Model, tangled_bundles, write_log
from tests.support.maps import Map
from tests.support.mysql import private_mysql, url_of
from tests.support.programs import all_end, started

pytestmark = pytest.mark.slow
BUNDLES = tangled_bundles(71, 3)
RIGHT = Model().run(*BUNDLES).fingerprint()


@pytest.fixture(scope="module")
def server():
    with (
        tempfile.TemporaryDirectory() as folder,
        private_mysql(Path(folder, "x" * 110, "mysql")) as own,
    ):
        yield own


def crash(server):
    server.process.kill()
    server.process.wait()
    server.start()
    return lost_connection()


@pytest.mark.parametrize("engine", ["innodb", "myisam"])
def test_run_outlasts_crashes_of_mysql(server, tmp_path, engine):
    map_, log = (
        Map(url_of(server).format(engine), tmp_path),
        write_log(tmp_path / "source", *BUNDLES),
    )
    for limit, place in enumerate(("load: LOAD DATA", "tree: LOAD DATA", "DELETE tree"), 1):
        fault = FaultIn(place, 1 if limit == 3 else 10, after=True, error=lambda: crash(server))
        with fault.armed():
            map_.run(log, engine=engine, limit_bundles=limit, db_workers=1)
        assert fault.fired
        assert map_.fingerprint() == Model().run(*BUNDLES[:limit]).fingerprint()
    assert ("repaired and verified" in map_.heard) == (engine == "myisam")


@pytest.mark.parametrize("name", ["lossy", "self_repaired"])
def test_myisam_that_lost_certificates_has_its_bundles_read_again(server, tmp_path, name):
    map_, log = (
        Map(url_of(server).format(name), tmp_path),
        write_log(tmp_path / "source", *BUNDLES),
    )
    map_.run(log, engine="myisam", limit_bundles=2)

    def crash_and_lose():
        server.process.kill()
        server.process.wait()
        data = server.folder / "data" / name / "certs.MYD"
        data.write_bytes(data.read_bytes()[:10_000])
        server.start()
        if name == "self_repaired":  # as with myisam_recover_options
            with map_.connect() as db:
                for table in myisam_tables(db):
                    repair_table(db, table)
        return lost_connection()

    with FaultIn("coalesce", error=crash_and_lose).armed():
        map_.run(log, db_workers=1)
    assert "must be read again" in map_.heard
    assert map_.problems() == {}
    assert map_.count("domain_certs") == len(Model().run(*BUNDLES).links)


def test_server_listens_on_its_socket_alone(server):
    assert psutil.Process(server.process.pid).net_connections("inet") == []
    assert server.folder.stat().st_mode & 0o077 == 0


def test_killed_run_takes_its_server_along_and_the_next_one_finishes(server, tmp_path):
    log = write_log(tmp_path / "source", *BUNDLES)
    server.stop()
    map_ = Map(url_of(server).format("fpki"), tmp_path)
    map_.defaults |= {"db": "", "data_dir": server.folder.parent, "buffer_pool": "128M"}
    with started(map_, "run", log, "--wave-bundles", 1) as run:
        next(line for line in run.stderr if line.startswith("load tiny wave 2"))
        children = psutil.Process(run.pid).children(recursive=True)
        assert "mysqld" in [child.name() for child in children]
        run.kill()
        all_end(children)
    map_.cli("run", log)
    server.start()
    assert map_.fingerprint() == RIGHT
