"""No snapshot that is older than an import reaches its rows, which would crash MySQL."""

import secrets
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from random import Random

import pytest
from pymysql import MySQLError

from db.connection import Database
from db.importing import ImportFailed, attach, exchange
from tests.support.faults import FaultIn
from tests.support.importing import build, database_on, rows_for
from tests.support.prefect import eventually

ROWS = rows_for(Random(1), "domains", 300)
BY_NAME = "SELECT domain_name FROM domains FORCE INDEX (domain_name)"
IMPORT = "ALTER TABLE * IMPORT TABLESPACE"


@pytest.fixture
def db(server):
    with database_on(server) as db:
        yield db


@pytest.fixture
def staged(db, tmp_path):
    return build(db, "domains", ROWS, tmp_path)


@pytest.fixture
def reader(db):
    with Database(db.target) as reader:
        reader.rows("SET SESSION transaction_isolation = 'REPEATABLE-READ'")
        yield reader


def take_snapshot(reader):
    reader.rows("START TRANSACTION WITH CONSISTENT SNAPSHOT")


def waiting(db, start):
    sql = "SELECT COUNT(*) FROM information_schema.processlist WHERE state LIKE 'Waiting for%%lock'"
    return db.value(f"{sql} AND LOCATE(%s, info) = 1", start)


@contextmanager
def exchanging(db, staged, reader, target=None):
    """The reader's snapshot begins at the last moment, when the staging table is locked."""
    with (
        Database(target or db.target) as importer,
        ThreadPoolExecutor(1) as thread,
        FaultIn(IMPORT, action=lambda: take_snapshot(reader)).armed(),
    ):
        done = thread.submit(exchange, importer, staged, patience=60)
        eventually(lambda: db.value("SELECT IS_USED_LOCK('ingest: reading innodb_trx')"))
        try:
            yield importer, done
        finally:
            reader.rows("COMMIT")


def test_the_exchange_waits_for_the_snapshot_and_turns_its_queries_away(db, staged, reader):
    with exchanging(db, staged, reader) as (_, done):
        assert reader.rows(BY_NAME) == ()
        files = "SELECT * FROM information_schema.files"
        for query in ("SELECT * FROM {}", "SELECT COUNT(*) FROM {}", "HANDLER {} OPEN", files):
            with pytest.raises(MySQLError, match="interrupted"):
                reader.rows(query.format(staged.name))
        assert not done.done()
    done.result()
    assert len(reader.rows(BY_NAME)) == len(ROWS)


def test_an_importer_that_dies_takes_its_table_along(db, staged, reader):
    with exchanging(db, staged, reader) as (importer, done):
        db.rows(f"KILL {importer._link.thread_id()}")
        assert done.exception(60)  # by now it has closed all its connections
        with pytest.raises(MySQLError, match="doesn't exist"):
            reader.rows(f"SELECT * FROM {staged.name}")


def test_a_snapshot_that_stays_open_costs_the_import(db, staged, reader):
    take_snapshot(reader)
    with pytest.raises(ImportFailed, match=f"connection {reader.value('SELECT CONNECTION_ID()')}"):
        exchange(db, staged, patience=0.5)
    with pytest.raises(MySQLError, match="doesn't exist"):
        reader.rows(f"SELECT * FROM {staged.name}")


def test_an_import_gives_way_to_a_query_that_it_may_not_end(db, staged, reader):
    user = f"u{secrets.token_hex(4)}"
    db.write(f"CREATE USER {user}")
    db.write(f"GRANT PROCESS ON *.* TO {user}")
    db.write(f"GRANT ALL ON `Import-%`.* TO {user}")
    target = replace(db.target, arguments=db.target.arguments | {"user": user})
    with exchanging(db, staged, reader, target) as (_, done):
        with pytest.raises(MySQLError, match="doesn't exist"):
            reader.rows(f"SELECT * FROM {staged.name}")
        with pytest.raises(ImportFailed, match="CONNECTION_ADMIN"):
            done.result(60)
    db.write(f"DROP USER {user}")


def test_a_global_read_lock_that_comes_between_goes_first(db, staged, reader, monkeypatch):
    write, flushed = Database.write, []

    def lock_all():
        reader.rows("FLUSH TABLES WITH READ LOCK")
        reader.rows("UNLOCK TABLES")

    def write_then_flush(connection, sql):
        write(connection, sql)
        if sql.startswith("LOCK TABLES") and not flushed:
            flushed.append(thread.submit(lock_all))
            eventually(lambda: waiting(connection, "FLUSH"))

    with ThreadPoolExecutor(1) as thread, monkeypatch.context() as patch:
        patch.setattr(Database, "write", write_then_flush)
        attach(db, staged)
    flushed[0].result()
    assert db.value(f"SELECT COUNT(*) FROM {staged.name}") == len(ROWS)
