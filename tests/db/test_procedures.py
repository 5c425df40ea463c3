"""The map server's daily update must give the tables that our own rules give."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.support.fingerprint import expected
from tests.support.logs import NOW, SOON, Model, tangled_bundles, write_log

CHAINS = Path(__file__).parents[1] / "cases" / "chains"


@pytest.fixture
def map_(new_map):
    """One that lets the map server's updates in."""
    shared_map = new_map()
    shared_map.defaults["sole_writer"] = False
    return shared_map


def calc_dirty_domains(map_, chunk=2):
    def one_shard(shard):
        sizes = []
        with map_.connect() as db:
            db.write("SET autocommit = 1")
            while not sizes or sizes[-1]:
                db.write("CALL calc_dirty_domains(%s, %s, @done)", shard, chunk)
                sizes.append(db.value("SELECT @done"))
        assert max(sizes) <= chunk
        return sum(sizes)

    with ThreadPoolExecutor(32) as pool:
        return sum(pool.map(one_shard, range(32)))


def prune_expired(map_, cut, now=None):
    """MySQL's clock stands at the cut, or at `now`."""
    with map_.connect() as db:
        db.write("SET timestamp = %s", now or cut)
        db.write("CALL prune_expired(%s)", datetime.fromtimestamp(cut, UTC))
        db.commit()


@pytest.mark.parametrize("seed", [21, 22])
def test_procedures_follow_the_model(map_, tmp_path, seed):
    bundles = tangled_bundles(seed)
    log, model = write_log(tmp_path / "source", *bundles), Model().run(*bundles)
    map_.run(log, until="load")
    assert calc_dirty_domains(map_) == map_.count("dirty") > 0
    assert map_.fingerprint()[:4] == model.fingerprint()[:4]
    prune_expired(map_, SOON + 1)
    assert calc_dirty_domains(map_) > 0
    assert map_.fingerprint()[:4] == model.prune(SOON + 1).fingerprint()[:4]
    map_.smt()
    assert map_.fingerprint() == model.fingerprint()
    assert map_.run(log).rows == 100  # the cut was recorded


def test_procedures_end_on_a_loop_of_parents(map_):
    map_.run(CHAINS, until="load")
    calc_dirty_domains(map_)
    assert map_.fingerprint()[:4] == expected(CHAINS / "expected-linked.tsv")[:4]
    prune_expired(map_, NOW)
    calc_dirty_domains(map_)
    assert map_.fingerprint()[:4] == expected(CHAINS / "expected-linked.tsv")[:4]


def test_procedure_coalesces_policies(map_, shared):
    tile = shared / "real" / "static-ct-tile"
    map_.run(tile, as_of="2010-01-01", link_looked_up=False)
    for statement in (tile / "policies.sql").read_text().split(";")[:-1]:
        map_.sql(statement)
    assert calc_dirty_domains(map_) == 2
    assert map_.fingerprint()[:4] == expected(tile / "expected-with-policies.tsv")[:4]
