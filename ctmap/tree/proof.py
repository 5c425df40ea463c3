"""Proofs of presence and absence, in the map server's form."""

from dataclasses import dataclass

from ctmap.ids import ID_SIZE, digest
from ctmap.tree.batch import EMPTY, LEAF, LEVELS, Fetch, TreeDamaged, slots_of


@dataclass(frozen=True)
class Proof:
    siblings: list[bytes]  # from the bottom up
    key: bytes | None = None  # of the leaf where the path ends; None at an empty subtree
    value: bytes | None = None


def prove(root: bytes | None, key: bytes, fetch: Fetch) -> Proof:
    siblings: list[bytes] = []
    node = root
    while node:
        entries = slots_of(node, fetch([node]).get(node, b""))
        hashes = {slot: entry[:ID_SIZE] for slot, entry in entries.items()}
        leaves = {slot for slot, entry in entries.items() if entry[ID_SIZE] == LEAF}
        slot = 0
        for _ in range(LEVELS):
            if slot in leaves:
                return Proof(siblings, hashes.get(2 * slot + 1), hashes.get(2 * slot + 2))
            if len(siblings) == 256:
                raise TreeDamaged(node.hex())
            right = _bit(key, len(siblings))
            siblings.insert(0, hashes.get(2 * slot + 2 - right, EMPTY))
            slot = 2 * slot + 1 + right
            if slot not in hashes:
                return Proof(siblings)
        node = hashes[slot]
    return Proof(siblings)


def leads_to(root: bytes | None, key: bytes, proof: Proof) -> bool:
    """Whether the proof, hashed along the key's path, gives the root."""
    depth, node = len(proof.siblings), EMPTY
    if proof.key and proof.value:
        if int.from_bytes(key) >> 256 - depth != int.from_bytes(proof.key) >> 256 - depth:
            return False
        node = digest(proof.key + proof.value + bytes([(256 - depth) % 256]))
    for sibling in proof.siblings:
        depth -= 1
        node = digest(sibling + node if _bit(key, depth) else node + sibling)
    return node == (root or EMPTY)


def _bit(key: bytes, index: int) -> int:
    return key[index // 8] >> (7 - index % 8) & 1
