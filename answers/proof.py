"""A domain's certificates and its proof, as `ingest proof` gives them."""

from typing import Any, NamedTuple

from common.errors import Refused
from common.text import printable
from ctmap.ids import ID, digest, id_array, id_list
from ctmap.names import as_asked
from ctmap.query import chain_of
from ctmap.tree.proof import Proof
from db.certs import CERTS, POLICIES, Kind
from db.connection import Database
from db.domains import stored_payloads
from db.keys import fetch
from db.lookup_queries import linked_certs
from db.served import ServedMap


class DomainEntry(NamedTuple):
    """What the map holds for a domain."""

    root: bytes | None
    proof: Proof
    present: bool
    valid: bool  # the proof leads from the payload to the root
    certs: list[bytes]
    policies: list[bytes]


def entry_of(served: ServedMap, key: bytes) -> DomainEntry:
    answer = served.answer(key)
    certs, policies = _ids(answer.payload.cert_ids[0]), _ids(answer.payload.policy_ids[0])
    present = answer.proof.key == key
    return DomainEntry(answer.root, answer.proof, present, answer.is_valid, certs, policies)


def proof(db: Database, name: bytes) -> dict[str, Any]:
    key = digest(name)
    root, found, present, valid, certs, policies = entry_of(ServedMap(db), key)
    return {
        "name": printable(name),
        "domain_id": key.hex(),
        "present": present,
        "valid": valid,
        "root": root.hex() if root else None,
        "proof": [sibling.hex() for sibling in found.siblings],
        "proof_key": found.key.hex() if found.key and not present else None,
        "proof_value": found.value.hex() if found.value else None,
        "certificates": _members(db, CERTS, certs),
        "policies": _members(db, POLICIES, policies),
        **_for_a_client(db, name, certs),
    }


def answered_names(query: bytes) -> list[bytes]:
    """The names in the answer to a browser's query. Empty if the map server refuses it."""
    try:
        return chain_of(as_asked(query))
    except Refused:
        return []


def _for_a_client(db: Database, name: bytes, certs: list[bytes]) -> dict[str, Any]:
    """The names that a query for this one gets, and how many of its certificates they lack."""
    chain, lacking = answered_names(name), set[bytes]()
    if name not in chain:
        given = stored_payloads(db, id_array(sorted(map(digest, chain)))).cert_ids
        lacking = linked_certs(db, digest(name)).intersection(certs).difference(*map(_ids, given))
    return {"looked_up": [printable(each) for each in chain], "not_in_answer": len(lacking)}


def _ids(joined: bytes) -> list[bytes]:
    return id_list(id_array([joined[: len(joined) // ID.itemsize * ID.itemsize]]))


def _members(db: Database, kind: Kind, ids: list[bytes]) -> list[dict[str, str | None]]:
    rows = {
        row[0]: row[1:] for row in fetch(db, kind.table, kind.key, "parent_id, expiration", ids)
    }
    members = []
    for id_ in ids:
        parent, expiration = rows.get(id_, (None, None))
        expires = expiration and f"{expiration.isoformat()}Z"
        members.append(
            {"id": id_.hex(), "parent": parent.hex() if parent else None, "expires": expires}
        )
    return members
