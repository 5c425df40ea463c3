import random
from itertools import groupby

import pytest

from ctmap.ids import NO_ID, id_array, id_list
from ctmap.tree.batch import TreeDamaged
from ctmap.tree.expand import step_down
from ctmap.tree.proof import Proof, leads_to, prove
from ctmap.tree.update import update_subtrees, update_top
from tests.support.naive_tree import naive_tree


class Tree:
    def __init__(self):
        self.root, self.rows, self.leaves = None, {}, {}

    def fetch(self, hashes):
        return {node: self.rows[node] for node in hashes if node in self.rows}

    def apply(self, changes, group_bits=5):
        grafts, results = [], []
        for _, group in groupby(sorted(changes), lambda k: int.from_bytes(k) >> 256 - group_bits):
            keys = list(group)
            values = id_array(changes[key] for key in keys)
            graft, rows = update_subtrees(self.root, id_array(keys), values, self.fetch)
            grafts.append(graft)
            results.append(rows)
        self.root, rows = update_top(self.root, grafts, self.fetch)
        results.append(rows)
        for rows in results:
            for node in id_list(rows.replaced):
                del self.rows[node]
        for rows in results:
            self.rows.update(zip(id_list(rows.hashes), rows.values, strict=True))
        self.leaves = {k: v for k, v in (self.leaves | changes).items() if v != NO_ID}
        assert (self.root, self.rows) == naive_tree(self.leaves)


def key_near(rng, keys):
    """Often a key that shares a long prefix with an earlier one."""
    if not keys or rng.random() < 0.25:
        return rng.choice([rng.randbytes(32)] * 8 + [bytes(32), b"\xff" * 32])
    free = rng.choice([1, 2, 4, 5, rng.randint(1, 256), *[rng.randint(228, 248)] * 8])
    return (int.from_bytes(rng.choice(keys)) ^ rng.getrandbits(free)).to_bytes(32)


@pytest.mark.parametrize("seed", range(30))
def test_any_changes_give_the_naive_tree_and_its_proofs(seed):
    rng, tree, keys = random.Random(seed), Tree(), []
    for _ in range(8):
        changes = {}
        for _ in range(rng.choice([0, 1, 2, 5, 40])):
            keys.append(key_near(rng, keys))
            changes[keys[-1]] = rng.choice([rng.randbytes(32), rng.randbytes(3) + bytes(29), NO_ID])
        share = rng.choice([0, 0.1, 0.5, 1])
        for key in tree.leaves:
            if rng.random() < share:
                changes[key] = rng.choice([NO_ID, NO_ID, rng.randbytes(32), tree.leaves[key]])
        tree.apply(changes, rng.choice([0, 5, 14]))
        for key in keys[-3:]:
            proof = prove(tree.root, key, tree.fetch)
            assert leads_to(tree.root, key, proof)
            assert (proof.value if proof.key == key else None) == tree.leaves.get(key)
    tree.apply(dict.fromkeys(tree.leaves, NO_ID))
    assert (tree.root, tree.rows) == (None, {})


def test_a_large_tree_survives_growing_and_shrinking():
    rng, tree = random.Random(1), Tree()
    tree.apply({b"\7" + rng.randbytes(31): rng.randbytes(32) for _ in range(3000)})
    tree.apply({b"\7" + rng.randbytes(31): rng.randbytes(32) for _ in range(300)})
    tree.apply(dict.fromkeys(rng.sample(sorted(tree.leaves), 3000), NO_ID))
    assert len(tree.leaves) == 300


def test_a_leaf_keeps_its_row_when_it_sinks_from_height_256_to_0():
    tree = Tree()
    tree.apply({bytes(32): b"a" * 32})
    first_root = tree.root
    tree.apply({bytes(31) + b"\1": b"b" * 32})
    assert first_root in tree.rows


def test_a_missing_row_is_named():
    tree = Tree()
    tree.apply({b"a" * 32: b"1" * 32, b"b" * 32: b"2" * 32})
    del tree.rows[tree.root]
    with pytest.raises(TreeDamaged, match=tree.root.hex()):
        tree.apply({b"c" * 32: b"3" * 32})


def test_a_forged_proof_fails():
    tree, key = Tree(), b"a" * 32
    tree.apply({key: b"1" * 32, b"b" * 32: b"2" * 32})
    proof = prove(tree.root, key, tree.fetch)
    assert not leads_to(tree.root, key, Proof(proof.siblings, key, b"9" * 32))
    assert not leads_to(tree.root, key, Proof(proof.siblings))
    assert not leads_to(tree.root, b"b" * 32, proof)


def random_tree(seed):
    rng, keys = random.Random(seed), []
    for _ in range(rng.choice([1, 2, 60])):
        keys.append(key_near(rng, keys))
    tree = Tree()
    tree.apply({key: rng.randbytes(32) for key in keys})
    return rng, tree, sorted(tree.leaves)


@pytest.mark.parametrize("seed", range(10))
def test_stepping_down_visits_the_batches_of_a_proof(seed):
    _, tree, keys = random_tree(seed)
    visited = []
    prove(tree.root, keys[0], lambda nodes: visited.extend(nodes) or tree.fetch(nodes))
    for level, (node, below) in enumerate(zip(visited[:64], [*visited[1:], NO_ID], strict=False)):
        assert id_list(step_down(id_array([node]), id_array(keys[:1]), 4 * level, tree.fetch)) == [
            below
        ]


def test_damaged_rows_never_give_another_error():
    damaged = 0
    for seed in range(300):
        rng, tree, keys = random_tree(seed % 20)
        rng.seed(seed)
        for node in rng.choices(list(tree.rows), k=3):
            value = bytearray(tree.rows[node])
            # The bitmap, a kind, or the first byte of a hash or key.
            at = rng.choice([0, 1, 2, 3, *range(36, len(value), 33), *range(4, len(value), 33)])
            value[at] ^= rng.choice([1, 2, 3, 0x81])
            tree.rows[node] = rng.choice([bytes(value), bytes(value), tree.rows[tree.root]])
        values = id_array(rng.choice([NO_ID, b"v" * 32]) for _ in keys[::2])
        try:
            graft, _ = update_subtrees(tree.root, id_array(keys[::2]), values, tree.fetch)
            update_top(tree.root, [graft], tree.fetch)
        except TreeDamaged:
            damaged += 1
    assert damaged > 50
