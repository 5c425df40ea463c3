import shutil
from types import SimpleNamespace

import pytest

from common.errors import IngestError, Refused
from flows import upkeep
from report.store import load_runs
from tests.flows.test_maintenance import (
    ISSUER,
    ISSUER_ID,
    LEAF_ID,
    OTHER,
    RIGHT,
    ROWS,
    STRAY,
    A,
    as_fpki_left_it,
)
from tests.support.logs import Model, ca, write_log

DAMAGE = {
    f"UPDATE certs SET expiration = '2099-01-01' WHERE cert_id = {LEAF_ID}": "wrong_expiration",
    f"UPDATE certs SET payload = 'x' WHERE cert_id = {ISSUER_ID}": "damaged_certificate",
    f"DELETE FROM certs WHERE cert_id = {ISSUER_ID}": "missing_parent",
    f"DELETE FROM domain_certs WHERE domain_id = {A}": "missing_link",
    f"DELETE FROM domain_certs WHERE cert_id = {LEAF_ID}": "missing_link",
    f"INSERT INTO domain_certs (domain_id, cert_id) VALUES ({A}, {STRAY})": "dangling_link",
    f"INSERT INTO domain_policies (domain_id, policy_id) VALUES ({A}, {STRAY})": "dangling_link",
    f"INSERT INTO domain_certs (domain_id, cert_id) VALUES ({A}, {ISSUER_ID})": "stray_link",
    f"DELETE FROM domains WHERE domain_id = {A}": "missing_domain",
    f"UPDATE domains SET domain_name = 'x' WHERE domain_id = {A}": "missing_domain",
    f"INSERT INTO domains (domain_id, domain_name) VALUES ({STRAY}, 'stray')": "stray_domain",
    f"DELETE FROM domain_payloads WHERE domain_id = {A}": "wrong_payload",
    f"UPDATE domain_payloads SET cert_ids = {LEAF_ID} WHERE domain_id = {A}": "wrong_payload",
    f"UPDATE domain_payloads SET cert_ids_id = {STRAY} WHERE domain_id = {A}": "wrong_payload",
    f"INSERT INTO domain_payloads (domain_id, cert_ids) VALUES ({STRAY}, {A})": "wrong_payload",
    "DELETE FROM tree ORDER BY key32 LIMIT 1": "missing_tree_row",
    "UPDATE tree SET value = REVERSE(value) ORDER BY key32 LIMIT 1": "wrong_tree_row",
    f"INSERT INTO tree (key32, value) VALUES ({STRAY}, 'x')": "stray_tree_row",
    f"UPDATE root SET key32 = {STRAY}": "wrong_root",
    "DELETE FROM root": "wrong_root",
    f"INSERT INTO dirty (domain_id) VALUES ({A})": "dirty",
}


@pytest.fixture
def log(tmp_path):
    return write_log(tmp_path / "source", ROWS)


@pytest.mark.parametrize(("statement", "kind"), DAMAGE.items(), ids=list(DAMAGE.values()))
@pytest.mark.slow
def test_verify_names_the_damage_and_repair_undoes_it(map_, log, statement, kind):
    map_.run(log)
    map_.sql(statement)
    verdict = map_.verify(repair=True)
    assert kind in verdict.repaired.counts
    assert not verdict.problems
    assert map_.fingerprint() == RIGHT


def test_restored_issuer_has_the_parent_that_won(map_, tmp_path):
    bundles = ROWS[:1], [(OTHER, ISSUER, ca("Other Root"))]
    map_.run(write_log(tmp_path / "source", *bundles), wave_bundles=1)
    map_.sql(f"DELETE FROM certs WHERE cert_id = {ISSUER_ID}")
    assert map_.problems(repair=True) == {}
    assert map_.fingerprint() == Model().run(*bundles).fingerprint()


def test_verify_changes_nothing(map_, log):
    map_.run(log)
    as_fpki_left_it(map_, f"DELETE FROM domain_certs WHERE domain_id = {A}")
    before = map_.fingerprint(), map_.sql("SHOW TABLES")
    assert map_.problems() == {"missing_link": 1, "stray_domain": 1, "wrong_payload": 1}
    assert (map_.fingerprint(), map_.sql("SHOW TABLES")) == before


def test_damaged_leaf_keeps_its_links_until_it_is_read_again(map_, log):
    map_.run(log)
    map_.sql(f"UPDATE certs SET payload = 'x' WHERE cert_id = {LEAF_ID}")
    assert map_.problems(repair=True) == {"damaged_certificate": 1}
    assert map_.fingerprint()[1:] == RIGHT[1:]
    map_.run(log, force=True, on_duplicate="overwrite")
    assert map_.fingerprint() == RIGHT


@pytest.mark.parametrize(
    ("statement", "kind"),
    [
        ("UPDATE certs SET payload = 'x' LIMIT 1", "damaged_certificate"),
        (f"DELETE FROM domain_certs WHERE domain_id = {A}", "missing_link"),
        (f"UPDATE domain_payloads SET cert_ids = {LEAF_ID} LIMIT 1", "wrong_payload"),
        ("DELETE FROM tree ORDER BY key32 LIMIT 1", "wrong_proof"),
    ],
)
@pytest.mark.slow
def test_sample_finds_damage_among_its_rows(map_, log, statement, kind):
    map_.run(log)
    assert map_.problems(sample=True) == {}
    map_.sql(statement)
    assert kind in map_.problems(sample=True)


def test_verify_that_finds_damage_has_failed_in_its_report(map_, log):
    map_.run(log)
    map_.sql(f"DELETE FROM domains WHERE domain_id = {A}")
    map_.verify(command="verify")
    [record] = (r for r in load_runs(map_.folder / "data" / "runs") if r.command == "verify")
    assert record.status == "failed"
    report = " ".join(map_.cli("report", record.id).stdout.split())
    assert "failed" in report and "The map is not sound" in report


@pytest.mark.parametrize("choice", [{}, {"repair": True}, {"bundles": True}], ids=str)
@pytest.mark.slow
def test_verify_refuses_when_scratch_space_is_short(map_, log, monkeypatch, choice):
    map_.run(log)
    map_.sql("ANALYZE TABLE domain_certs, domains, domain_payloads")
    map_.sql(f"DELETE FROM domains WHERE domain_id = {A}")
    before = map_.fingerprint()
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**6))
    with pytest.raises(Refused, match=r"needs about [\d.]+ kB.*keep_free.*MB free.*--scratch"):
        map_.verify(keep_free="999kB", **choice)
    assert map_.fingerprint() == before
    assert not map_.verify(repair=True, keep_free="500kB").problems


def test_tree_is_built_again_once_there_is_scratch_space(map_, log):
    map_.run(log)
    map_.sql("DELETE FROM root")
    with pytest.raises(IngestError, match=r"Building the tree again needs about.*--scratch"):
        map_.flow(upkeep.smt, keep_free=10**18)
    map_.smt()
    assert map_.fingerprint() == RIGHT
