"""The stored links of a key range against the names in the certificates."""

from dataclasses import dataclass

import numpy as np

from common.text import printable
from ctmap.certificate import may_issue, names_in
from ctmap.ids import ID, Ids, Indexes, Mask, among, digest, first_of_each, id_array, id_list, pairs
from ctmap.sorted_runs import Slice
from db import verify_queries
from db.certs import stored_parents
from db.connection import Database
from db.keys import fetch
from stages.verify.problems import Problems


@dataclass(frozen=True)
class Issuers:
    """Tells which certificates were only ever in chains, and so have no links."""

    parents: Ids  # sorted
    listed: bool  # the database has `ingest_issuers`
    adopted: bool  # F-PKI stored some, and kept no such list

    def only_in_chains(self, db: Database, certs: list[bytes]) -> set[bytes]:
        found = set(id_list(id_array(certs)[among(id_array(certs), self.parents)]))
        found |= verify_queries.listed_issuers(db, certs if self.listed else [])
        rows = fetch(db, "certs", "cert_id", "payload", certs if self.adopted else sorted(found))
        issuers = ((id_, der) for id_, der in rows if id_ in found or may_issue(der or b""))
        return {id_ for id_, der in issuers if not _was_a_leaf(db, id_, der or b"")}


def _was_a_leaf(db: Database, cert: bytes, der: bytes) -> bool:
    """Whether one of its own names links to it."""
    return verify_queries.is_linked(db, sorted(map(digest, names_in(der))), cert)


@dataclass(frozen=True)
class LinkCheck:
    present: Indexes  # the slice's records that are stored, in order
    missing: Indexes
    # Links that no certificate calls for, as (domain, certificate, its parent or None).
    unexpected: list[tuple[bytes, bytes, bytes | None]]
    unproven: list[tuple[bytes, bytes, bytes]]  # to a damaged certificate


def check_links(
    db: Database, piece: Slice, issuers: Issuers, damaged: Ids, problems: Problems
) -> LinkCheck:
    certs = piece.records["cert"]
    expected, stored = pairs(piece.records["key"], certs), _stored_pairs(db, piece)
    places = np.searchsorted(stored, expected) % max(1, len(stored))
    is_stored: Mask = stored[places] == expected if len(stored) else np.zeros(len(expected), bool)
    absent = np.flatnonzero(~is_stored)
    exempt = issuers.only_in_chains(db, sorted(set(id_list(certs[absent]))))
    missing = absent[~among(certs[absent], id_array(sorted(exempt)))]
    shown = zip(piece.blobs(missing[:5]), id_list(certs[missing[:5]]), strict=True)
    examples = [f"{printable(name[:300])} in {cert.hex()}" for name, cert in shown]
    problems.add("missing_link", examples, len(missing))

    extra = np.delete(stored, places[is_stored]).view(ID)
    parents = stored_parents(db, sorted(set(id_list(extra[1::2]))))
    check = LinkCheck(np.flatnonzero(is_stored), missing, [], [])
    is_damaged = among(extra[1::2], damaged)
    for domain, cert, doubt in zip(
        id_list(extra[::2]), id_list(extra[1::2]), is_damaged, strict=True
    ):
        if doubt:
            check.unproven.append((domain, cert, parents[cert]))
        else:
            check.unexpected.append((domain, cert, parents.get(cert)))
            kind = "stray_link" if cert in parents else "dangling_link"
            problems.add(kind, [f"domain {domain.hex()} to {cert.hex()}"])
    return check


def _stored_pairs(db: Database, piece: Slice) -> Ids:
    joined = verify_queries.joined_links(db, (piece.low, piece.high))
    stored = np.sort(np.frombuffer(joined, "S64"), kind="stable")
    return stored[first_of_each(stored)]
