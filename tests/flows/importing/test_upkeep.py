"""A prune or a repair by import gives the map that SQL gives, also after a kill."""

from contextlib import closing
from unittest import mock

import pytest

from db.keys import key_ranges
from stages.importing import upkeep
from tests.flows.importing.small import NAMES, belongings, census_is_true, tangled
from tests.flows.test_recovery import CUT
from tests.support.clients import Clients
from tests.support.faults import FaultIn, killed
from tests.support.logs import Model, sha, write_log
from tests.support.systemctl import Unit

pytestmark = pytest.mark.slow

BUNDLES = tangled(3)
WHOLE, PRUNED = Model().run(*BUNDLES).fingerprint(), Model().run(*BUNDLES).prune(CUT).fingerprint()


@pytest.fixture(autouse=True)
def _filled(map_, tmp_path):
    map_.defaults["db_workers"] = 1
    map_.run(write_log(tmp_path / "source", *BUNDLES))


def test_prune_is_imported_while_clients_ask(map_, tmp_path, monkeypatch):
    before, unit = belongings(map_), Unit(tmp_path / "bin", monkeypatch)
    with closing(Clients(map_, unit, NAMES[:4])) as clients, clients.asking():
        record = map_.prune(as_of=CUT, load="import", map_server_unit=unit.name)
    assert (record.load, map_.fingerprint(), belongings(map_)) == ("import", PRUNED, before)
    assert census_is_true(map_)
    assert "RENAME TABLE domain_payloads" in clients.writes_while_down


@pytest.mark.parametrize(
    ("table", "way"),
    [
        ("domain_certs", "sql"),
        ("ingest_next_payloads", "sql"),
        ("certs", "sql"),
        ("ingest_next_payloads", "import"),
        ("certs", "import"),
    ],
)
def test_killed_prune_is_finished_either_way(map_, table, way):
    before = belongings(map_)
    killed(
        FaultIn(f"ALTER TABLE {table} EXCHANGE", after=True),
        lambda: map_.prune(as_of=CUT, load="import"),
    )
    map_.prune(as_of=CUT, load=way)
    assert (map_.fingerprint(), belongings(map_)) == (PRUNED, before)
    assert census_is_true(map_)


def test_job_that_its_twin_overtakes_brings_no_link_back(map_, monkeypatch):
    unlink, overtaken = upkeep._unlink, []

    def overtaken_after_its_first_links(db, *job):
        def between_ranges(_):
            if job not in overtaken and map_.sql("SELECT 1 FROM dirty WHERE shard = %s", job[0]):
                overtaken.append(job)
                with map_.connect() as twin:
                    unlink(twin, *job)

        with mock.patch.object(upkeep, "advance", between_ranges):
            unlink(db, *job)

    monkeypatch.setattr(upkeep, "key_ranges", lambda shard, _: key_ranges(shard, 8 * 32, 1))
    monkeypatch.setattr(upkeep, "_unlink", overtaken_after_its_first_links)
    before = belongings(map_)
    map_.prune(as_of=CUT, load="import")
    assert overtaken
    assert (map_.fingerprint(), belongings(map_)) == (PRUNED, before)


def test_exchange_that_never_happened_is_not_counted(map_):
    prune = FaultIn("ALTER TABLE certs")
    killed(prune, lambda: map_.prune(as_of=CUT, load="import"))
    map_.smt()
    assert (map_.fingerprint(), census_is_true(map_)) == (PRUNED, True)


def test_large_repair_is_imported_by_default(map_, monkeypatch):
    monkeypatch.setattr("planning.wave_cost._UPKEEP_BYTES", 0)
    map_.sql("DELETE FROM tree ORDER BY id LIMIT 1")
    map_.sql("DELETE FROM domain_payloads ORDER BY domain_id LIMIT 1")
    map_.sql("UPDATE domain_payloads SET cert_ids = 'torn' ORDER BY domain_id LIMIT 1")
    map_.sql("INSERT INTO domain_payloads (domain_id, cert_ids) VALUES (%s, %s)", *[sha(b"x")] * 2)
    with FaultIn("RENAME TABLE domain_payloads", action=list).armed() as switch:
        assert not map_.verify(repair=True).problems
    assert (switch.fired, map_.fingerprint()) == (True, WHOLE)


def test_prune_without_room_goes_by_sql_and_says_so(map_):
    assert map_.prune(as_of=CUT, load="import", keep_free="1PB").load is None
    assert "an import would be quicker, with" in map_.heard
    assert map_.fingerprint() == PRUNED
