"""A follower keeps each root the map as of its own time, whatever its logs and neighbours do."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from answers.certificate import certificate
from common.errors import Refused
from ctmap.ids import digest
from db import expiry
from flows.remove import remove
from health.metrics import Metrics
from health.status import health
from runtime.following.follower import Follower
from tests.support import log_server
from tests.support.following import HOUR, START, lasting, run_follower
from tests.support.live_logs import write_log_list
from tests.support.log_entries import entry_for, unbound_entry
from tests.support.prefect import eventually
from tests.support.receiver import receiving
from tests.support.systemctl import Unit

SHORT = lasting(lambda index: 1 + index % 7 * 20)  # some lie beyond the first scan's reach


def nothing(_):
    return iter(())


def lags(follower):
    return {log.name: log.lag_entries for log in follower.run.record.following.logs}


def test_each_root_is_that_of_one_run_as_of_its_time(live, lab, one_run):
    logs = [lab.log(kind, 40, name=kind, entries=SHORT) for kind in ("rfc6962", "static")]
    logs[1].special |= {n: lasting(lambda _: 500)(1000 + n) for n in range(40, 200, 3)}

    def script(follower):
        for hours in (0, 2, 30, 30, 70, 200):
            follower.hours = hours
            for log in logs:
                log.grow(9)
            yield
            assert lags(follower) == {"rfc6962": 0, "static": 0}
            if hours in (2, 70, 200):
                assert live.fingerprint() == one_run(hours)
        assert follower.run.record.following.waves == 7

    record = run_follower(live, script, "all")
    assert record.rows == 2 * (40 + 6 * 9) == record.ingested + record.expired
    assert live.sql("SELECT bundle FROM ingest_bundles") == [(b"bundled/0-93.gz",)] * 2
    assert not live.verify(bundles=True).problems.counts
    assert not record.stages[:-1] and not [line for line in live.heard.lines if "wave 3" in line]


def test_a_quiet_log_is_asked_for_its_head_alone_and_makes_no_wave(live, lab):
    log = lab.log("rfc6962", 10)

    def script(follower):
        log.requests.clear()
        yield
        yield
        assert log.requests == ["ct/v1/get-sth"] * 2
        assert follower.run.record.following.waves == 1

    run_follower(live, script, "test2036")


def test_a_quiet_follower_renews_its_head_at_its_hourly_look(live, lab, monkeypatch):
    lab.log("rfc6962", 3)

    def script(follower):
        before = live.count("ingest_heads")
        monkeypatch.setattr("stages.heads._RENEWED_AFTER", 0 * HOUR)
        yield
        assert live.count("ingest_heads") == before
        follower._looked_at_head -= HOUR.total_seconds()
        yield
        yield
        assert live.count("ingest_heads") == before + 1
        assert follower.run.record.following.waves == 1

    run_follower(live, script, "all")


def test_an_expired_certificate_is_deleted_only_after_the_grace(live, lab, one_run):
    lab.log("static", 14, entries=SHORT)

    def expire(follower):
        before = live.count("certs")
        follower.hours = 25
        yield
        assert live.count("certs") == before and live.count("ingest_unlinked") == 4

    run_follower(live, expire, "all", grace=1000)
    assert not live.problems() and not live.problems(sample=True)
    run_follower(live, nothing, "all", hours=25)
    assert live.fingerprint() == one_run(25)
    with live.connect() as db:
        gone = SHORT(0).certificate
        assert certificate(db, digest(gone), gone)["reason"] == "pruned"


def test_a_run_as_of_an_earlier_time_brings_back_what_a_follower_took_out(live, lab, one_run):
    lab.log("static", 14, entries=SHORT)

    def expire(follower):
        follower.hours = 25
        yield

    run_follower(live, expire, "all", grace=1000)
    assert not live.verify(bundles=True).problems.counts
    live.run(all_logs=True, as_of=START)
    assert live.fingerprint() == one_run(0)
    run_follower(live, nothing, "all", hours=100)  # the map is now as of a chosen time
    assert live.fingerprint() == one_run(0)


def test_an_expired_issuer_stays_while_it_is_unlinked(live, lab):
    log = lab.log("static", 3, entries=lasting(lambda _: 500))
    issuer = lasting(lambda _: 1)(100)
    child = lasting(lambda _: 500)(102)._replace(chain=(issuer.certificate, *issuer.chain))
    log.special |= {3: issuer, 4: child}
    log.grow(2)

    def expire(follower):
        before = live.count("certs"), live.count("domain_certs")
        follower.hours = 2
        yield
        assert (live.count("certs"), live.count("domain_certs")) == (before[0], before[1] - 3)

    run_follower(live, expire, "all")
    assert not live.problems()


def test_with_a_chosen_time_nothing_expires(live, lab, one_run):
    log = lab.log("static", 14, entries=SHORT)

    def script(follower):
        follower.hours = 300
        log.grow(5)
        yield

    run_follower(live, script, "all", as_of=START)
    assert live.fingerprint() == one_run(0)


def test_a_map_of_which_most_has_expired_is_not_emptied_unasked(live, lab):
    lab.fetch(lab.log("static", 14, entries=SHORT))
    live.run(all_logs=True, as_of=START)
    live.command(lambda run: run.journal.set_as_of_chosen(False))  # as for a map of F-PKI's
    with pytest.raises(Refused, match="ingest prune --yes"):
        run_follower(live, nothing, "all", hours=1000)


def test_a_silent_a_broken_and_a_lying_log_hold_up_no_other(live, lab, monkeypatch):
    monkeypatch.setattr("runtime.following.follower._LONGEST_WAIT_FOR_FETCHES", 0.5)
    good, silent, broken, lying = (
        lab.log("rfc6962", 5, name=name) for name in ("good", "silent", "broken", "lying")
    )

    def script(follower):
        while len(follower.run.record.servers) < 4 or any(lags(follower).values()):
            yield
        silent.fail("get-entries", log_server.ending("silent"), None)
        broken.fail("", log_server.status(500), None)
        lying.fork(2, 9)
        silent.grow(7)
        while sum(bool(log.error) for log in follower.run.record.following.logs) < 2:
            yield
        good.grow(3)
        while follower.run.record.rows < 23:
            yield
        status = health(live.settings(), {})
        found = {log["name"]: log for log in status["following"]["logs"]}
        assert (found["good"]["lag_entries"], found["silent"]["lag_entries"]) == (0, 7)
        assert found["good"]["lag_seconds"] < found["silent"]["lag_seconds"]
        assert "500" in found["broken"]["error"] and "two histories" in found["lying"]["error"]
        metrics = {family.name: family.samples for family in Metrics(status).collect()}
        assert sorted(each.value for each in metrics["ingest_follow_lag_entries"]) == [0, 0, 0, 7]
        assert len(metrics["ingest_follow_lag_seconds"]) == 4

        monkeypatch.setattr("health.checks.following._SECONDS_OF_AN_OUTAGE", -100)
        (problem,) = health(live.settings(), {})["problems"]
        assert problem["kind"] == "log_behind" and "broken" in problem["text"]

    assert run_follower(live, script, "all").rows == 23


def test_a_new_shard_is_taken_up_and_a_closed_one_left(live, lab):
    old, other = lab.log("static", 5, name="oak2025"), lab.log("static", 5, name="elm2025")
    ends = (START + 10 * HOUR).isoformat()
    old.item["temporal_interval"] = {"start_inclusive": START.isoformat(), "end_exclusive": ends}
    write_log_list(lab.list, *lab.logs)

    def script(follower):
        lab.log("rfc6962", 4, name="oak2026")
        follower.hours = 11
        while lags(follower) != {"oak2026": 0} or follower.run.record.rows < 9:
            yield
        old.requests.clear()
        yield
        assert not old.requests and not other.requests

    run_follower(live, script, "OAK*")
    assert "oak2025 is closed" in live.heard


def test_bundles_that_others_write_are_taken_once_they_are_whole(live, lab, one_run):
    log = lab.log("static", 30, entries=SHORT)
    log.write_bundle(lab.source, 0, 9)

    def script(follower):
        file = log.write_bundle(lab.source, 10, 19)
        whole = file.read_bytes()
        file.write_bytes(whole[:100])
        yield
        assert follower.run.record.rows == 10 and "is unreadable" in live.heard
        file.write_bytes(whole)
        log.write_bundle(lab.source, 20, 29).rename(file.with_name("20-29.zip"))
        yield
        assert follower.run.record.rows == 20 and ".zip files are not read" in live.heard

    run_follower(live, script)
    assert not log.requests
    assert live.fingerprint() == one_run(0)


def test_another_command_gets_its_turn_and_a_second_follower_none(live, lab, one_run, tmp_path):
    log = lab.log("static", 10, entries=SHORT)
    extra = lab.log("static", 8, name="extra", entries=lambda index: SHORT(100 + index))
    folder = extra.write_bundle(tmp_path / "elsewhere", 0, 7).parents[1]

    def script(follower):
        assert follower.run.take_turn()  # as in the middle of a wave
        with ThreadPoolExecutor() as thread:
            running = thread.submit(live.run, folder, as_of=START, pieces_from=10**8)
            eventually(lambda: "Waiting for its turn" in live.heard)
            follower.run.give_way()
            assert running.result().rows == 8
        live.command(lambda run: run.journal.set_as_of_chosen(False))
        with pytest.raises(Refused, match="Another `ingest follow`"):
            run_follower(live, nothing)
        follower.hours = 25
        log.grow(3)
        yield

    run_follower(live, script, "test2036")
    extra.write_bundle(lab.source, 0, 7)
    assert live.fingerprint() == one_run(25)


@pytest.mark.slow
def test_a_backlog_waits_for_its_fetch_and_goes_in_by_import(live, lab, one_run, monkeypatch):
    monkeypatch.setattr("ctlog.tailing.BACKLOG", 100)
    monkeypatch.setattr("ctlog.publishing.BUNDLE_ENTRIES", 64)
    monkeypatch.setattr("runtime.following.follower._LONGEST_WAIT_FOR_FETCHES", 0.3)
    monkeypatch.setattr("runtime.following.small_wave._LARGEST", 1000)
    log, go_on = lab.log("rfc6962", 256, entries=SHORT), threading.Event()
    lab.fetch(log)

    def script(follower):
        log.fail("start=448", lambda reply: go_on.wait(60) and reply)
        log.grow(256)
        follower.hours = 30
        while "384-447.gz" not in lab.names(log):
            yield
        yield
        assert follower.run.record.rows == 256 and lags(follower) == {"test2036": 256}
        assert follower.run.record.load == "sql"
        with monkeypatch.context() as costs:  # with these, an import pays for a few hundred rows
            costs.setattr("planning.wave_cost._WORK_PER_WAVE", 0)
            costs.setattr("planning.wave_cost._WORK_PER_STORED_BYTE", 0)
            go_on.set()
            while lags(follower)["test2036"]:
                yield
        assert follower.run.record.load == "import"

    run_follower(live, script, "all")
    assert len(live.sql("SELECT DISTINCT wave FROM ingest_bundles")) == 2
    assert live.fingerprint() == one_run(30)


def test_the_state_of_many_bundles_stays_small_and_whole(lab, monkeypatch):
    monkeypatch.setattr("ctlog.store._RECENT_BUNDLES", 2)
    monkeypatch.setattr("ctlog.publishing._ALWAYS_GROWS", 3)
    monkeypatch.setattr("ctlog.publishing._COPIED_FOR_AN_ENTRY", 1)
    log = lab.log("rfc6962", 0)
    for _ in range(12):
        log.grow(2)
        lab.fetch(log)
    assert lab.names(log) == [f"{first}-{first + 3}.gz" for first in range(0, 24, 4)]
    state = json.loads((lab.source / log.folder / "proofs/state.json").read_bytes())
    assert len(state["bundles"]) <= 4
    for file in lab.files(log):
        file.unlink()
    assert lab.fetch(log).entries == 0


def test_a_clock_that_leaps_neither_empties_the_map_nor_sticks(live, lab, one_run):
    lab.log("static", 14, entries=SHORT)

    def leap(follower):
        follower.hours = 9000
        yield

    with pytest.raises(Refused, match="the clock is wrong"):
        run_follower(live, leap, "all")
    assert live.fingerprint() == one_run(0)
    run_follower(live, nothing, "all", hours=50)
    with pytest.raises(Refused, match="brings the live certificates back"):
        run_follower(live, nothing, "all")


def test_an_entry_that_could_not_be_bound_is_asked_for_until_it_can(live, lab, monkeypatch):
    monkeypatch.setattr("ctlog.tailing._SECONDS_BETWEEN_TRIES_FOR_UNBOUND", 0)
    honest = entry_for([b"signed.example.com"], "precertificate")
    log = lab.log("rfc6962", 3, special={1: unbound_entry()})

    def script(follower):
        for each in follower.logs.logs.values():
            each.next_try = 0
        yield
        yield
        assert not follower.run.record.following.logs[0].error
        log.special[1] = honest
        yield
        assert follower.run.record.ingested == 3

    run_follower(live, script, "all")


def test_twin_folders_that_differ_cost_no_other_log_its_bundles(live, lab):
    log, other = lab.log("static", 9), lab.log("static", 9, name="other")
    other.write_bundle(lab.source, 0, 8)
    file = log.write_bundle(lab.source, 0, 8)
    twin = lab.source / log.folder.replace(":", "", 1) / "bundled" / file.name
    twin.parent.mkdir(parents=True)
    twin.write_bytes(b"short")
    assert run_follower(live, nothing).rows == 9
    assert "have the same name" in live.heard


def test_another_commands_turn_does_not_end_the_scan_for_expiries(live, lab, monkeypatch):
    lab.log("static", 14, entries=SHORT)
    go_on, list_stored = threading.Event(), expiry.list_stored

    def script(follower):
        monkeypatch.setattr(expiry, "list_stored", lambda *a: go_on.wait(60) and list_stored(*a))
        follower.hours = 30
        yield
        scan = follower.run.journal.state.expiry_scan
        live.prune(as_of=START)
        yield
        assert scan and follower.run.journal.state.expiry_scan == scan
        with pytest.raises(Refused, match="in again at once"):
            live.flow(remove, parameters={"server": "test2036"})
        go_on.set()

    run_follower(live, script, "all")


def test_a_map_server_is_restarted_for_each_root_and_never_left_down(live, lab, monkeypatch):
    unit, log = Unit(live.folder / "bin", monkeypatch), lab.log("static", 5)
    live.defaults["map_server_unit"] = unit.name
    with Follower(live.settings(), ["all"]) as follower:
        assert follower.period == 3600

    def script(follower):
        yield
        assert unit.calls == ["stop", "start"]
        with monkeypatch.context() as full_disk:
            full_disk.setattr("tasks.switching.reason_to_stop", lambda *_: "no room.")
            log.grow(2)
            yield
        assert unit.calls == ["stop", "start"] * 2
        log.grow(2)
        yield
        assert unit.calls == ["stop", "start"] * 3

    assert run_follower(live, script, "all").rows == 9


def test_a_watched_domains_new_certificate_is_told_between_waves(live, lab, monkeypatch):
    log = lab.log("static", 3)

    def script(follower):
        log.special[3] = entry_for([b"Login.watched.org"])
        log.grow(1)
        yield
        eventually(lambda: "Login.watched.org" in str(receiver.messages))

    with receiving(monkeypatch) as receiver:
        run_follower(live, script, "all", watch=["watched.org"], notify=receiver.url)


@pytest.mark.slow
def test_a_follower_outlasts_the_death_of_its_workers(live, lab, one_run):
    log = lab.log("static", 14, entries=SHORT)

    def script(follower):
        for worker in follower.run.workspace.workers.executor._processes.values():
            worker.kill()
        follower.hours = 25
        log.grow(9)
        yield

    run_follower(live, script, "all", processes=True, pieces_from=0)
    assert "Trying again" in live.heard
    assert live.fingerprint() == one_run(25)
