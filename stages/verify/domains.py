"""Links, domains and payloads of a key range. The payloads become the tree's leaves."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ctmap.coalesce import Lineages, Links, Payloads, coalesce, domain_labels
from ctmap.columns import id_column
from ctmap.ids import NO_ID, Ids, Indexes, first_of_each, id_array, id_list, pairs
from ctmap.parse import LINK
from ctmap.sorted_runs import RunWriter, Slice, SortedRun
from db import verify_queries
from db.certs import CERTS, POLICIES, lineages
from db.connection import Database, Row
from db.domains import delete_links, mark_dirty, store_domains, store_links, stored_links
from db.keys import delete
from stages.job import advance
from stages.leaves import leaf_records
from stages.parts import Part
from stages.verify.links import Issuers, check_links
from stages.verify.problems import Problems
from stages.verify.signs_of_loss import find_signs_of_loss


@dataclass
class CheckedDomains:
    problems: Problems = field(default_factory=Problems)
    signs_of_loss: Problems = field(default_factory=Problems)
    suspects: set[bytes] = field(default_factory=set)
    leaves: list[SortedRun] = field(default_factory=list)
    repaired_leaves: list[SortedRun] = field(default_factory=list)


def check_domains(
    db: Database,
    part: Part,
    expected: Sequence[SortedRun],
    issuers: Issuers,
    damaged: Ids,
    scratch: Path,
    repair: bool,
) -> CheckedDomains:
    """A repair corrects links and domains, and marks the wrong payloads dirty."""
    found, known = CheckedDomains(), (lineages(db), lineages(db, POLICIES))
    problems = found.problems
    leaves, repaired = (RunWriter(scratch / f"{name}{part}") for name in ("leaves", "repaired"))
    for piece in part.merge(expected, LINK):
        links = check_links(db, piece, issuers, damaged, problems)
        all_named = np.sort(np.concatenate([links.present, links.missing]))
        named, others = links.present, list(links.unproven)
        if repair:
            lacking, named = piece.records[links.missing], all_named
            store_links(db, pairs(lacking["key"], lacking["cert"]))
            delete_links(db, CERTS, [link[:2] for link in links.unexpected])
        else:
            others += [
                (domain, cert, parent) for domain, cert, parent in links.unexpected if parent
            ]
        payloads, stale = _right_payloads(db, piece, named, others, known, problems)
        _check_names(db, piece, named, payloads.domains, problems, repair)
        wrong, stored, domains, values = _check_payloads(db, piece, payloads)
        problems.add("wrong_payload", sorted(wrong))
        if repair:
            mark_dirty(db, wrong | stale)
            db.commit()
        else:
            leaves.add(leaf_records(domains, values))
            if wrong or len(links.missing) or links.unexpected:
                right, _ = _right_payloads(db, piece, all_named, links.unproven, known, Problems())
                repaired.add(leaf_records(domains, id_array([NO_ID] * len(domains))))
                repaired.add(leaf_records(right.domains, right.hashes()[2]))
                doubted = [row for row in stored if row[0] in wrong]
                found.suspects |= find_signs_of_loss(
                    db, doubted, found.signs_of_loss, payloads, right
                )
        advance(len(piece.records))
    found.leaves, found.repaired_leaves = leaves.finish(), repaired.finish()
    return found


def _right_payloads(
    db: Database,
    piece: Slice,
    named: Indexes,
    others: Sequence[tuple[bytes, bytes, bytes]],
    known: tuple[Lineages, Lineages],
    problems: Problems,
) -> tuple[Payloads, set[bytes]]:
    """The payloads that the links call for, and the domains with a dangling policy link."""
    records = piece.records[named]
    owners, certs, parents = (
        np.concatenate([records[column], id_array(link[index] for link in others)])
        for index, column in enumerate(("key", "cert", "parent"))
    )
    rows = verify_queries.rows_in(db, verify_queries.POLICY_LINKS, (piece.low, piece.high))
    with_policy = sorted({row[0] for row in rows})
    policy_links, dangling = stored_links(db, POLICIES, with_policy)
    problems.add("dangling_link", [f"domain {a.hex()} to policy {b.hex()}" for a, b in dangling])
    policy_owners = id_array(with_policy)[policy_links.domains]
    domains = np.sort(np.concatenate([owners, policy_owners]), kind="stable")
    domains = domains[first_of_each(domains)]
    cert_links = Links(np.searchsorted(domains, owners), certs, parents)
    policy_links = Links(
        np.searchsorted(domains, policy_owners), policy_links.ids, policy_links.parents
    )
    cert_ids = coalesce(len(domains), cert_links, known[0])
    policy_ids = coalesce(len(domains), policy_links, known[1])
    return Payloads(domains, cert_ids, policy_ids), {domain for domain, _ in dangling}


def _check_names(
    db: Database, piece: Slice, named: Indexes, linked: Ids, problems: Problems, repair: bool
) -> None:
    firsts = named[first_of_each(piece.records["key"][named])]
    labels = domain_labels(piece.blobs(firsts))
    right = dict(zip(id_list(piece.records["key"][firsts]), labels, strict=True))
    stored: dict[bytes, bytes] = dict(
        verify_queries.rows_in(db, verify_queries.NAMES, (piece.low, piece.high))
    )
    if right == stored:
        return
    wrong = {domain: label for domain, label in right.items() if stored.get(domain) != label}
    stray = sorted(stored.keys() - set(id_list(linked)))
    problems.add("missing_domain", wrong)
    problems.add("stray_domain", stray)
    if repair:
        store_domains(db, id_array(wrong), list(wrong.values()), replace=True)
        delete(db, "domains", "domain_id", stray)


def _check_payloads(
    db: Database, piece: Slice, right: Payloads
) -> tuple[set[bytes], list[Row], Ids, Ids]:
    """The domains whose payload is wrong. Then the stored rows, their domains and tree values."""
    *hashes, values = right.hashes()
    cert_hashes, policy_hashes = (id_column(each, nullable=True).tolist() for each in hashes)
    columns = right.cert_ids, cert_hashes, right.policy_ids, policy_hashes
    nullable = ([value or None for value in column] for column in columns)
    rows = list(zip(id_list(right.domains), *nullable, strict=True))
    stored = sorted(
        verify_queries.rows_in(db, verify_queries.PAYLOADS, (piece.low, piece.high)),
        key=lambda row: row[0],
    )
    if rows == stored:
        return set(), stored, right.domains, values
    wrong = {row[0] for row in set(rows) ^ set(stored)}
    stored = [row for row in stored if len(row[0]) == len(NO_ID)]
    domains = id_array(row[0] for row in stored)
    found = Payloads(domains, [row[1] or b"" for row in stored], [row[3] or b"" for row in stored])
    return wrong, stored, domains, found.hashes()[2]
