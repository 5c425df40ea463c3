"""Each step can be repeated, and whatever is left over can be cleaned up."""

import shutil
from dataclasses import replace
from pathlib import Path
from random import Random

import pytest

from common.errors import IngestError
from db.connection import Database
from db.errors import LockLost
from db.importing import (
    ImportFailed,
    Staging,
    attach,
    begin_shared,
    drop,
    drop_strays,
    exchange,
    is_exchanged,
    set_aside,
)
from db.importing.staging_tables import database_folder
from tests.support.importing import (
    Server,
    assert_like_sql,
    build,
    contents,
    database_on,
    rows_for,
)


def staging_names(db):
    tables = {name for (name,) in db.rows("SHOW TABLES LIKE 'ingest%'")}
    return tables | {file.stem for file in database_folder(db, None).glob("ingest*")}


@pytest.mark.parametrize("table", ["domains", "tree"])
def test_an_exchange_happens_once_also_after_a_twins(db, table, tmp_path):
    first, twin = (build(db, table, [(b"\x08", value)], tmp_path) for value in (b"1", b"2"))
    attach(db, first), attach(db, first)
    assert not is_exchanged(db, first)
    exchange(db, first), exchange(db, first)
    assert contents(db, table)[0] == [(b"\x08", b"1")]
    exchange(db, twin), exchange(db, first)
    assert contents(db, table)[0] == [(b"\x08", b"2")]
    assert contents(db, table, twin.name)[0] == [(b"\x08", b"1")]
    drop_strays(db)
    assert is_exchanged(db, twin)
    exchange(db, twin)
    with pytest.raises(ImportFailed, match="is gone"):
        exchange(db, first)


@pytest.mark.parametrize("table", ["certs", "tree"])
def test_the_smallest_file_has_the_seven_pages_that_crash_recovery_wants(db, table, tmp_path):
    staged = build(db, table, [], tmp_path)
    assert staged.size == 7 * db.variable("innodb_page_size")
    attach(db, staged), drop(db, staged.name)


def test_trees_next_id_follows_its_last(db, tmp_path):
    staged = build(db, "tree", rows_for(Random(1), "tree", 50), tmp_path)
    set_aside(db, staged, "next_tree"), set_aside(db, staged, "next_tree")
    db.write("REPLACE INTO next_tree (key32, value) VALUES ('new', '')")
    assert db.rows("SELECT COUNT(*), MAX(id) FROM next_tree") == ((51, 51),)
    db.write("DROP TABLE next_tree")


def test_an_open_reader_or_a_lost_lock_holds_an_exchange_back(db, tmp_path):
    staged, usual = build(db, "domains", [], tmp_path), db.variable("lock_wait_timeout")
    with Database(db.target) as reader:
        reader.rows("SELECT * FROM domains")
        with pytest.raises(IngestError, match="kept domains in use"):
            exchange(db, staged, patience=0)
    with Database(replace(db.target, lock="held by nobody")) as late, pytest.raises(LockLost):
        exchange(late, staged)
    assert not is_exchanged(db, staged)
    assert db.variable("lock_wait_timeout") == usual
    drop(db, staged.name)


def test_strays_go_and_nothing_else(db, tmp_path):
    drop_strays(db)
    with pytest.raises(KeyError), Staging(db, "certs", 1, tmp_path):
        raise KeyError
    assert not staging_names(db)
    built, attached, orphan = (build(db, "certs", [], tmp_path) for _ in range(3))
    attach(db, attached), begin_shared(db, "tree")
    db.write(f"DROP TABLE {orphan.name}")
    db.write("CREATE TABLE ingest_import_notes (note INT)")
    assert {built.name, orphan.name} < staging_names(db)
    drop_strays(db)
    assert staging_names(db) == {"ingest_import_notes"}
    with pytest.raises(ValueError, match="no staging table"):
        drop(db, "certs")
    db.write("DROP TABLE ingest_import_notes")


def test_files_that_are_left_do_not_stop_drop_database(server, tmp_path):
    with database_on(server, partitions=0) as db:
        folder = database_folder(db, None)
        begin_shared(db, "tree"), build(db, "certs", [], tmp_path)
    assert not folder.exists()


@pytest.mark.slow
def test_mysql_is_killed_with_files_at_every_step(tmp_path):
    random = Random(5)
    steps = ["certs", "domains", "domain_certs", "tree", "domain_payloads"]
    rows = {table: rows_for(random, table, 3000) for table in steps}
    with Server(tmp_path / "mysql") as server, database_on(server.target) as db:
        attach(db, small := build(db, "certs", [], tmp_path))
        db.write(f"INSERT INTO {small.name} (cert_id, expiration) VALUES ('a', NOW())")
        db.commit()
        staged = [build(db, table, rows[table], tmp_path) for table in steps]
        for about_to_be_imported in staged[1:3]:
            file = Path(about_to_be_imported.file)
            file.rename(file.with_suffix(".ibd"))
        attach(db, staged[3])
        exchange(db, staged[4])
        server.process.kill(), server.process.wait()
        server.start()
        db.__init__(db.target)
        assert (
            "MY-012134" not in (server.folder / "mysqld.log").read_text()
        )  # a file with too few pages
        assert db.value(f"SELECT COUNT(*) FROM {small.name}") == 1
        assert [is_exchanged(db, each) for each in staged] == [False] * 4 + [True]
        drop(db, staged.pop(2).name)
        for each in staged:
            exchange(db, each)
            assert_like_sql(db, random, each.table, rows[each.table])
        drop_strays(db)
        assert not staging_names(db)
    shutil.rmtree(tmp_path / "mysql")
