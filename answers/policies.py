"""The map's policy certificates, as `ingest policy list` gives them."""

from typing import Any

from common.text import printable
from ctmap.policy import describe_policy
from db.connection import Database
from db.policies import linked_policies


def policies(db: Database, name: bytes | None = None) -> list[dict[str, Any]]:
    return [
        {"id": id_.hex(), "domain": printable(label or b""), **describe_policy(payload or b"")}
        for label, id_, payload in linked_policies(db, name)
    ]
