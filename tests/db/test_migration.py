"""A map of schema version 1 can be read as it is, and is brought up to date by the first write."""

import os

import pytest

from answers import inventory
from answers.proof import proof
from db import ledger
from db.catalog import stored_procedures
from db.schema import own_tables
from db.setup import create_missing
from tests.db.test_ledger import ROWS, URL, sizes, status_of, write_rows
from tests.support.faults import Fault, killed, steps_of
from tests.support.logs import FOLDER, PAST, cert, sha, write_bundle, write_log

NO_COLON = FOLDER.replace(":", "")
OLD_PRUNE = """CREATE PROCEDURE prune_expired(IN cut DATETIME) BEGIN
  UPDATE ingest_bundles SET pruned_at = cut WHERE pruned_at IS NULL OR pruned_at < cut;
END"""
BACK_TO_VERSION_1 = (
    "DROP TABLE ingest_logs, ingest_pieces",
    "ALTER TABLE ingest_bundles DROP ingested, DROP covered, DROP earliest_expiry, "
    "DROP unfindable, DROP place",
    "ALTER TABLE ingest_findings MODIFY log VARBINARY(255) NOT NULL",
    "DROP PROCEDURE prune_expired",
    OLD_PRUNE,
    "DELETE FROM ctlog_server_last_status",
    f"INSERT INTO ctlog_server_last_status VALUES (X'{sha(URL).hex()}', 6, NULL)",
    "UPDATE ingest_bundles SET pruned_at = '2020-01-01'",
    f"UPDATE ingest_bundles SET log = '{NO_COLON}' WHERE bundle = 'bundled/5-5.gz'",
    f"INSERT INTO ingest_bundles SELECT '{NO_COLON}', bundle, 0, 0, 0, 9, 0, 0, 0, '', as_of, "
    "NULL, as_of FROM ingest_bundles WHERE bundle = 'bundled/0-1.gz'",
    "INSERT INTO ingest_findings VALUES "
    f"('{NO_COLON}', 'bundled/6-7.gz', 0, 'unreadable', 0, NULL, 'cut short')",
)


@pytest.fixture
def map_(new_map):
    return new_map(None)  # not one that other tests use again


@pytest.fixture
def log(map_, tmp_path):
    log = write_log(tmp_path / "source", ROWS[:2])
    write_rows(log, "2-4.gz", [2])
    write_bundle(log, 5, [(cert("old.example", expiry=PAST),)])
    map_.run(log)
    return log


def back_to_version_1(map_):
    for statement in BACK_TO_VERSION_1:
        map_.sql(statement)


def migrate(map_):
    with map_.connect() as db:
        create_missing(db, None)


def contents(map_):
    names = ("ingest_bundles", "ingest_findings", "ingest_logs", "ctlog_server_last_status")
    tables = [(map_.sql(f"SELECT * FROM {n}"), map_.sql(f"SHOW CREATE TABLE {n}")) for n in names]
    with map_.connect() as db:
        return tables, stored_procedures(db)


def test_old_map_reads_the_same_before_and_after(map_, log):
    (_, procedures), fingerprint = contents(map_), map_.fingerprint()
    back_to_version_1(map_)
    before = status_of(map_)
    assert (before["bundles"], before["covered"], before["gaps"]) == (3, 2, [(2, 4), (6, 7)])
    with map_.connect() as db:
        assert [each["reason"] for each in inventory.rejects(db, "tiny", False)] == ["cut short"]
    migrate(map_)
    assert (status_of(map_), sizes(map_), contents(map_)[1]) == (before, [2, 2], procedures)
    assert map_.sql("SELECT log, pruned_at IS NULL FROM ingest_bundles") == [
        (os.fsencode(FOLDER), cleared) for cleared in (0, 0, 1)
    ]
    assert [place.split()[0] for place, _ in steps_of(lambda: migrate(map_))] == ["USE"]
    assert [map_.run(log).rows for _ in range(2)] == [1, 0]  # the short bundle, once
    assert (sizes(map_), map_.fingerprint()) == ([3, 3], fingerprint)


@pytest.mark.slow
def test_migration_can_be_killed_at_each_write(map_, log):
    back_to_version_1(map_)
    steps = steps_of(lambda: migrate(map_))
    expected = contents(map_)
    for step in steps:
        back_to_version_1(map_)
        killed(Fault(step, after=True), lambda: migrate(map_))
        migrate(map_)
        assert contents(map_) == expected, step


def test_callers_keep_their_grant_and_a_foreign_procedure_stays(map_, log):
    back_to_version_1(map_)
    user = f"'{map_.target.database}'@'localhost'"
    map_.sql(f"CREATE USER {user}")
    map_.sql(f"GRANT EXECUTE ON PROCEDURE prune_expired TO {user}")
    grants = map_.sql(f"SHOW GRANTS FOR {user}")
    migrate(map_)
    assert map_.sql(f"SHOW GRANTS FOR {user}") == grants
    map_.sql("DROP PROCEDURE prune_expired")
    map_.sql("CREATE PROCEDURE prune_expired(IN cut DATETIME) DO 1")
    migrate(map_)
    assert contents(map_)[1]["prune_expired"] == "DO 1"


def test_map_with_only_fpkis_tables_can_be_read(map_, log):
    map_.sql(f"DROP TABLE {', '.join(table.name for table in own_tables())}")
    with map_.connect() as db:
        assert inventory.status(db)["servers"] == list(inventory.rejects(db, None, True)) == []
        assert ledger.entries(db, FOLDER) == ledger.totals(db, 0) == {}
        assert proof(db, b"n0.example")["present"]
