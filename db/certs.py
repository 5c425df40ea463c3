"""The `certs` and `policies` tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ctmap.coalesce import Lineages
from ctmap.columns import id_column
from ctmap.ids import ID_SIZE, NO_ID, Records
from db.connection import Database
from db.keys import fetch
from db.loader import Columns, load


@dataclass(frozen=True)
class Kind:
    """Certificates and policies are stored and coalesced alike."""

    table: str
    key: str

    @property
    def links(self) -> str:
        return f"domain_{self.table}"


CERTS, POLICIES = Kind("certs", "cert_id"), Kind("policies", "policy_id")


def parent_or_none(stored: bytes | None) -> bytes:
    """F-PKI writes both NULL and an empty string for no parent."""
    return stored if stored and len(stored) == ID_SIZE else NO_ID


def stored_parents(db: Database, ids: Sequence[bytes], kind: Kind = CERTS) -> dict[bytes, bytes]:
    """The parent (or NO_ID) of those of the sorted ids that are stored."""
    rows = fetch(db, kind.table, kind.key, "parent_id", ids)
    return {id_: parent_or_none(parent) for id_, parent in rows}


def lineages(db: Database, kind: Kind = CERTS) -> Lineages:
    return Lineages(partial(stored_parents, db, kind=kind))


def store_certs(
    db: Database, records: Records, ders: Sequence[bytes], replace: bool, table: str = "certs"
) -> int:
    return load(db, table, cert_columns(records, ders), replace=replace, nullable=["parent_id"])


def cert_columns(records: Records, ders: Sequence[bytes]) -> Columns:
    times = np.ascontiguousarray(records["expiry"]).view("datetime64[s]").astype("S19")
    return {
        "cert_id": id_column(records["key"]),
        "parent_id": id_column(records["parent"], nullable=True),
        "expiration": id_column(times),
        "payload": ders,
    }
