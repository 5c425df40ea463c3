import shutil

import pytest

from common.errors import Refused
from db.coverage import url_hashes
from flows.remove import remove
from tests.support.faults import FaultIn, killed
from tests.support.logs import NOW, SOON, Model, ca, cert, sha, tangled_bundles, write_log

pytestmark = pytest.mark.slow

A, B, C = (f"https:__ct.example.org_{name}" for name in "abc")
ROOT, OLD, NEW = (ca(name, shards=2) for name in ("root", "old root", "new root"))
ISSUER, ONLY_A = ca("issuer", shards=2), ca("only in a", shards=2)
SHARED, FIRST, SECOND = (cert(name, "all.example", shards=2) for name in ("s.ex", "a.ex", "b.ex"))
# Log a gives the issuer its parent, and has it as an entry of its own.
ROWS_A = [(SHARED, ISSUER, OLD), (FIRST, ONLY_A, ROOT), (ISSUER, OLD)]
ROWS_B = [(SECOND, ISSUER, NEW), (SHARED, ISSUER, OLD)]


def take_out(map_, source, name="a", accept_loss=False):
    parameters = {"server": name, "accept_loss": accept_loss}
    return map_.flow(remove, parameters=parameters, source=str(source))


def positions(map_):
    return dict(map_.sql("SELECT url_hash, size FROM ctlog_server_last_status"))


@pytest.fixture
def source(map_, tmp_path):
    source = tmp_path / "source"
    map_.run(write_log(source, ROWS_A, folder=A), write_log(source, ROWS_B, folder=B))
    return source


def as_another_writer(map_, rows, tmp_path):
    """Certificates and a root of which neither the ledger nor the journal knows."""
    (state,) = map_.sql("SELECT state FROM ingest_state")
    map_.run(write_log(tmp_path / "elsewhere", rows, folder=C))
    for table in ("ingest_bundles", "ingest_logs"):
        map_.sql(f"DELETE FROM {table} WHERE log = %s", C)
    map_.sql("UPDATE ingest_state SET state = %s", *state)


@pytest.mark.parametrize("engine", ["innodb", "myisam"])
def test_map_becomes_that_of_the_other_logs_in_their_order(new_map, tmp_path, engine):
    map_, source, bundles = new_map(engine), tmp_path / "source", tangled_bundles(5, 3, 20)
    rows = dict(zip((A, C, B), bundles, strict=True))
    map_.run(*(write_log(source, each, folder=folder) for folder, each in rows.items()))
    assert Model().run(rows[C], rows[B]).parents != Model().run(rows[B], rows[C]).parents
    shutil.rmtree(source / A)
    take_out(map_, source)
    assert map_.fingerprint() == Model().run(rows[C], rows[B]).fingerprint()
    assert positions(map_) == dict.fromkeys([*url_hashes(B), *url_hashes(C)], 20)
    assert not map_.verify(bundles=True, source=str(source)).problems


def test_last_log_leaves_only_the_policies(map_, source):
    policy, domain = sha(b"policy"), sha(b"a.ex")
    map_.sql("INSERT INTO policies VALUES (%s, DEFAULT, NULL, '2040-01-01', 'policy')", policy)
    map_.sql("INSERT INTO domain_policies VALUES (%s, DEFAULT, %s)", domain, policy)
    map_.sql("INSERT INTO dirty (domain_id) VALUES (%s)", domain)
    map_.smt()
    take_out(map_, source)
    take_out(map_, source, "b")
    payloads = map_.sql("SELECT domain_id, cert_ids, policy_ids FROM domain_payloads")
    assert payloads == [(domain, None, policy)]
    assert not any(map(map_.count, ("certs", "domain_certs", "ingest_bundles", "ingest_issuers")))
    assert not map_.problems()


@pytest.mark.parametrize("ending_in_a", [True, False])
def test_prune_counts_by_the_parents_that_remain(map_, tmp_path, ending_in_a):
    source, ending = tmp_path / "source", ca("ending", expiry=SOON)
    first, second = (ending, ROOT) if ending_in_a else (ROOT, ending)
    rows = [(SHARED, second), (SECOND, ROOT)]
    map_.run(write_log(source, [(SHARED, first)], folder=A), write_log(source, rows, folder=B))
    map_.prune(as_of="2027-06-01")
    take_out(map_, source)
    assert map_.fingerprint() == Model().run(rows).prune(NOW + 10**7).fingerprint()


def test_missing_bundles_refuse_until_the_loss_is_accepted(map_, source):
    before = map_.fingerprint()
    with pytest.raises(Refused, match="no log named x"):
        take_out(map_, source, "x")
    (source / B / "bundled" / "0-1.gz").write_bytes(b"other")
    with pytest.raises(Refused, match=r"b: bundled/0-1\.gz has changed"):
        take_out(map_, source)
    assert map_.fingerprint() == before
    take_out(map_, source, accept_loss=True)
    assert (map_.count("certs"), map_.count("ingest_bundles"), positions(map_)) == (0, 0, {})


def test_certificates_of_another_writer_refuse_until_the_loss_is_accepted(map_, source, tmp_path):
    as_another_writer(map_, [(cert("fetched.example"), ROOT)], tmp_path)
    before = map_.fingerprint()
    with pytest.raises(Refused, match="holds 1 certificate that no ingested bundle has"):
        take_out(map_, source)
    shutil.rmtree(source / A)
    with pytest.raises(Refused, match="no telling"):
        take_out(map_, source)
    assert map_.fingerprint() == before
    take_out(map_, source, accept_loss=True)
    assert map_.fingerprint() == Model().run(ROWS_B).fingerprint()
    assert positions(map_) == dict.fromkeys(url_hashes(B), 2)


@pytest.mark.parametrize("place", ["UPDATE certs", "DELETE FROM ingest_bundles", "DELETE tree"])
def test_any_writer_finishes_a_removal_that_was_killed(map_, source, place):
    killed(FaultIn(place), lambda: take_out(map_, source))
    take_out(map_, source) if place == "DELETE tree" else map_.smt()
    assert map_.fingerprint() == Model().run(ROWS_B).fingerprint()
    assert not map_.problems()


def test_bundles_that_go_during_a_removal_cost_nothing_of_their_log(map_, source):
    killed(FaultIn("DELETE FROM ingest_bundles"), lambda: take_out(map_, source))
    (source / B).rename(source.parent / "away")
    map_.smt()
    assert "a is not removed" in map_.heard
    assert map_.problems() == {"distrusted_bundle": 1}
    (source.parent / "away").rename(source / B)
    take_out(map_, source)
    assert map_.fingerprint() == Model().run(ROWS_B).fingerprint()
