"""An import that is killed, loses MySQL or fills the disk."""

import errno
import shutil
from functools import partial
from unittest import mock

import pytest
from pymysql import OperationalError

from common.errors import IngestError
from db import importing
from db.server.process import server_process
from tests.flows.importing.small import NAMES, belongings, census_is_true, tangled
from tests.support.faults import FaultIn, FaultsInTurn, killed, lost_connection
from tests.support.logs import Model, ca, cert, write_log
from tests.support.maps import Maps
from tests.support.mysql import private_mysql, url_of

pytestmark = pytest.mark.slow

BUNDLES = tangled(2, bundles=2)
RIGHT = Model().run(BUNDLES[0]).run(BUNDLES[1], overwrite=True).fingerprint()


class Wave:
    """An overwriting import into a filled map, which changes some parents."""

    def __init__(self, map_, folder):
        self.map, self.log = map_, write_log(folder / "source", *BUNDLES)
        map_.run(self.log, limit_bundles=1)
        self.belongings = belongings(map_)

    def run(self, **options):
        options = {"on_duplicate": "overwrite", "load": "import", "db_workers": 1} | options
        return self.map.run(self.log, **options)

    def assert_done(self, context=None):
        assert self.map.fingerprint() == RIGHT, context
        assert census_is_true(self.map), context
        assert (belongings(self.map), self.map.scratch_files()) == (self.belongings, []), context


@pytest.fixture
def wave(map_, tmp_path):
    return Wave(map_, tmp_path)


def test_exchange_that_nothing_recorded_is_counted_once_and_keeps_its_changed_parents(wave):
    killed(FaultIn("ALTER TABLE certs EXCHANGE", after=True), wave.run)
    wave.map.sql("UPDATE certs SET expiration = expiration")  # the guard went with the lock
    assert wave.run().load == "import"
    wave.assert_done()


def test_wave_goes_on_by_sql_when_it_cannot_be_imported_any_more(wave):
    killed(FaultIn("tree: FLUSH TABLES"), wave.run)
    assert wave.run(load="sql").load == "sql"
    wave.assert_done()


def test_domains_below_a_changed_parent_are_coalesced_again_if_scratch_is_lost(map_, tmp_path):
    issuer, old, new = (ca(name, shards=2) for name in ("issuer", "old root", "new root"))
    first, second = (
        [(cert(NAMES[0], shards=2), issuer, old)],
        [(cert(NAMES[1], shards=2), issuer, new)],
    )
    log = write_log(tmp_path / "source", first, second)
    map_.run(log, limit_bundles=1)
    options = {"on_duplicate": "overwrite", "load": "import"}
    killed(FaultIn("tree"), lambda: map_.run(log, **options))
    shutil.rmtree(map_.settings().scratch_folder)
    map_.run(log, **options)
    assert map_.fingerprint() == Model().run(first).run(second, overwrite=True).fingerprint()


def test_finished_partitions_are_not_built_again(wave):
    killed(FaultIn("tree"), wave.run)
    with mock.patch.object(importing, "exchange", wraps=importing.exchange) as exchange:
        record = wave.run()
    assert [call.args[1].table for call in exchange.call_args_list] == []
    # Only the domains below a changed parent are coalesced again.
    assert [stage.name for stage in record.work if stage.bytes] == ["parse", "coalesce", "tree"]
    wave.assert_done()


def test_import_whose_bundles_are_gone_is_repaired_from_the_tables(wave, tmp_path):
    killed(
        FaultIn("ALTER TABLE ingest_next_payloads", after=True),
        partial(wave.run, pieces_from="1PB"),
    )
    shutil.move(wave.log, tmp_path / "away")
    wave.map.smt()
    assert (wave.map.problems(), belongings(wave.map)) == ({}, wave.belongings)
    shutil.move(tmp_path / "away", wave.log)
    wave.run(load="sql")
    wave.assert_done()


def failing(step, table, error):
    def fail(db, staged, *more, **options):
        if staged.table == table:
            raise error
        return step(db, staged, *more, **options)

    return fail


def test_full_disk_gets_its_space_back_and_loses_nothing(wave, monkeypatch):
    ours, theirs = OSError(errno.ENOSPC, "No space left"), OperationalError(1114, "Table is full")
    text = "Internal error: Cannot reset LSNs in table `map`.`ingest_import_certs` : I/O error"
    in_import = FaultIn("load: ALTER TABLE * IMPORT", error=lambda: OperationalError(1815, text))
    with in_import.armed(), pytest.raises(IngestError, match="disk of its datadir is full"):
        wave.run()
    for step, table, error in (
        ("exchange", "certs", theirs),
        ("exchange", "domain_certs", ours),
        ("set_aside", "tree", theirs),
    ):
        with monkeypatch.context() as patch, pytest.raises(IngestError, match=r"full|space"):
            patch.setattr(importing, step, failing(getattr(importing, step), table, error))
            wave.run()
        tables, triggers, files = belongings(wave.map)
        assert [name for name in (*tables, *triggers, *files) if "import" in name] == triggers == []
    wave.run()
    wave.assert_done()


def test_run_outlasts_kills_of_mysql(tmp_path_factory, tmp_path):
    with private_mysql(tmp_path_factory.mktemp("mysql")) as server:
        wave = Wave(Maps(url_of(server)).lend("innodb", tmp_path), tmp_path)
        points = [f"load: ALTER TABLE * {verb}" for verb in ("DISCARD", "IMPORT", "EXCHANGE")]
        points.append("RENAME TABLE * TO ingest_next_tree")

        def crash():
            with wave.map.connect() as db:
                process = server_process(db)
            process.kill()
            process.wait()
            server.start()
            return lost_connection()

        with FaultsInTurn(*points, after=True, error=crash).armed() as fault:
            wave.run()
        assert not fault.points
        wave.assert_done()
