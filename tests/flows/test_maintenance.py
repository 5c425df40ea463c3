import json
from pathlib import Path

import pytest

from db.schema import own_tables
from flows import maintenance
from runtime import queries
from tests.support.fingerprint import expected
from tests.support.logs import SOON, Model, ca, cert, sha, tangled_bundles, write_log

CHAINS = Path(__file__).parents[1] / "cases" / "chains"
ROOT, ISSUER = ca("Root"), ca("Issuer")
LEAF, OTHER = cert("a.example", "www.a.example"), cert("b.example")
ROWS = [
    (LEAF, ISSUER, ROOT),
    (OTHER, ISSUER, ROOT),
    *((cert(f"n{n}.example"), ROOT) for n in range(40)),
]
RIGHT = Model().run(ROWS).fingerprint()
A, LEAF_ID, ISSUER_ID = (f"X'{id_.hex()}'" for id_ in (sha(b"a.example"), LEAF.id, ISSUER.id))
STRAY = "UNHEX(SHA2('stray', 256))"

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


def as_fpki_left_it(map_, *statements):
    for statement in (f"DROP TABLE {', '.join(table.name for table in own_tables())}", *statements):
        map_.sql(statement)


@pytest.mark.parametrize(("statement", "kind"), DAMAGE.items(), ids=list(DAMAGE.values()))
def test_verify_names_the_damage_and_repair_undoes_it(map_, log, statement, kind):
    map_.run(log)
    map_.sql(statement)
    verdict = map_.command(lambda session: maintenance.verify_map(session, repair=True))
    assert kind in verdict.repaired.counts
    assert not verdict.problems
    assert map_.fingerprint() == RIGHT


def test_repair_says_that_a_certificate_may_be_lost(map_, log):
    map_.run(log)
    map_.sql(f"DELETE FROM certs WHERE cert_id = {LEAF_ID}")
    map_.problems(repair=True)
    assert "`ingest run --force` brings them back" in map_.heard
    map_.run(log, force=True)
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
def test_sample_finds_damage_among_its_rows(map_, log, statement, kind):
    map_.run(log)
    assert map_.problems(sample=True) == {}
    map_.sql(statement)
    assert kind in map_.problems(sample=True)


@pytest.mark.parametrize("engine", ["innodb", "myisam"])
def test_prune_takes_descendants_and_ends_on_a_loop(new_map, engine):
    map_ = new_map(engine)
    map_.run(CHAINS)
    map_.prune()
    assert map_.fingerprint() == expected(CHAINS / "expected-pruned.tsv")


def test_earlier_time_reads_again_what_a_prune_took(map_, tmp_path):
    bundles = tangled_bundles(11)
    log, model = write_log(tmp_path / "source", *bundles), Model().run(*bundles)
    map_.run(log)
    map_.prune(as_of=SOON + 1)
    assert map_.fingerprint() == model.prune(SOON + 1).fingerprint()
    assert map_.run(log, as_of=SOON + 1).rows == 0
    assert map_.run(log).rows == 100
    assert map_.fingerprint() == model.run(*bundles).fingerprint()


def test_pruning_everything_leaves_an_empty_map(map_, log):
    map_.run(log)
    assert map_.prune(as_of="2099-01-01").root is None
    assert map_.fingerprint() == Model().fingerprint()


def test_real_map_gives_the_map_servers_proofs_and_the_pruned_root(map_, shared):
    tile = shared / "real" / "static-ct-tile"
    map_.run(tile, as_of="2010-01-01")
    for right in json.loads((tile / "proofs.json").read_text()):
        with map_.connect() as db:
            found = queries.proof(db, right["name"].encode())
        assert found["valid"]
        assert (found["present"], found["root"]) == (right["present"], right["root"])
        assert found["proof"] == right["siblings"]
    root = "8d2c777cfde6399e8889850d11e939d98aad737a4e832e366f04ca0c22e57f23"
    assert map_.prune(as_of="2025-07-05T23:59:59Z").root == root


def test_policies_are_coalesced_and_kept(map_, shared):
    tile = shared / "real" / "static-ct-tile"
    map_.run(tile, as_of="2010-01-01")
    for statement in (tile / "policies.sql").read_text().split(";")[:-1]:
        map_.sql(statement)
    map_.smt()
    assert map_.fingerprint() == expected(tile / "expected-with-policies.tsv")
    map_.run(tile, as_of="2010-01-01", force=True)
    assert map_.fingerprint() == expected(tile / "expected-with-policies.tsv")
    assert map_.problems() == {}
    map_.prune(as_of="2099-01-01")
    assert map_.count("domains") == map_.count("domain_payloads") == map_.count("policies") == 2


@pytest.mark.parametrize(
    "damage",
    [
        ("DELETE FROM tree", "DELETE FROM root"),
        ("DELETE FROM root", f"INSERT INTO tree (key32, value) VALUES ({STRAY}, 'x')"),
        ("DELETE FROM tree ORDER BY key32 LIMIT 3",),
    ],
)
def test_smt_finishes_fpkis_half_written_tree(map_, log, damage):
    map_.run(log)
    as_fpki_left_it(
        map_,
        *damage,
        "INSERT INTO dirty (domain_id, coalesced) SELECT domain_id, 1 FROM domains LIMIT 9",
    )
    map_.smt()
    assert map_.fingerprint() == RIGHT


def test_run_rebuilds_a_tree_that_lacks_a_row_on_its_way(map_, tmp_path):
    log = write_log(tmp_path / "source", ROWS[1:], ROWS[:1])
    map_.run(log, limit_bundles=1)
    map_.sql("DELETE tree FROM tree JOIN root USING (key32)")
    map_.run(log)
    assert "built again" in map_.heard
    assert map_.fingerprint() == RIGHT


def test_parent_that_fpki_left_out_reaches_all_domains_below_it(map_, tmp_path):
    map_.run(write_log(tmp_path / "source", ROWS[:2]))
    as_fpki_left_it(
        map_,
        f"DELETE FROM certs WHERE cert_id = X'{ROOT.id.hex()}'",
        "INSERT INTO dirty (domain_id) SELECT domain_id FROM domains",
    )
    map_.smt()
    assert map_.problems() == {"missing_parent": 1}
    map_.run(write_log(tmp_path / "source", ROWS[2:], folder="later"))
    assert map_.fingerprint() == RIGHT


def test_empty_parent_counts_as_none(map_, log):
    map_.run(log)
    as_fpki_left_it(map_, "UPDATE certs SET parent_id = '' WHERE parent_id IS NULL")
    assert map_.problems() == {}
    map_.run(log)
    assert map_.fingerprint() == RIGHT


def test_prune_removes_the_links_that_fpkis_prune_left(map_, log):
    map_.run(log)
    as_fpki_left_it(map_, f"DELETE FROM certs WHERE cert_id = {LEAF_ID}")
    map_.prune()
    assert map_.fingerprint() == Model().run(ROWS[1:]).fingerprint()


def test_reset_empties_the_map_and_keeps_its_engine(new_map, log):
    map_ = new_map("myisam")
    map_.run(log)
    map_.command(lambda session: maintenance.reset(session, None))
    assert map_.fingerprint() == Model().fingerprint()
    assert map_.run(log, engine="myisam").rows == len(ROWS)
