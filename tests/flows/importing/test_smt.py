"""`ingest smt` on a map whose domains wait for the tree, as F-PKI's failed update leaves it."""

import pytest

from db.importing import why_not
from db.served import ServedMap
from tests.flows.importing.small import NAMES, belongings, tangled
from tests.support.faults import FaultIn, killed, steps_of
from tests.support.logs import Model, sha, write_log
from tests.support.sweeps import sweep

pytestmark = pytest.mark.slow

BUNDLES = tangled(4)
WHOLE = Model().run(*BUNDLES).fingerprint()


@pytest.fixture(autouse=True)
def _coalesced(map_, tmp_path):
    map_.defaults["db_workers"] = 1
    log = write_log(tmp_path / "source", *BUNDLES)
    map_.run(log, limit_bundles=1)
    map_.run(log, until="coalesce")


def test_tree_is_imported_without_a_write_to_each_domain(map_, monkeypatch):
    monkeypatch.setattr("planning.wave_cost._UPKEEP_BYTES", 0)
    before = belongings(map_)
    written = " ".join(place for place, _ in steps_of(map_.smt))
    assert (map_.fingerprint(), belongings(map_)) == (WHOLE, before)
    assert "TRUNCATE TABLE dirty" in written and "ingest_next_tree" in written
    assert not any(each in written for each in ("UPDATE dirty", "ingest_next_payloads |"))


@pytest.mark.parametrize("way", ["sql", "import"])
def test_killed_import_of_the_tree_is_finished_either_way(map_, way):
    with map_.connect() as db:
        assert not why_not(db)  # the canary flies now, and not in the sweep
    before = belongings(map_)
    for fault in sweep(map_, lambda: map_.smt(load="import"), every=1 if way == "sql" else 3):
        map_.smt(load=way)
        assert (map_.fingerprint(), belongings(map_)) == (WHOLE, before), fault


def test_lookup_is_answered_while_only_the_tree_waits_for_its_switch(map_):
    killed(FaultIn("RENAME TABLE tree"), lambda: map_.smt(load="import"))
    with map_.connect() as db:
        answers = [ServedMap(db).answer(sha(name)) for name in NAMES]
    assert all(each.is_valid for each in answers)
    assert len({each.root for each in answers}) == 2


def test_domain_that_another_writer_marks_meanwhile_stays_dirty(map_):
    def mark():
        map_.sql("INSERT INTO dirty (domain_id) VALUES (%s)", sha(b"late.example"))

    with FaultIn("claim: INSERT INTO ingest_state", action=mark).armed() as fault:
        map_.smt(load="import")
    assert fault.fired
    assert map_.sql("SELECT domain_id, coalesced FROM dirty") == [(sha(b"late.example"), 0)]
    map_.smt()
    assert map_.fingerprint() == WHOLE
