"""`ingest status`, and how its findings reach people and Prometheus."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
import pytest
import typer
from prometheus_client.parser import text_string_to_metric_families
from typer.testing import CliRunner

from cli import status
from common.errors import Refused
from ctlog.heads import Head
from ctlog.liveness import note_liveness
from ctlog.loglist import LogInfo
from ctlog.store import State, Store, proof_status
from flows.fetch import FetchSession
from flows.settings import load_settings
from health.doctor import doctor
from health.monitor import Monitor
from health.status import health
from report.record import RunRecord, ServerRecord
from report.store import save_run
from tests.support.logs import cert, write_bundle, write_log
from tests.support.maps import CHECKOUT, Heard
from tests.support.receiver import TOKEN, receiving
from tests.support.systemctl import Unit

ROWS = [(cert("a.example"),), (cert("b.example"),)]
HOSTILE = 'odd"\\\n\x1b[2J[bold]'


@pytest.fixture
def map_(map_):
    running = map_.running
    map_.running = lambda command="run", **options: running(command, **options)
    return map_


@pytest.fixture
def ask(map_, tmp_path):
    app = typer.Typer()
    app.command()(status.status)
    app.command()(status.servers)

    def run(*arguments, status=0, **more):
        environment = map_.environment(INGEST_SOURCE=str(tmp_path / "source"), **more)
        done = CliRunner().invoke(app, arguments, env=environment, catch_exceptions=False)
        assert done.exit_code == status, done.output
        return json.loads(done.stdout) if "--json" in arguments else done.stdout

    return run


def kinds(found):
    return [problem["kind"] for problem in found["problems"]]


def figures(text):
    return {
        (each.name, *sorted(set(each.labels.values()))): each.value
        for family in text_string_to_metric_families(text)
        for each in family.samples
    }


def test_lag_gaps_and_a_log_that_has_left_the_source(map_, ask, tmp_path):
    source = tmp_path / "source"
    kept, gone = write_log(source, ROWS, folder="kept"), write_log(source, ROWS, folder=HOSTILE)
    write_bundle(kept, 5, ROWS)
    record = map_.run(kept, gone)
    shutil.rmtree(gone)
    write_bundle(kept, 7, ROWS)
    write_log(source, ROWS[:1], folder="new")
    found = ask("status", "--check", "--json")
    logs = {log["name"]: log for log in (*found["servers"], *found["new_servers"])}
    assert logs["kept"]["gaps"] == [[2, 4]]
    assert [logs[name]["lag"]["entries"] for name in ("kept", "new")] == [2, 1]
    assert (found["last_success"]["id"], found["last_failure"]) == (record.id, None)
    listed = {log["name"]: log for log in ask("servers", "--json")["servers"]}
    assert {name: (log["ingested"], log["in_source"]) for name, log in listed.items()} == {
        name: (log["bundles"], name != HOSTILE) for name, log in logs.items()
    }
    for shown in (ask("status"), ask("servers")):
        assert "not in the source" in shown
        assert "\\n\\x1b[2J[bold]" in shown
    shutil.rmtree(source)
    assert "The lag is unknown" in ask("status")


def test_what_is_proved_and_against_which_head(map_, ask, tmp_path):
    map_.run(log := write_log(tmp_path / "source", ROWS))
    store, file = Store(log), tmp_path / "ingest.prom"
    with store.locked():
        head = Head(size=9, root=b"\xab" * 32, timestamp=1_800_000_000_000, signature=b"")
        store.state = State(
            "https://ct.example.org/", "", head, bundles={"bundled/0-1.gz": (1, "")}
        )
        store.save()
    shown = " ".join(ask("status", "--check", INGEST_METRICS_FILE=str(file)).split())
    assert "tiny up to date 7 2 9 entries, root abababababababab, signed 2027-01-15T08" in shown
    assert figures(file.read_text())["ingest_log_proved_entries", log.name, "tiny"] == 2
    (store.folder / "conflict-1-2.json").touch()
    assert "tiny has signed two histories" in ask("status", "--check", status=1)
    (store.folder / "state.json").write_text("{")
    assert "is damaged" in ask("status", "--check", status=1)


@pytest.mark.parametrize(
    ("about", "expected"),
    [
        ({}, ["old_head"]),
        ({"state": "usable", "ends": datetime(2999, 1, 1, tzinfo=UTC)}, ["old_head"]),
        ({"state": "usable", "ends": datetime(2021, 1, 1, tzinfo=UTC)}, []),
        ({"state": "readonly"}, []),
        ({"archive": Path("archive")}, []),
    ],
)
def test_an_old_head_is_a_problem_while_the_log_is_live(tmp_path, about, expected):
    def kinds_with_head_of(age):
        signed = int((datetime.now(UTC) - age).timestamp() * 1000)
        store.state = State(log.url, "", Head(9, signed, bytes(32), b""))
        store.save()
        logs = [{"name": "a", "proofs": proof_status(tmp_path), "proofs_error": None}]
        return kinds(health(load_settings({"data_dir": tmp_path}), {"servers": logs}))[1:]

    store, log = Store(tmp_path), LogInfo("https://ct.example.org/a", b"")
    with store.locked():
        note_liveness(tmp_path, log)
        note_liveness(tmp_path, replace(log, **about))
        assert kinds_with_head_of(timedelta(days=2)) == []
        assert kinds_with_head_of(timedelta(days=3)) == expected


def test_a_redo_log_that_is_off_shows_in_status_doctor_and_metrics(map_, ask, tmp_path):
    map_.run(write_log(tmp_path / "source", ROWS))
    file = tmp_path / "ingest.prom"
    map_.sql("ALTER INSTANCE DISABLE INNODB REDO_LOG")
    try:
        found = ask("status", "--check", "--json", status=1, INGEST_METRICS_FILE=str(file))
        checkup = doctor(map_.settings(), map_.heard)
    finally:
        map_.sql("ALTER INSTANCE ENABLE INNODB REDO_LOG")
    assert kinds(found) == ["redo_log"]
    assert figures(file.read_text())["ingest_problem", "redo_log"] == 1
    warned = {"name": "MySQL", "state": "warning", "detail": found["problems"][0]["text"]}
    assert warned in checkup["checks"]
    # A run would be refused, since only a map server turns the redo log off.
    assert [each["name"] for each in checkup["checks"] if each["state"] == "failed"] == [
        "map server"
    ]


def test_a_stopped_map_server_is_a_problem_except_during_a_run(map_, ask, tmp_path, monkeypatch):
    unit = Unit(tmp_path / "unit", monkeypatch)
    monkeypatch.setenv("INGEST_MAP_SERVER_UNIT", unit.name)
    unit.set("inactive")
    map_.run(write_log(tmp_path / "source", ROWS))
    assert "mapserver.service is inactive" in ask("status", "--check", status=1)
    with map_.running("run") as run:
        run.open()
        found = ask("status", "--check", "--json")
        unit.set("failed")
        assert kinds(ask("status", "--check", "--json", status=1)) == ["map_server"]
    assert [each["id"] for each in found["active_runs"]] == [run.record.id]


def test_a_failure_reaches_a_person_and_prometheus(map_, ask, tmp_path, monkeypatch):
    log, file = write_log(tmp_path / "source", ROWS, folder=HOSTILE), tmp_path / "ingest.prom"
    with receiving(monkeypatch) as receiver:
        told = {"notify": receiver.url, "metrics_file": file, "source": str(log.parent)}
        map_.run(log, **told)
        good = figures(file.read_text())
        for _ in range(2):
            with pytest.raises(Refused):
                map_.run(log, engine="myisam", **told)
        assert kinds(ask("status", "--check", "--json", status=1)) == ["run_failed"]
        [message] = receiver.messages
        assert "--engine says myisam" in message["message"]
        assert figures(file.read_text())["ingest_problem", "run_failed"] == 1
        receiver.status = 500
        record = map_.run(
            log, **told | {"metrics_file": log / "no" / "file"}, stale_after="0.000001s"
        )
    assert record.status == "done"
    assert "Cannot notify" in map_.heard
    assert "Cannot write the metrics_file" in map_.heard
    assert TOKEN not in map_.heard
    assert (good["ingest_healthy",], good["ingest_table_rows", "certs"]) == (1, 2)
    assert good["ingest_last_change_stage_seconds", "parse"] > 0
    assert good["ingest_log_lag_bundles", 'odd"\\\\n\\x1b[2J[bold]'] == 0


def test_serve_offers_metrics_and_notices_broken_settings(map_, tmp_path):
    map_.run(write_log(tmp_path / "source", ROWS))
    monitor = Monitor(map_.settings(), map_.settings, print)
    with monitor.listening(0) as address:
        assert address.startswith("http://127.0.0.1:")
        (tmp_path / "ingest.toml").write_text("workers = ")
        monitor.look()
        found = figures(httpx.get(address, trust_env=False).text)
        with (
            pytest.raises(Refused, match="--metrics-port"),
            monitor.listening(httpx.URL(address).port),
        ):
            pass
    assert (found["ingest_problem", "settings"], found["ingest_table_rows", "certs"]) == (1, 2)


def test_a_failed_fetch_counts_until_one_succeeds(tmp_path, monkeypatch):
    with receiving(monkeypatch) as receiver:
        settings = load_settings({"data_dir": tmp_path, "notify": receiver.url})
        with FetchSession(settings, Heard()) as run:
            run.record.error = "The log is away."
        assert kinds(health(settings, {})) == ["fetch_failed"]
        with FetchSession(settings, Heard()):
            pass
    assert health(settings, {})["healthy"]
    assert ["The log is away." in each["message"] for each in receiver.messages] == [True]
    assert not (tmp_path / "runs").exists()


def test_a_database_that_is_away_fails_the_check(ask, tmp_path):
    away = f"mysql://user@/map?unix_socket={tmp_path}/none"
    assert "database" in kinds(ask("status", "--check", "--json", status=1, INGEST_DB=away))


def test_a_killed_run_is_told_from_a_live_one(tmp_path):
    settings = load_settings({"data_dir": tmp_path})
    program = (
        "from report.progress import Watcher; from runtime.recorder import Recorder\n"
        "from runtime.settings import Settings\n"
        "run = Recorder('run', Settings(data_dir='.'), Watcher())\n"
        "with run.timed('load'): run.save(); print(flush=True); input()"
    )
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": {"PYTHONPATH": CHECKOUT}}
    with subprocess.Popen([sys.executable, "-c", program], **options) as process:
        process.stdout.readline()
        alive = health(settings, {})
        process.kill()
    assert (len(alive["active_runs"]), alive["healthy"]) == (1, True)
    dead = health(settings, {})
    assert (dead["active_runs"], kinds(dead)) == ([], ["run_failed"])
    assert "killed in or after the step load" in dead["last_failure"]["error"]


DONE, FAILED = {"status": "done", "servers": [ServerRecord(name="a")]}, {"status": "failed"}
COPIED = {"status": "done", "servers": [ServerRecord(name="a", status="copied")]}


@pytest.mark.parametrize(
    ("hours_ago", "expected"),
    [
        ({}, ["stale"]),
        ({35: DONE}, []),
        ({37: DONE}, ["stale"]),
        ({37: DONE, 2: COPIED, 1: {"status": "done"}}, ["stale"]),
        ({37: FAILED, 1: FAILED}, ["run_failed", "stale"]),
        ({2: FAILED, 1: DONE}, []),
        ({3: DONE | {"seconds": 9000}, 2: FAILED}, []),
        ({3: DONE, 2: FAILED, 1: {"status": "interrupted"}}, ["run_failed"]),
        ({2: DONE, 1: FAILED | {"refused_at_terminal": True}}, []),
        ({2: FAILED | {"command": "verify"}, 1: DONE}, ["verify_failed"]),
        ({1: DONE | {"status": "incomplete", "unreadable_bundles": 1}}, ["run_incomplete"]),
    ],
)
def test_what_counts_as_a_problem(tmp_path, hours_ago, expected):
    for hours, facts in hours_ago.items():
        started = datetime.now(UTC) - timedelta(hours=hours)
        record = RunRecord(**{"command": "run"} | facts, id=f"{99 - hours}", started=started)
        save_run(tmp_path / "runs", record)
    assert kinds(health(load_settings({"data_dir": tmp_path}), {})) == expected
