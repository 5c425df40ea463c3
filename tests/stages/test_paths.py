"""Reading the tree's paths in hash order gives the same map as reading them one by one."""

from datetime import UTC, datetime

import pytest

from db.tree import Batches
from stages import nodes
from tests.support.logs import FUTURE, SOON, Model, ca, cert, write_log

pytestmark = pytest.mark.slow

ISSUER = ca("Issuer")
# Enough names that many share their first 16 bits, and some their first 24.
BUNDLES = [
    [
        (cert(*(f"{wave}-{row}-{n}.example" for n in range(40)), expiry=expiry), ISSUER)
        for row, expiry in enumerate([SOON, FUTURE] * 75)
    ]
    for wave in range(2)
]


@pytest.fixture(autouse=True)
def _always(monkeypatch):
    monkeypatch.setattr("stages.paths.FEWEST_KEYS", 1)


@pytest.fixture
def log(tmp_path):
    return write_log(tmp_path / "source", *BUNDLES)


def test_subtrees_need_no_lookup_of_their_own(map_, log, monkeypatch):
    looked_up, handed_over = set(), set()

    class Watched(Batches):
        def __call__(self, hashes):
            looked_up.update(set(hashes) - self.row_ids.keys())
            return super().__call__(hashes)

        def unpack(self, hashes, packed):
            handed_over.update(hashes)
            super().unpack(hashes, packed)

    map_.run(log, limit_bundles=1)
    before = {node for (node,) in map_.sql("SELECT key32 FROM tree")}
    monkeypatch.setattr(nodes, "Batches", Watched)
    map_.run(log)
    assert map_.fingerprint() == Model().run(*BUNDLES).fingerprint()
    replaced = before - {node for (node,) in map_.sql("SELECT key32 FROM tree")}
    assert len(handed_over) > 50
    assert handed_over == replaced - looked_up
    assert len(looked_up) <= 1 + 16 + 256 + 4096  # the top, above the subtrees
    assert map_.scratch_files() == []


def test_tree_that_lacks_rows_is_built_again(map_, log):
    map_.run(log, limit_bundles=1)
    map_.sql("DELETE FROM tree WHERE LENGTH(value) = 70")  # the leaves' own batches
    map_.run(log)
    assert "is built again" in map_.heard
    assert map_.fingerprint() == Model().run(*BUNDLES).fingerprint()


def test_names_that_leave_the_tree(map_, log):
    map_.run(log)
    map_.prune(as_of=datetime.fromtimestamp(SOON + 1, UTC))
    assert map_.fingerprint() == Model().run(*BUNDLES).prune(SOON + 1).fingerprint()
