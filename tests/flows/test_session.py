"""The lock, the checks before a run, and what is retried."""

import shutil
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from pkgutil import resolve_name

import pytest
from pymysql import OperationalError
from sqlalchemy import make_url

from common.errors import IngestError, Refused
from db.connection import Database
from db.errors import LockLost
from tests.support.faults import FaultIn, lost_connection
from tests.support.logs import Model, tangled_bundles, write_log

BUNDLES = tangled_bundles(31, 2)
RIGHT = Model().run(*BUNDLES).fingerprint()


@pytest.fixture
def log(tmp_path):
    return write_log(tmp_path / "source", *BUNDLES)


@contextmanager
def global_variable(map_, name, value):
    ((before,),) = map_.sql(f"SELECT @@GLOBAL.{name}")
    map_.sql(f"SET GLOBAL {name} = {value}")
    try:
        yield
    finally:
        map_.sql(f"SET GLOBAL {name} = {before}")


@pytest.fixture
def user(map_):
    """Gives the URL of a new account with these grants."""

    def create(*grants):
        map_.sql("CREATE USER tester IDENTIFIED BY 'secret€'")
        for grant in grants:
            map_.sql(f"GRANT {grant.format(map_.target.database)} TO tester")
        return make_url(map_.url).set(username="tester", password="secret€").render_as_string(False)

    yield create
    map_.sql("DROP USER IF EXISTS tester")


def test_missing_database_is_created_with_fpkis_tables(new_map, log):
    map_ = new_map(None)
    with pytest.raises(Refused, match="There is no map"):
        map_.problems()
    map_.run(log)
    assert map_.fingerprint() == RIGHT
    definition = map_.sql("SHOW CREATE TABLE domain_certs")[0][1]
    for part in ("PRIMARY KEY (`domain_id`,`shard`,`cert_id`)", "KEY `cert_id`", "PARTITIONS 32"):
        assert part in definition
    assert len(map_.sql("SHOW PROCEDURE STATUS WHERE db = DATABASE()")) == 2


def test_second_run_is_refused_and_names_the_first(map_, log):
    def first(session):
        with pytest.raises(Refused, match=f"in use by `ingest test` .*run {session.record.id}"):
            map_.run(log)

    assert map_.command(first).status == "done"
    assert map_.run(log).rows == 50


def test_job_cannot_commit_once_the_lock_is_gone(map_):
    target = map_.command(lambda session: session.workspace.workers.target)
    map_.command(lambda session: None)  # waits until the server has let the first lock go
    with Database(target) as db, pytest.raises(LockLost):
        db.commit()


def test_lost_connection_is_retried(map_, log):
    with FaultIn("tree: LOAD DATA", 3, error=lost_connection).armed():
        assert map_.run(log, db_workers=1).rows == 50
    assert "Trying again" in map_.heard
    assert map_.fingerprint() == RIGHT


def test_deadlock_repeats_only_its_job(map_, log):
    with FaultIn(
        "load: LOAD DATA * certs", 3, error=lambda: OperationalError(1213, "Deadlock")
    ).armed() as fault:
        record = map_.run(log, db_workers=1)
    assert fault.fired
    assert [stage.name for stage in record.stages].count("load") == 1
    assert map_.fingerprint() == RIGHT


def test_full_table_is_not_retried_and_loses_nothing(map_, log):
    full = FaultIn(
        "coalesce: LOAD DATA", 2, error=lambda: OperationalError(1114, "The table is full")
    )
    with full.armed(), pytest.raises(IngestError, match="disk is full"):
        map_.run(log, db_workers=1)
    assert "Trying again" not in map_.heard
    map_.run(log)
    assert map_.fingerprint() == RIGHT


def test_full_scratch_disk_is_named_and_no_fault_of_the_bundle(map_, log, monkeypatch):
    def parse_bundles(*_):
        Path("/dev/full").write_text("a sorted run")

    with monkeypatch.context() as patch, pytest.raises(IngestError, match=r"--scratch .* is full"):
        patch.setattr("stages.parse.parse_bundles", parse_bundles)
        map_.run(log)
    assert map_.count("ingest_findings") == 0
    map_.run(log)
    assert map_.fingerprint() == RIGHT


