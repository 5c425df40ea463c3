import json
import subprocess
from unittest import mock

import pytest
from sqlalchemy import make_url

from common.errors import IngestError, Refused
from db import dump
from tests.support.accounts import account
from tests.support.commands import ingest
from tests.support.faults import FaultIn, killed
from tests.support.logs import ca, cert, write_log
from tests.support.maps import Map

pytestmark = pytest.mark.slow

ISSUER = ca("issuer", shards=2)
HOSTILE = b"'; DROP TABLE certs; --\n\\! touch x\0\xff"
ROWS = [(cert(name, "www.all.example", shards=2), ISSUER) for name in (HOSTILE, "a.example")]


@pytest.fixture
def saved(map_, tmp_path):
    map_.run(write_log(tmp_path / "source", ROWS), link_looked_up=True)
    ingest(map_, "db", "backup", tmp_path / "backup")
    return tmp_path / "backup"


def test_restore_gives_the_map_its_ledger_its_setting_and_its_procedures(map_, saved, new_map):
    other = new_map()
    other.sql("DROP PROCEDURE prune_expired")
    assert other.problems(sample=True) == {"missing_procedure": 1}
    found = ingest(other, "db", "restore", saved, "--json").json
    assert found["root"] == map_.sql("SELECT key32 FROM root")[0][0].hex()
    assert other.fingerprint() == map_.fingerprint()
    assert not other.problems()
    assert other.run(*(saved.parent / "source").iterdir(), link_looked_up=True).idle


def test_restore_asks_first_and_no_writer_takes_one_that_was_killed(map_, saved):
    before = map_.fingerprint()
    with pytest.raises(Refused, match="holds a map"):
        ingest(map_, "db", "restore", saved)
    assert map_.fingerprint() == before
    killed(FaultIn("DROP TABLE", 3), lambda: ingest(map_, "db", "restore", saved, input="y\n"))
    with pytest.raises(Refused, match="restore was cut short"):
        map_.smt()
    ingest(map_, "db", "restore", saved)
    assert map_.fingerprint() == before


def test_damaged_backup_is_refused_and_none_is_written_over(map_, saved):
    with pytest.raises(Refused, match="holds a backup already"):
        ingest(map_, "db", "backup", saved)
    with pytest.raises(Refused, match="holds other files"):
        ingest(map_, "db", "backup", saved.parent)
    data, manifest = saved / "map.sql.gz", saved / "backup.json"
    later = json.dumps(json.loads(manifest.read_text()) | {"version": 2})
    for damage, message in (
        (lambda: data.write_bytes(data.read_bytes()[:-9]), "does not match its checksum"),
        (lambda: manifest.write_text(later), "later release"),
        (lambda: manifest.write_text("[]"), "is damaged"),
        (manifest.unlink, "cannot read backup"),
    ):
        damage()
        with pytest.raises(Refused, match=message):
            ingest(map_, "db", "restore", saved, "--yes")
    assert map_.count("certs") == 3


def test_unfinished_map_gives_no_backup(map_, tmp_path):
    map_.run(write_log(tmp_path / "source", ROWS), until="load")
    with pytest.raises(Refused, match="needs a finished map"):
        ingest(map_, "db", "backup", tmp_path / "backup")


def test_restore_notices_tables_that_do_not_give_the_root(new_map, tmp_path):
    map_ = new_map("myisam")
    map_.run(write_log(tmp_path / "source", ROWS))
    map_.sql("DELETE FROM domain_payloads LIMIT 1")
    ingest(map_, "db", "backup", tmp_path / "backup")
    with pytest.raises(IngestError, match="do not give the backup's root"):
        ingest(map_, "db", "restore", tmp_path / "backup", "--yes")


def test_reader_with_an_odd_password_backs_up_and_no_process_shows_it(map_, tmp_path):
    password = "p\"a\\s #s'w\nörd"
    map_.run(write_log(tmp_path / "source", ROWS))
    with (
        account(map_, f"SELECT ON {map_.target.database}.*") as (as_admin, url),
        mock.patch.object(dump.subprocess, "Popen", wraps=subprocess.Popen) as started,
    ):
        as_admin("ALTER USER `o'dd` IDENTIFIED BY %s", password)
        reader = Map(make_url(url).set(password=password).render_as_string(False), tmp_path)
        ingest(reader, "db", "backup", tmp_path / "backup")
        assert not reader.problems()  # it cannot see the procedures, which is no loss
    assert "--single-transaction" in str(started.call_args_list)
    assert "örd" not in f"{started.call_args_list} {(tmp_path / 'backup/backup.json').read_text()}"
