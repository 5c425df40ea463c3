"""Programs written against the release. They pass on it, so fix the product and not them."""

import json
import subprocess
import sys
from datetime import UTC, datetime

import pytest
from db.state import Job, State, Wave, read_state, write_state

from common.errors import Refused
from ctmap.logs import read_log
from db.connection import Database
from db.journal import read_journal
from db.lock import Busy
from db.target import target_from_url
from flows import maintenance, queries
from flows.request import make_request
from flows.run import run_logs
from flows.session import Session
from flows.settings import load_settings
from report.progress import Watcher
from report.store import load_runs
from tests.released.stories import CUT, FIRST, NAMES, PRUNED, SECOND, THIRD, WHOLE, damage
from tests.support.logs import write_log

LAUNCHING = """
import json, sys
from pathlib import Path

from flows.launch import launch
from flows.maintenance import verify_map
from flows.request import make_request
from flows.run import run_logs
from flows.session import Session
from flows.settings import load_settings
from report.progress import Watcher

if __name__ == "__main__":
    settings = load_settings()
    request = make_request(settings, [Path(sys.argv[1])])
    session = Session("run", settings, Watcher(), creates=True, folders=request.folders)
    launch(session, f"run {request.title}", lambda each: run_logs(each, request))
    verdict = launch(Session("verify", settings, Watcher(), writes=False), "verify", verify_map)
    print(json.dumps([session.record.status, session.record.rows, verdict.problems.listed()]))
"""


class Listener(Watcher):
    def __init__(self):
        self.tasks = []

    def as_task(self, name, label, work):
        self.tasks.append(name)
        return work()


@pytest.fixture
def log(tmp_path):
    return write_log(tmp_path / "source", FIRST, SECOND, THIRD)


@pytest.mark.slow
def test_program_that_builds_checks_prunes_and_empties_a_map(map_, log):
    flags, listener = map_.defaults | {"workers": 1, "db_workers": 1}, Listener()
    settings = load_settings(flags)
    request = make_request(settings, [log], until="load")
    with Session("run", settings, listener, creates=True, folders=request.folders) as session:
        session.run(lambda each: run_logs(each, request))
        assert (session.record.rows, session.record.expired) == (8, 1)
        assert [server.name for server in session.record.servers] == ["tiny"]
        assert session.context.db.value("SELECT COUNT(*) FROM dirty") == len(NAMES)
    with Session("smt", settings, listener) as session:
        session.run(maintenance.coalesce_dirty)
        session.run(maintenance.finish_tree)
        assert map_.fingerprint() == WHOLE.fingerprint()
        root = session.record.root
        damage(map_)
        verdict = session.run(lambda each: maintenance.verify_map(each, repair=True))
        assert verdict.repaired and not verdict.problems
    assert {"parse", "load", "coalesce", "tree"} <= set(listener.tasks)
    assert [each.command for each in load_runs(settings.data_folder / "runs")] == ["run", "smt"]

    with Database(target_from_url(map_.url)) as db:
        assert queries.status(db)["root"] == root
        assert queries.proof(db, NAMES[0])["valid"]
        assert list(queries.rejects(db, None, False)) == []
        source = load_settings(flags | {"source": str(log.parent)})
        assert queries.servers(db, source)["servers"][0]["ingested"] == 3

    with Session("prune", load_settings(flags | {"as_of": CUT}), Watcher()) as session:
        session.run(maintenance.prune)
        assert map_.fingerprint() == PRUNED.fingerprint()
        with pytest.raises(Busy) as refusal, Session("smt", settings, Watcher()):
            pass
        assert isinstance(refusal.value, Refused)


@pytest.mark.slow
def test_program_that_resets_a_map(new_map, log):
    map_ = new_map("myisam")
    map_.run(log)
    with Session("db reset", map_.settings(), Watcher(), creates=True) as session:
        session.run(lambda each: maintenance.reset(each, None))
        found = queries.status(session.context.db)
    assert (found["engine"], found["root"], found["servers"]) == ("myisam", None, [])


@pytest.mark.slow
def test_program_that_launches_flows(map_, log, prefect_api, tmp_path):
    (tmp_path / "program.py").write_text(LAUNCHING)
    environment = map_.environment(PREFECT_API_URL=prefect_api)
    printed = subprocess.check_output([sys.executable, "program.py", log], env=environment)
    assert json.loads(printed) == ["done", 8, []]
    assert map_.fingerprint() == WHOLE.fingerprint()


def test_program_that_reads_and_writes_the_state(map_, log):
    moment = datetime(2025, 1, 1, tzinfo=UTC)
    wave = Wave(number=3, log=read_log(log), as_of=moment, checksums=["a", "b", "c"])
    job = Job(signature="same command", first_wave=2, as_of=moment)
    cases = [
        ({"last_wave": 7, "root": "ab" * 32, "stopped_unit": "a.service", "job": job}, None),
        ({"wave": wave, "dirty_is_ours": True}, "wave 3 of tiny"),
        ({"prune_cut": moment}, "a prune"),
        ({"repairing": True, "rebuild_tree": True}, "a repair"),
        ({"myisam_crashed": True, "myisam_certs": 5, "myisam_server_start": 1.5}, "a repair"),
        ({"rebuild_tree": True}, "a tree update"),
        ({"adding_tree_rows": True, "last_tree_id": 9}, "a tree update"),
        ({"removing_tree_rows": True, "surveyed": True, "adopted": True}, "a tree update"),
    ]
    with Database(target_from_url(map_.url)) as db:
        assert read_state(db) == State()
        for values, unfinished in cases:
            assigned = State()
            for name, value in values.items():
                setattr(assigned, name, value)
            for state in (State(**values), assigned):
                write_state(db, state)
                db.commit()
                found = read_state(db)
                assert {name: getattr(found, name) for name in values} == values
                assert found.unfinished == unfinished


def test_program_that_asks_for_a_new_tree(map_, log):
    map_.run(log)
    with Database(target_from_url(map_.url)) as db:
        db.write("DELETE FROM tree ORDER BY key32 LIMIT 1")
        state = read_state(db)
        state.rebuild_tree = True
        write_state(db, state)
        db.commit()
    map_.smt()
    assert map_.fingerprint() == WHOLE.fingerprint()


def test_program_that_writes_the_state_keeps_what_it_does_not_know(map_, log):
    map_.run(log, sole_writer=True)
    with map_.connect() as db:
        write_state(db, read_state(db).model_copy(update={"last_wave": 7}))
        state = read_journal(db)
    assert (state.last_wave, state.sole_writer) == (7, True)
