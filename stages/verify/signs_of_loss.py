"""A payload as a witness: it names the certificates and ancestors that its domain had."""

from collections.abc import Iterator, Sequence

from common.text import printable
from ctmap.coalesce import Payloads
from ctmap.ids import ID_SIZE, digest, id_array, id_list
from db import verify_queries
from db.certs import stored_parents
from db.connection import Database, Row
from db.keys import fetch
from stages.verify.problems import Problems


def find_signs_of_loss(
    db: Database, rows: Sequence[Row], signs_of_loss: Problems, *right: Payloads
) -> set[bytes]:
    """Report each intact payload that differs from what the stored certificates give.

    Such a payload shows that a certificate was lost, or that a parent has changed. The last of
    `right` is what a repair would store. Gives the stored certificates that those domains have
    lost or gained.
    """
    domains, suspects = [row[0] for row in rows], set[bytes]()
    dirty = {row[0] for row in fetch(db, "dirty", "domain_id", "coalesced", domains)}
    names: dict[bytes, bytes] = dict(fetch(db, *verify_queries.NAMES, domains))
    given = [dict(_by_domain(each)) for each in right]
    for domain, certs, certs_id, policies, policies_id in rows:
        held, options = (certs or b"", policies or b""), [by.get(domain, _EMPTY) for by in given]
        is_intact = [each and digest(each) for each in held] == [
            certs_id or b"",
            policies_id or b"",
        ]
        if domain in dirty or held in options or held == _EMPTY or not is_intact:
            continue
        had, has = ids_in(held[0]), ids_in(options[-1][0])
        stored = stored_parents(db, sorted(had ^ has)).keys()
        suspects |= stored
        name = printable(names.get(domain) or domain.hex())
        if lost := had - has - stored:
            signs_of_loss.add("lost_certificate", [f"{name} lacks {min(lost).hex()}"])
        elif had - has or held[1] != options[-1][1]:
            signs_of_loss.add("changed_parent", [name])
        else:
            signs_of_loss.add("gained_parent", [name])
    return suspects


_EMPTY = b"", b""


def _by_domain(payloads: Payloads) -> Iterator[tuple[bytes, tuple[bytes, bytes]]]:
    held = zip(payloads.cert_ids, payloads.policy_ids, strict=True)
    return zip(id_list(payloads.domains), held, strict=True)


def ids_in(joined: bytes) -> set[bytes]:
    return set(id_list(id_array([joined[: len(joined) // ID_SIZE * ID_SIZE]])))
