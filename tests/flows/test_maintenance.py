import json
from pathlib import Path

import pytest

from answers.proof import proof
from db.schema import own_tables
from stages.reset import reset
from tests.support.fingerprint import expected
from tests.support.logs import SOON, Model, ca, cert, sha, tangled_bundles, write_log

pytestmark = pytest.mark.slow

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


@pytest.fixture
def log(tmp_path):
    return write_log(tmp_path / "source", ROWS)


def as_fpki_left_it(map_, *statements):
    for statement in (f"DROP TABLE {', '.join(table.name for table in own_tables())}", *statements):
        map_.sql(statement)


@pytest.mark.parametrize("engine", ["innodb", "myisam"])
def test_prune_keeps_expired_ancestors_and_ends_on_a_loop(new_map, engine):
    map_ = new_map(engine)
    map_.run(CHAINS)
    map_.prune()
    assert map_.fingerprint() == expected(CHAINS / "expected-linked.tsv")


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
    map_.run(tile, as_of="2010-01-01", link_looked_up=False)
    for right in json.loads((tile / "proofs.json").read_text()):
        with map_.connect() as db:
            found = proof(db, right["name"].encode())
        assert found["valid"]
        assert (found["present"], found["root"]) == (right["present"], right["root"])
        assert found["proof"] == right["siblings"]
    root = "8d2c777cfde6399e8889850d11e939d98aad737a4e832e366f04ca0c22e57f23"
    assert map_.prune(as_of="2025-07-05T23:59:59Z").root == root


def test_policies_are_coalesced_and_kept(map_, shared):
    tile = shared / "real" / "static-ct-tile"
    map_.run(tile, as_of="2010-01-01", link_looked_up=False)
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
    map_.command(lambda session: reset(session.journal, None, None, print))
    assert map_.fingerprint() == Model().fingerprint()
    assert map_.run(log, engine="myisam").rows == len(ROWS)
