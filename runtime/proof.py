"""A domain's certificates and its proof, as `ingest proof` gives them."""

from typing import Any

from ctmap.ids import ID, NO_ID, digest, id_array, id_list
from ctmap.text import printable
from ctmap.tree.proof import leads_to, prove
from db.certs import CERTS, POLICIES, Kind
from db.connection import Database
from db.domains import stored_payloads
from db.keys import fetch
from db.tree import Batches, read_root


def proof(db: Database, name: bytes) -> dict[str, Any]:
    db.begin_snapshot()  # or a run that commits meanwhile could delete the rows on our path
    key, root = digest(name), read_root(db)
    payload = stored_payloads(db, id_array([key]))
    found = prove(root, key, Batches(db))
    present = found.key == key
    (value,) = id_list(payload.hashed()[2])
    return {
        "name": printable(name),
        "domain_id": key.hex(),
        "present": present,
        "valid": leads_to(root, key, found) and value == (found.value if present else NO_ID),
        "root": root.hex() if root else None,
        "proof": [sibling.hex() for sibling in found.siblings],
        "proof_key": found.key.hex() if found.key and not present else None,
        "proof_value": found.value.hex() if found.value else None,
        "certificates": _members(db, CERTS, payload.cert_ids[0]),
        "policies": _members(db, POLICIES, payload.policy_ids[0]),
    }


def _members(db: Database, kind: Kind, joined: bytes) -> list[dict[str, str | None]]:
    ids = id_list(id_array([joined[: len(joined) // ID.itemsize * ID.itemsize]]))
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