def test_lack_of_memory_is_named(map_, log, monkeypatch):
    monkeypatch.setattr("stages.parse.parse_bundles", lambda *_: bytearray(1 << 60))
    with pytest.raises(IngestError, match=r"Out of memory.*--workers"):
        map_.run(log)


def flip_a_bit(folder, pattern):
    file = max(folder.glob(pattern), key=lambda each: each.stat().st_size)
    data = bytearray(file.read_bytes())
    data[len(data) // 2 if "certs" in pattern else -1] ^= 1
    file.write_bytes(data)


@pytest.mark.parametrize(
    ("before", "harm"),
    [
        ("load.load", shutil.rmtree),
        ("load.load", partial(flip_a_bit, pattern="*certs*")),
        ("coalesce.coalesce", partial(flip_a_bit, pattern="corrections*")),
    ],
    ids=["gone", "certificates", "corrections"],
)
def test_damaged_scratch_is_made_again(map_, log, monkeypatch, before, harm):
    original, calls = resolve_name(f"stages.{before}"), []

    def harmed(stage, *rest):
        if not calls:
            calls.append(harm(stage.scratch))
        return original(stage, *rest)

    monkeypatch.setattr(f"stages.{before}", harmed)
    record = map_.run(log)
    assert [stage.name for stage in record.stages].count("parse") == 2
    assert (map_.fingerprint(), record.rows) == (RIGHT, 50)


def test_grants_on_the_map_and_reload_are_enough(map_, log, user):
    map_.run(log, db=user("ALL ON {}.*", "RELOAD ON *.*"))
    assert map_.fingerprint() == RIGHT


@pytest.mark.parametrize(
    ("grants", "advice"),
    [("SELECT, INSERT ON {}.*", "lacks UPDATE.*GRANT ALL"), ("ALL ON {}.*", "GRANT RELOAD")],
)
def test_missing_grant_is_named(map_, log, user, grants, advice):
    with pytest.raises(Refused, match=advice):
        map_.run(log, db=user(grants))


def test_wrong_password_is_refused_and_not_shown(map_, log, user):
    with pytest.raises(Refused, match="user and password in --db") as refusal:
        map_.run(log, db=user().replace("secret", "hunter2"))
    assert "hunter2" not in str(refusal.value)


def test_redo_log_is_turned_back_on_or_the_run_is_refused(map_, log, user):
    url = user("ALL ON {}.*", "RELOAD ON *.*")
    map_.sql("ALTER INSTANCE DISABLE INNODB REDO_LOG")
    with pytest.raises(Refused, match="ALTER INSTANCE ENABLE INNODB REDO_LOG"):
        map_.run(log, db=url)
    map_.run(log, map_server_stopped=True)
    with map_.connect() as db:
        assert db.status("Innodb_redo_log_enabled") == "ON"


@pytest.mark.parametrize(("name", "value"), [("max_allowed_packet", 1 << 20), ("read_only", 1)])
def test_server_that_cannot_do_the_job_is_refused(map_, log, name, value):
    with global_variable(map_, name, value), pytest.raises(Refused, match=name):
        map_.run(log)
    assert map_.count("certs") == 0


def test_server_with_local_infile_off(map_, log):
    with global_variable(map_, "local_infile", 0):
        map_.run(log)
    assert "local_infile is off" in map_.heard
    assert map_.fingerprint() == RIGHT


def test_newer_schema_and_another_engine_are_refused(map_, log):
    map_.run(log)
    with pytest.raises(Refused, match="uses innodb, and --engine says myisam"):
        map_.run(log, engine="myisam")
    map_.sql("UPDATE ingest_state SET version = 99")
    with pytest.raises(Refused, match="schema version 99"):
        map_.run(log)


def test_large_run_on_a_server_with_default_sizes_gets_advice(map_, log, monkeypatch):
    map_.run(log)
    assert "slows a large run" not in map_.heard
    monkeypatch.setattr("runtime.wave_queue.WORTH_TUNING", 0)
    monkeypatch.setattr("db.preflight._SMALL", 1 << 40)
    map_.run(log, force=True)
    assert "SET PERSIST innodb_buffer_pool_size" in map_.heard
