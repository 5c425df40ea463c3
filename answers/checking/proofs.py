"""One element of a reply to `/getproof`, and what it proves."""

from base64 import b64decode
from dataclasses import dataclass
from typing import Any

from answers.checking.errors import BadAnswer
from common.text import printable
from ctmap.ids import ID_SIZE, digest
from ctmap.tree.batch import EMPTY
from ctmap.tree.proof import Proof, leads_to

_DEEPEST = 256


@dataclass(frozen=True)
class Domain:
    """A name's ids, which `proof` shows to be all that the root has for the name."""

    name: bytes
    root: bytes | None
    certificates: list[bytes]
    policies: list[bytes]
    proof: Proof
    element: Any  # as the server sent it

    @property
    def ids(self) -> list[bytes]:
        return self.certificates + self.policies

    @property
    def is_ambiguous(self) -> bool:
        """Whether the path ends at a node that could as well have its one child on the other side.

        `00 ‖ hash` and `hash ‖ 00` are the same bytes if they begin and end with 00. Anybody can
        turn such a node round, so it does not show a third party that the name is absent.
        """
        if self.proof.key or not (siblings := self.proof.siblings):
            return False
        is_right = int.from_bytes(digest(self.name)) >> _DEEPEST - len(siblings) & 1
        return siblings[0][0 if is_right else -1] == 0


def proved_domain(element: Any) -> Domain:
    """Raises BadAnswer, or one of MALFORMED. The root's signature is left to the caller."""
    entry, path = element["DomainEntry"], element["PoI"]
    name, root = entry["DomainName"].encode(), _hash(path["Root"])
    certificates, policies = _ids(entry["CertIDs"]), _ids(entry["PolicyIDs"])
    key, ids, siblings = digest(name), sorted(certificates + policies), path["Proof"] or []
    if len(siblings) > _DEEPEST:
        raise ValueError("too many siblings")
    siblings = [decoded(each) for each in siblings]
    if ids:
        proof = Proof(siblings, key, digest(b"".join(ids)))
    else:
        proof = Proof(siblings, _hash(path["ProofKey"]), _hash(path["ProofValue"]))
    # The tree hashes bytes with nothing between them, so other lengths could prove anything.
    is_formed = all(len(each) == ID_SIZE or each == EMPTY for each in siblings)
    is_formed &= bool(proof.key) == bool(proof.value)
    if not (is_formed and (proof.key == key) == bool(ids) and leads_to(root, key, proof)):
        raise BadAnswer(f"gives a wrong proof for {printable(name[:300])}")
    return Domain(name, root, certificates, policies, proof, element)


def decoded(text: str | None) -> bytes:
    return b"" if text is None else b64decode(text, validate=True)


def _hash(text: str | None) -> bytes | None:
    if len(value := decoded(text)) not in (0, ID_SIZE):
        raise ValueError("no hash")
    return value or None


def _ids(text: str | None) -> list[bytes]:
    if len(joined := decoded(text)) % ID_SIZE:
        raise ValueError("no list of ids")
    return [joined[at : at + ID_SIZE] for at in range(0, len(joined), ID_SIZE)]
