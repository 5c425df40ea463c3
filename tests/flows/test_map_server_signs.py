"""No run changes the root under a map server that it cannot restart."""

import json
import shutil
import subprocess

import pytest

from common.errors import IngestError, Refused
from db.lock import take_lock
from db.map_server import enable_redo_log, redo_log_is_off
from tests.flows.test_switch import ALL, log, unit  # noqa: F401
from tests.support.commands import ingest
from tests.support.faults import FaultIn, killed
from tests.support.logs import sha

# ruff: noqa: F811


@pytest.fixture
def start_map_server(map_):
    """All that an idle one leaves behind."""
    yield lambda: map_.sql("ALTER INSTANCE DISABLE INNODB REDO_LOG")
    map_.sql("ALTER INSTANCE ENABLE INNODB REDO_LOG")


def problems(map_):
    return {each["kind"] for each in ingest(map_, "status", "--json").json["problems"]}


def test_idle_map_server_stops_every_run_until_it_is_said_to_be_stopped(
    map_, log, start_map_server
):
    before = map_.fingerprint()
    start_map_server()
    for command in (
        lambda: map_.run(log),
        map_.prune,
        lambda: ingest(map_, "db", "reset", "--yes"),
    ):
        with pytest.raises(Refused, match=r"redo log off.*map_server_unit.*--map-server-stopped"):
            command()
    ingest(map_, "db", "init")
    with map_.connect() as db:
        assert (redo_log_is_off(db), map_.fingerprint()) == (False, before)
    ingest(map_, "smt", "--map-server-stopped")
    map_.run(log)
    assert map_.fingerprint() == ALL


def test_start_in_mid_run_keeps_the_root_from_being_switched(map_, log, start_map_server):
    root = map_.sql("SELECT key32 FROM root")
    with (
        FaultIn("load", action=start_map_server).armed(),
        pytest.raises(IngestError, match="started during this run"),
    ):
        map_.run(log, map_server_stopped=True)
    assert map_.sql("SELECT key32 FROM root") == root
    map_.run(log, map_server_stopped=True)
    assert map_.fingerprint() == ALL


def test_process_beside_a_stopped_unit_is_a_sign_only_for_its_map(
    map_, new_map, log, unit, tmp_path
):
    unit.set("inactive")
    ((socket,),) = map_.sql("SELECT @@socket")
    values = {"DBNAME": map_.target.database, "MYSQL_LOCALSOCKET": socket}
    (tmp_path / "config.json").write_text(json.dumps({"DBConfig": {"Values": values}}))
    shutil.copy("/bin/sh", tmp_path / "mapserver")
    command = [tmp_path / "mapserver", "-c", "read line", "config.json"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, cwd=tmp_path) as server:
        if "unix_socket" in map_.url:  # a MySQL in a container is no process's on this machine
            with pytest.raises(Refused, match=f"process {server.pid} is configured"):
                map_.run(log)
        assert new_map().run(log).root


def test_right_to_manage_the_unit_is_checked_before_the_work(map_, log, unit):
    before = map_.fingerprint()
    unit.deny()
    with pytest.raises(Refused, match="may not stop and start"):
        map_.run(log)
    assert (map_.fingerprint(), unit.calls) == (before, [])


def test_root_of_another_program_is_a_problem_until_a_run_restarts_the_unit(
    map_, log, unit, start_map_server
):
    start_map_server()
    assert "redo_log" in problems(map_)
    assert ingest(map_, "db", "redo-log", "--json").json["was_off"]
    assert not problems(map_) & {"redo_log", "foreign_root"}
    ((root,),) = map_.sql("SELECT key32 FROM root")
    map_.sql("UPDATE ingest_state SET state = REPLACE(state, %s, %s)", root.hex(), sha(b"").hex())
    assert "foreign_root" in problems(map_)
    assert map_.run(log, limit_bundles=1).idle
    assert (unit.calls, "foreign_root" in problems(map_)) == (["stop", "start"], False)


def test_units_command_does_not_wait_for_a_start_that_serve_has_undone(map_, start_map_server):
    start_map_server()
    with map_.connect() as db:
        assert enable_redo_log(db)
    assert ingest(map_, "db", "redo-log", "--json").json["was_off"]


def test_ready_says_when_an_import_would_hold_the_start_up(map_, log):
    killed(FaultIn("coalesce"), lambda: map_.run(log, load="import"))
    assert not ingest(map_, "db", "ready", "--json").json["import_under_way"]
    with map_.connect() as db:
        take_lock(db)
        done = ingest(map_, "db", "ready", "--json")
    assert (done.json["ready"], done.json["import_under_way"]) == (True, True)
    assert "A run is importing" in done.stderr
    map_.run(log)
    assert map_.fingerprint() == ALL
