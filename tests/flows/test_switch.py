"""The map server answers rightly all through a change, and is down only for the switch."""

from contextlib import closing

import pytest

from answers.inventory import status
from db import aside
from db.journal import read_journal
from flows.session import Session
from flows.verify import verify
from tests.flows.test_recovery import CUT, NAMES, SECOND, STORED, THIRD
from tests.support.clients import Clients
from tests.support.commands import ingest
from tests.support.faults import FaultIn, killed
from tests.support.logs import Model, sha, write_log
from tests.support.sweeps import sweep
from tests.support.systemctl import Unit

ALL = Model().run(STORED, SECOND, THIRD).fingerprint()


@pytest.fixture
def log(map_, tmp_path):
    log = write_log(tmp_path / "source", STORED, SECOND, THIRD)
    map_.defaults["db_workers"] = 1
    map_.run(log, limit_bundles=1)
    return log


@pytest.fixture
def unit(map_, log, tmp_path, monkeypatch):
    map_.defaults["map_server_unit"] = Unit.name
    return Unit(tmp_path / "bin", monkeypatch)


@pytest.fixture
def clients(map_, unit):
    with closing(Clients(map_, unit, NAMES)) as clients:
        yield clients


def wave(map_, log):
    return map_.run(log, load="sql"), ALL


def overwriting_wave(map_, log):
    right = Model().run(STORED).run(SECOND, THIRD, overwrite=True).fingerprint()
    return map_.run(log, load="sql", on_duplicate="overwrite"), right


def prune(map_, _):
    return map_.prune(as_of=CUT), Model().run(STORED).prune(CUT).fingerprint()


@pytest.mark.parametrize("change", [overwriting_wave, prune])
@pytest.mark.slow
def test_clients_get_the_old_root_and_then_the_new(map_, log, unit, clients, change):
    def own_proofs(sql):
        if sql.startswith(("DELETE", "RENAME", "DROP")) or "ingest_state" in sql:
            clients.assert_own_proofs()

    with clients.asking(also=own_proofs):
        record, right = change(map_, log)
    assert map_.fingerprint() == right
    assert [root.hex() for root in clients.roots[1:]] == [record.root]
    assert unit.calls == ["stop", "start"]
    assert clients.unfit_moments > 0
    tables = {word for sql in clients.writes_while_down for word in sql.split()}
    assert tables.isdisjoint({"LOAD", "certs", "tree", "ingest_bundles", "dirty", "DROP"})
    assert (record.outage.stops, record.outage.reason) == (1, None)
    assert 0 < record.outage.seconds < sum(s.seconds for s in record.stages if s.name == "commit")
    with map_.connect() as db:
        assert aside.present(db) == set()


@pytest.mark.slow
@pytest.mark.parametrize("change", [wave, prune])
def test_kill_at_each_step_of_the_switch(map_, log, unit, clients, change):
    def command():
        clients.start_afresh()
        return change(map_, log)

    for fault in sweep(map_, command, within=("*commit", "*tidy"), at_least=6):
        clients.ask()
        with clients.asking():
            _, right = change(map_, log)
        assert (map_.fingerprint(), unit.is_active) == (right, True), fault
        assert map_.count("dirty") == map_.count("ingest_affected") == 0


def test_sample_and_status_work_beside_a_run(map_, log):
    found = []

    def sample():
        with Session("verify", map_.settings(), map_.heard, writes=False, shares=True) as session:
            return set(session.run(verify, sample=True).problems.counts)

    def look():
        found.append(sample())
        with map_.connect() as db:
            assert "`ingest test`" in status(db)["running"]
        map_.sql("UPDATE domain_payloads SET policy_ids = domain_id")
        found.append(sample())
        map_.sql("UPDATE domain_payloads SET policy_ids = NULL")

    with FaultIn("DELETE FROM root", action=look).armed():
        wave(map_, log)
    assert (found, map_.fingerprint()) == ([set(), {"wrong_proof"}], ALL)


@pytest.mark.slow
def test_repair_is_made_while_clients_ask(map_, unit, clients):
    map_.sql("DELETE FROM domain_certs ORDER BY domain_id LIMIT 1")
    map_.sql("INSERT INTO tree (key32, value) VALUES (%s, 'stray')", sha(b"stray"))
    with clients.asking():
        assert not map_.verify(repair=True).problems
    assert map_.fingerprint() == Model().run(STORED).fingerprint()
    assert len(clients.writes_while_down) < 10


def test_half_switched_map_needs_no_bundle_and_fails_the_units_check(map_, log, unit):
    killed(FaultIn("DELETE FROM root"), lambda: wave(map_, log))
    refusal = ingest(map_, "db", "ready", "--json", status=1).json
    assert refusal == {"ready": False, "reason": refusal["reason"], "import_under_way": False}
    assert "wave 2 of tiny is unfinished" in refusal["reason"]
    log.rename(log.with_name("away"))
    map_.smt()
    assert (map_.fingerprint(), unit.calls) == (ALL, ["stop", "start"])
    assert map_.count("ingest_bundles") == 3


def test_switch_that_is_finished_without_the_setting_still_stops_the_unit(map_, log, unit):
    killed(FaultIn("DELETE FROM root"), lambda: wave(map_, log))
    unit.set("active")
    del map_.defaults["map_server_unit"]
    map_.smt()
    assert (map_.fingerprint(), unit.calls) == (ALL, ["stop", "stop", "start"])


def test_unit_that_comes_up_in_mid_switch_is_stopped_again(map_, log, unit):
    with FaultIn("DELETE FROM root", action=lambda: unit.set("active")).armed():
        wave(map_, log)
    assert unit.calls == ["stop", "stop", "start"]


def test_root_that_another_writer_stored_in_mid_switch_calls_for_a_repair(map_, log):
    killed(FaultIn("DELETE FROM root"), lambda: wave(map_, log))
    map_.sql("UPDATE root SET key32 = %s", sha(b"another"))
    map_.sql("DELETE FROM tree ORDER BY id DESC LIMIT 1")
    map_.smt()
    assert map_.fingerprint() == ALL


def test_change_that_leaves_the_root_alone_stops_nothing(map_, log, unit):
    assert map_.run(log, limit_bundles=1, force=True, load="sql").outage is None
    assert (map_.prune().outage, unit.calls) == (None, [])


def test_full_disk_takes_the_longer_outage(map_, unit, clients):
    with clients.asking():
        record = map_.prune(as_of=CUT, keep_free="1PB")
    assert "no room to keep the changed payloads aside" in record.outage.reason
    assert not any(aside.CHANGED_PAYLOADS in sql for sql in clients.writes_while_down)
    assert map_.fingerprint() == Model().run(STORED).prune(CUT).fingerprint()
    assert unit.calls == ["stop", "start"]


def test_change_that_began_in_place_keeps_the_unit_down(map_, log, unit):
    killed(FaultIn("tree"), lambda: map_.prune(as_of=CUT, keep_free="1PB"))
    unit.set("active")
    with map_.connect() as db:
        assert not read_journal(db).keeps_aside
    assert "do not match its root" in map_.smt().outage.reason
    assert unit.calls == ["stop", "stop", "start"]
