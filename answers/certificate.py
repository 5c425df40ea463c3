"""Whether a certificate is in the map, or why not, as `ingest cert` gives it."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import islice
from typing import Any

from answers.proof import answered_names, entry_of
from common.text import count_text, printable, time_text
from ctlog.binding import is_final_of
from ctmap.certificate import names_in
from ctmap.der import Unreadable, element
from ctmap.description import describe
from ctmap.ids import digest
from ctmap.names import linked_names
from db import verify_queries
from db.certs import stored_parents
from db.connection import Database
from db.lookup_queries import ledger_times, linked_that_expire, stored_ders
from db.served import ServedMap

_NAMES_SEARCHED = 3  # a twin has all the names, so a few are enough


def certificate(db: Database, id_: bytes, der: bytes | None = None) -> dict[str, Any]:
    """Without the DER, only a stored certificate can be described."""
    served = ServedMap(db)
    stored = stored_ders(db, [id_]).get(id_)
    der = der or stored
    found = (describe(der) if der else {}) | {"id": id_.hex(), "present": stored is not None}
    if stored is None:
        twin = _twin(db, der) if der else None
        reason, text = _why_absent(db, found, twin)
        if reason == "not_ingested" and served.state.unfinished:
            text += f" It may also come with {served.state.unfinished}, which is unfinished."
        return found | {"reason": reason, "explanation": text, "twin": twin}
    linked, names = verify_queries.domains_of(db, id_), names_in(stored)
    links = sorted(name for name in linked_names(names, True) if digest(name) in linked)
    reached = (name for name in sorted(names) if set(answered_names(name)).intersection(links))
    return found | {
        "chain": _chain(db, id_),
        "linked_to": [printable(name) for name in links],
        "found_by": [printable(name) for name in reached],
        "in_root": _is_in_root(served, id_, links[0]) if links else None,
    }


def _chain(db: Database, id_: bytes) -> list[dict[str, Any]]:
    """Its issuers, from the nearest on. Parents can form a loop, or be missing."""
    chain, seen = [], {id_}
    while any(id_ := stored_parents(db, [id_]).get(id_, b"")) and id_ not in seen:
        seen.add(id_)
        der = stored_ders(db, [id_]).get(id_)
        chain.append(describe(der or b"") | {"id": id_.hex(), "present": der is not None})
    return chain


def _is_in_root(served: ServedMap, id_: bytes, name: bytes) -> bool:
    """A run stores a certificate well before the root covers it."""
    entry = entry_of(served, digest(name))
    return entry.valid and id_ in entry.certs


def as_stored(db: Database, der: bytes) -> bytes:
    """The certificate with the bytes that the map has for it, or else without trailing bytes.

    Files and logs add bytes after a certificate, and OpenSSL shortens a padded outer length.
    Each of those changes the id.
    """
    start, end = element(der, 0, len(der))
    for form in (der, der[:end]):
        if stored_ders(db, [digest(form)]):
            return form
    for other in _alike(db, der):
        with suppress(Unreadable):
            if other[slice(*element(other, 0, len(other)))] == der[start:end]:
                return other
    return der[:end]


def _twin(db: Database, der: bytes) -> dict[str, Any] | None:
    """A certificate's precertificate, or the other way round. Logs often have only one."""
    for other in _alike(db, der):
        if is_final_of(other, der, None) or is_final_of(der, other, _parent(db, digest(other))):
            return describe(other)
    return None


def _alike(db: Database, der: bytes) -> Iterator[bytes]:
    """The stored certificates that share a name and the expiry with this one."""
    expiration = datetime.fromisoformat(describe(der)["not_after"])
    for name in islice(sorted(names_in(der)), _NAMES_SEARCHED):
        yield from linked_that_expire(db, digest(name), expiration)


def _parent(db: Database, id_: bytes) -> bytes | None:
    parent = stored_parents(db, [id_]).get(id_, b"")
    return stored_ders(db, [parent]).get(parent) if any(parent) else None


def _why_absent(
    db: Database, found: dict[str, Any], twin: dict[str, Any] | None
) -> tuple[str, str]:
    """A word for programs, and a sentence for people."""
    if twin:
        kind = "precertificate" if twin["precertificate"] else "final certificate"
        return "twin", f"The map has its {kind}: {twin['id']}."
    if "not_after" not in found:
        return "unknown", "An id does not tell why. The certificate's file may."
    expiry, (first, last, cut) = datetime.fromisoformat(found["not_after"]), ledger_times(db)
    expired = f"It expired at {found['not_after']}"
    if first and expiry < first:
        return "expired", f"{expired}, before the map's as-of time, {time_text(first)}."
    if cut and expiry < cut:
        return "pruned", f"{expired}, and a prune has deleted what expired before {time_text(cut)}."
    if last and expiry < last:
        return "expired", f"{expired}, before the as-of time of some bundles, {time_text(last)}."
    if count := verify_queries.count_distrusted(db):
        bundles = count_text(count, "bundle")
        return "not_ingested", f"It may be in one of {bundles} that `ingest run` will read again."
    return "not_ingested", "No row that was ingested holds it."
