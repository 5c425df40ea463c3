"""What a run outlasts, and when it gives up."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import stages.intent
from common.errors import IngestError
from ctmap.sorted_runs import ScratchLost
from runtime.database import Server
from stages import retries
from stages.job import advance
from stages.stage import Job
from tests.support.faults import FaultIn, FaultsInTurn, lost_connection
from tests.support.logs import Model, tangled_bundles, write_log
from tests.support.prefect import eventually

BUNDLES = tangled_bundles(61, 1)


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.setattr(retries, "PAUSES", [0])
    return write_log(tmp_path / "source", *BUNDLES)


def test_waiting_for_the_server_uses_up_no_retry(map_, log, monkeypatch):
    connect, refusals = Server.connect, []

    def connect_late(server):
        if fault.fired and len(refusals) < 3:
            refusals.append(lost_connection())
            raise refusals[-1]
        return connect(server)

    monkeypatch.setattr(Server, "connect", connect_late)
    with FaultIn("coalesce: LOAD DATA", 2, error=lost_connection).armed() as fault:
        record = map_.run(log, db_workers=1)
    assert len(refusals) == 3
    assert [stage.name for stage in record.work].count("load") == 1
    assert map_.fingerprint() == Model().run(*BUNDLES).fingerprint()


def test_progress_renews_the_retries(map_, log):
    with FaultsInTurn("load", "coalesce", "tree").armed() as fault:
        assert map_.run(log, db_workers=1).status == "done"
    assert not fault.points


def test_run_without_progress_gives_up(map_, log):
    with FaultsInTurn(*["load"] * 3).armed() as fault, pytest.raises(IngestError, match="2013"):
        map_.run(log, db_workers=1)
    assert len(fault.points) == 1


def test_failed_job_waits_for_its_siblings(map_):
    has_begun, ended = threading.Event(), []

    def is_told_to_stop():
        try:
            advance(0)
        except ScratchLost:
            return True
        return False

    def work(fails):
        if fails:
            assert has_begun.wait(60)
            raise IngestError("A job failed.")
        has_begun.set()
        ended.append(eventually(is_told_to_stop))

    with map_.running(workers=2) as run:
        run.open()
        assert isinstance(run.workspace.workers.executor, ThreadPoolExecutor)
        with run.stage("parse") as stage:
            with pytest.raises(IngestError, match="A job failed"):
                stage.spread(work, [Job(lambda: [True]), Job(lambda: [False])])
            assert ended == [True]


def test_run_gives_up_beside_a_writer_that_keeps_changing_the_root(map_, log, monkeypatch):
    was_crossed, roots = stages.intent.was_crossed, []

    def after_another_write(journal):
        roots.append(len(roots).to_bytes(32))
        assert len(roots) < 20, "the run starts over for ever"
        journal.db.write("DELETE FROM root")
        journal.db.write("INSERT INTO root (key32) VALUES (%s)", roots[-1])
        journal.db.commit()
        return was_crossed(journal)

    with monkeypatch.context() as patch, pytest.raises(IngestError, match="Stop that program"):
        patch.setattr(stages.intent, "was_crossed", after_another_write)
        map_.run(log)
    assert "Starting over" in map_.heard
    map_.run(log)
    assert map_.fingerprint() == Model().run(*BUNDLES).fingerprint()
