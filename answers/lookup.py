"""What a client gets for a name, as `ingest lookup` gives it."""

from typing import Any

from answers.domain_view import described_certificates
from answers.proof import entry_of
from common.text import printable
from ctmap.ids import SHARDS, digest
from ctmap.names import as_asked
from ctmap.query import chain_of
from db.connection import Database
from db.keys import key_ranges
from db.lookup_queries import domains_below, linked_certs, stored_ders
from db.served import ServedMap
from db.setup import estimated_rows
from report.progress import Watcher

_DOMAINS_AT_ONCE = 100  # in one snapshot, for which a run's switch may have to wait


def lookup(
    db: Database, query: bytes, watcher: Watcher, subdomains: bool = False, with_pem: bool = False
) -> dict[str, Any]:
    query = as_asked(query)
    chain = chain_of(query)
    domains = _domains(db, [(digest(name), name) for name in chain], with_pem)
    found = {
        "name": printable(query),
        "root": domains[-1]["root"],
        "domains": domains,
        "not_in_answer": _left_out(db, chain[-1], domains),
    }
    below = []
    if subdomains:
        listed = _scan(db, query.removeprefix(b"*."), watcher)
        below = found["subdomains"] = _domains(db, listed, with_pem)
    return found | {"valid": all(each["valid"] for each in (*domains, *below))}


def _domains(
    db: Database, named: list[tuple[bytes, bytes]], with_pem: bool
) -> list[dict[str, Any]]:
    found = []
    for start in range(0, len(named), _DOMAINS_AT_ONCE):
        served = ServedMap(db)
        found += [
            _domain(db, served, *e, with_pem) for e in named[start : start + _DOMAINS_AT_ONCE]
        ]
    return found


def _domain(
    db: Database, served: ServedMap, key: bytes, name: bytes, with_pem: bool
) -> dict[str, Any]:
    entry = entry_of(served, key)
    ders, linked = stored_ders(db, entry.certs), linked_certs(db, key)
    return {
        "name": printable(name),
        "domain_id": key.hex(),
        "present": entry.present,
        "valid": entry.valid and len(ders) == len(entry.certs),
        "root": entry.root.hex() if entry.root else None,
        **described_certificates(ders, linked, with_pem),
        "policies": [id_.hex() for id_ in entry.policies],
    }


def _left_out(db: Database, name: bytes, domains: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The certificates of the names that a query turns into this one, which the answer lacks."""
    given = {each["id"] for d in domains for each in (*d["certificates"], *d["issuers"])}
    found = []
    for other in (start + name for start in (b"*.", b"www.", b"*.www.")):
        if ids := {id_.hex() for id_ in linked_certs(db, digest(other))} - given:
            found.append({"name": printable(other), "certificates": sorted(ids)})
    return found


def _scan(db: Database, name: bytes, watcher: Watcher) -> list[tuple[bytes, bytes]]:
    rows, found = estimated_rows(db, "domains"), []
    ranges = [keys for shard in range(SHARDS) for keys in key_ranges(shard, rows)]
    watcher.say(f"--subdomains scans all of the map's names, about {rows:,}.")
    with watcher.progress("scan") as show:
        for done, keys in enumerate(ranges, 1):
            db.commit()  # a long transaction would hold up a run that swaps the table
            found += domains_below(db, keys, name)
            show(rows * done // len(ranges), rows, "names")
    return sorted(found, key=lambda each: (as_asked(each[1]).split(b".")[::-1], each[1]))
