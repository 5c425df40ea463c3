"""The quick check: some certificates and domains from a random place in each shard."""

import secrets
from collections.abc import Sequence
from functools import lru_cache

from common.text import printable
from ctmap.coalesce import Payloads, coalesce
from ctmap.ids import ID_SIZE, NO_ID, digest, id_array, id_list
from ctmap.tree.batch import TreeDamaged
from ctmap.tree.proof import leads_to, prove
from db import expiry, verify_queries
from db.certs import CERTS, POLICIES, lineages, stored_parents
from db.connection import Database, Row
from db.domains import stored_links, stored_payloads
from db.journal import MapState
from db.keys import shard_range
from db.served import ServedMap
from db.tree import Batches, read_root
from stages.job import advance
from stages.stage import Stage
from stages.verify.certificates import CheckedCertificates
from stages.verify.full_check import issuers_of, open_work
from stages.verify.links import Issuers
from stages.verify.problems import Problems

ROWS_IN_A_SHARD = 64


def verify_sample(stage: Stage, state: MapState) -> Problems:
    if stage.workers.target.lock:
        problems = open_work(stage, state)
        rules = issuers_of(stage.db, state, []), state.link_looked_up
        problems.add_all(stage.each_shard(_check, *rules))
    else:
        stage.note("Another command is at work, so the sample has only what clients can get.")
        problems = Problems()
        problems.add_all(stage.each_shard(_check_served))
    stage.meter.record.rows = stage.meter.done
    return problems


def _check(db: Database, shard: int, issuers: Issuers, link_looked_up: bool) -> Problems:
    checked = CheckedCertificates()
    links, found = checked.add(_sample(db, shard, verify_queries.CERTIFICATES), link_looked_up)
    names: dict[bytes, set[bytes]] = {}
    for cert, name in zip(id_list(links["cert"]), found, strict=True):
        names.setdefault(cert, set()).add(name)
    problems = checked.problems()
    parents = sorted(checked.parents)
    problems.add("missing_parent", set(parents) - stored_parents(db, parents).keys())
    unlinked = expiry.unlinked_in(db, shard_range(shard)) & names.keys()
    for cert in unlinked | issuers.only_in_chains(db, sorted(names)):
        del names[cert]
    domains = {row[0] for row in _sample(db, shard, verify_queries.PAYLOADS)}
    for cert, each in names.items():
        linked = verify_queries.domains_of(db, cert)
        lacking = [name for name in each if digest(name) not in linked]
        problems.add("missing_link", [f"{printable(n[:300])} in {cert.hex()}" for n in lacking])
        domains.update(sorted(linked)[:1])
    _check_domains(db, sorted(domains), problems)
    advance(checked.count + len(domains))
    return problems


def _check_served(db: Database, shard: int) -> Problems:
    """Beside a run, links and parents can be ahead of the root. Proofs and certificates hold."""
    served, checked = ServedMap(db), CheckedCertificates()
    checked.add(_sample(db, shard, verify_queries.CERTIFICATES), link_looked_up=False)
    problems, state = checked.problems(), served.state
    rows = (
        _sample(db, shard, verify_queries.PAYLOADS) if state.keeps_aside or not state.intent else []
    )
    named: set[bytes] = set()
    for domain, *_ in rows:
        try:
            answer = served.answer(domain)
        except TreeDamaged:
            answer = None
        if answer and answer.is_valid:
            named.update(id_list(id_array([answer.payload.cert_ids[0][: 100 * ID_SIZE]])))
        else:
            problems.add("wrong_proof", [domain])
    problems.add("dangling_link", named - stored_parents(db, sorted(named)).keys())
    advance(checked.count + len(rows))
    return problems


def _sample(db: Database, shard: int, columns: verify_queries.Columns) -> list[Row]:
    low, high = shard_range(shard)
    start = bytes([shard << 3 | secrets.randbelow(8)]) + secrets.token_bytes(8)
    rows: list[Row] = []
    for keys in ((start, high), (low, start)):
        rows += verify_queries.first_rows(db, columns, keys, ROWS_IN_A_SHARD - len(rows))
    return rows


def _check_domains(db: Database, domains: Sequence[bytes], problems: Problems) -> None:
    right = []
    for kind in (CERTS, POLICIES):
        links, dangling = stored_links(db, kind, domains)
        problems.add("dangling_link", [f"domain {a.hex()} to {b.hex()}" for a, b in dangling])
        right.append(coalesce(len(domains), links, lineages(db, kind)))
    stored = stored_payloads(db, id_array(domains))
    values = id_list(stored.hashes()[2])
    right_values = id_list(Payloads(stored.domains, *right).hashes()[2])
    root, batches = read_root(db), Batches(db)
    fetch_one = lru_cache(None)(lambda node: batches([node]))
    for domain, value, right_value in zip(domains, values, right_values, strict=True):
        if value != right_value:
            problems.add("wrong_payload", [domain])
        try:
            proof = prove(root, domain, lambda nodes: fetch_one(nodes[0]))
            proven = proof.value if proof.key == domain else NO_ID
            sound = proven == value and leads_to(root, domain, proof)
        except TreeDamaged:
            sound = False
        problems.add("wrong_proof", [] if sound else [domain])
