"""No update of the map server's crosses ours."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from pymysql import OperationalError

import stages.map_server
import stages.redo_log
from db import updates
from db.lock import take_lock
from db.schema import own_tables
from tests.db.test_procedures import calc_dirty_domains, map_, prune_expired  # noqa: F401
from tests.flows.test_recovery import CUT, NAMES, SECOND, STORED, THIRD
from tests.flows.test_switch import ALL, log, unit  # noqa: F401
from tests.support.commands import ingest
from tests.support.faults import FaultIn, killed
from tests.support.logs import NOW, Model, cert, sha, write_log
from tests.support.systemctl import Unit

# ruff: noqa: F811
CALLS = ("CALL prune_expired('2099-01-01')", "CALL calc_dirty_domains(0, 10, @done)")


def assert_refused(map_, why):
    for call in CALLS:
        with pytest.raises(OperationalError, match=why):
            map_.sql(call)


def test_procedures_refuse_under_our_lock_and_while_work_is_open(map_, log):
    with map_.connect() as db:
        take_lock(db)
        assert_refused(map_, "ct-ingest is working")
        db.rows("DO RELEASE_ALL_LOCKS()")
    killed(FaultIn("tree"), lambda: map_.run(log))
    with map_.connect() as pooled:  # a refused call must not keep a lock
        with pytest.raises(OperationalError, match="unfinished work"):
            pooled.rows(CALLS[0])
        assert_refused(map_, "unfinished work")
        map_.run(log)
    assert map_.fingerprint() == ALL
    prune_expired(map_, CUT)
    assert map_.count("dirty") > 0


def test_update_that_has_begun_may_end_while_we_only_read(map_, log):
    prune_expired(map_, CUT)
    with map_.connect() as db:
        take_lock(db)
        assert calc_dirty_domains(map_) > 0


def test_update_is_under_way_until_it_has_emptied_dirty(map_, log):
    def under_way():
        with map_.connect() as db:
            return updates.under_way(db)

    seen = [under_way()]
    for cut, last in ((NOW, "TRUNCATE dirty"), (CUT, "DELETE FROM dirty")):
        prune_expired(map_, cut)
        seen.append(under_way())
        if map_.count("dirty"):
            calc_dirty_domains(map_)
        seen.append(under_way())
        map_.sql(last)
        seen.append(under_way())
    assert seen == [False, *[True, True, False] * 2]


def test_run_waits_for_a_prune_that_outlives_the_unit(map_, log, unit):
    waits = threading.Event()

    def say(text):
        if text.startswith("Waiting for MySQL"):
            assert unit.calls == ["stop"]
            waits.set()

    map_.heard.say = say
    with map_.connect() as blocker, ThreadPoolExecutor(2) as pool:
        blocker.rows("SELECT * FROM ingest_bundles FOR UPDATE")
        pruning = pool.submit(prune_expired, map_, CUT)
        while not map_.count("ingest_updates"):
            assert not pruning.done()
        pool.submit(lambda: (waits.wait(40), blocker.commit()))
        record = map_.prune(as_of=NOW)
        pruning.result()
    assert waits.is_set()
    assert record.outage.reason == "an update of its own is unfinished."
    assert map_.fingerprint() == Model().run(STORED).prune(CUT).fingerprint()
    assert unit.calls == ["stop", "start"]


@pytest.mark.parametrize("coalesced", [False, True])
def test_domain_that_another_writer_marks_meanwhile_reaches_the_tree(map_, log, coalesced):
    def add_policy():
        domain, policy = sha(NAMES[0]), sha(b"policy")
        map_.sql("INSERT INTO policies (policy_id, expiration) VALUES (%s, '2099-01-01')", policy)
        map_.sql(
            "INSERT INTO domain_policies (domain_id, policy_id) VALUES (%s, %s)", domain, policy
        )
        if coalesced:
            columns = "policy_ids = %s, policy_ids_id = %s WHERE domain_id = %s"
            map_.sql(f"UPDATE domain_payloads SET {columns}", policy, sha(policy), domain)
        map_.sql("REPLACE INTO dirty (domain_id, coalesced) VALUES (%s, %s)", domain, coalesced)

    with FaultIn("commit: INSERT INTO ingest_state", action=add_policy).armed():
        map_.prune(as_of=CUT)
    assert map_.sql("SELECT COUNT(policy_ids) FROM domain_payloads") == [(1,)]
    assert map_.problems() == {}


def test_fpkis_procedures_cost_the_whole_run_until_ours_replace_them(map_, log, unit):
    map_.sql("DROP PROCEDURE prune_expired")
    map_.sql("CREATE PROCEDURE prune_expired(IN cut DATETIME) DO 1")
    try:
        assert "ingest db procedures" in map_.run(log, limit_bundles=2).outage.reason
    finally:
        assert ingest(map_, "db", "procedures", "--json").json["replaced"] == ["prune_expired"]
    assert map_.run(log).outage.reason is None
    assert (map_.fingerprint(), unit.calls) == (ALL, ["stop", "start"] * 2)


def test_adopted_map_refuses_fpkis_update_by_default_and_the_run_says_so(map_, log):
    del map_.defaults["sole_writer"]
    map_.sql(f"DROP TABLE {', '.join(table.name for table in own_tables())}")
    map_.sql("DROP PROCEDURE prune_expired")
    map_.sql("CREATE PROCEDURE prune_expired(IN cut DATETIME) DELETE FROM certs")
    assert any("sole writer" in note for note in map_.smt().notes)
    assert_refused(map_, "sole writer")
    assert map_.smt().notes == []


def test_sole_writer_lets_an_as_of_map_be_served(map_, tmp_path, monkeypatch):
    del map_.defaults["sole_writer"]
    unit = Unit(tmp_path / "bin", monkeypatch)
    old = write_log(tmp_path / "old", [(cert("a.example", expiry=1_650_000_000),)])
    map_.run(old, as_of="2021-01-01", map_server_unit=unit.name)
    assert unit.calls == ["stop", "start"]
    map_.smt()  # the map keeps the setting
    assert_refused(map_, "sole writer")
    map_.run(old, as_of="2021-01-01", sole_writer=False)
    map_.sql("CALL prune_expired(%s)", datetime.now(UTC))
    assert map_.count("certs") == 0


def test_prune_expired_locks_no_certificate_that_stays(map_, log):
    with map_.connect() as other, map_.connect() as db:
        other.rows("SELECT 1 FROM certs WHERE cert_id = %s FOR UPDATE", STORED[0][0].id)
        db.rows("SET autocommit = 1, transaction_isolation = 'REPEATABLE-READ'")
        db.rows("SET innodb_lock_wait_timeout = 1")
        db.rows("CALL prune_expired(%s)", datetime.fromtimestamp(CUT, UTC))
        assert db.variable("transaction_isolation") == "REPEATABLE-READ"
    assert map_.count("certs") == len(Model().run(STORED).prune(CUT).parents)


def test_certificates_are_surveyed_while_the_map_server_answers(map_, log, unit):
    map_.sql('UPDATE ingest_state SET state = REPLACE(state, \'"root": "\', \'"root": "00\')')
    states = []
    fault = FaultIn("survey", action=lambda: states.append(unit.calls))
    with fault.armed():
        record = map_.run(log)
    assert (states, record.work[1].name) == ([["stop", "start"]], "survey")
    assert map_.fingerprint() == Model().run(STORED, SECOND, THIRD).fingerprint()


def test_redo_log_is_on_again_after_each_start(map_, log, unit, monkeypatch):
    def turn_off():
        map_.sql("ALTER INSTANCE DISABLE INNODB REDO_LOG")

    def is_on():
        return map_.sql("SHOW GLOBAL STATUS LIKE 'Innodb_redo_log_enabled'")[0][1] == "ON"

    # The map server gets there only after `systemctl start` has returned.
    monkeypatch.setattr(stages.map_server, "SECONDS_TO_CONNECT", 60)
    monkeypatch.setattr(stages.redo_log, "sleep", lambda _: turn_off())
    seen = []
    with (
        FaultIn("load", action=turn_off).armed(),  # a start that is not ours
        FaultIn("coalesce", action=lambda: seen.append(is_on())).armed(),
        FaultIn("DELETE tree", action=lambda: seen.append(is_on())).armed(),
    ):
        record = map_.run(log, load="sql")
    assert (seen, is_on(), record.notes) == ([True, True], True, [])
