"""The bundles' live rows against the map. A repair stores what is missing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from common.text import printable
from ctmap.certificate import may_issue, names_in
from ctmap.ids import NO_ID, Ids, among, digest, first_of_each, id_array, id_list
from ctmap.parse import CERTIFICATE, LINK
from ctmap.sorted_runs import Slice, SortedRun, count_records
from db import verify_queries
from db.certs import store_certs, stored_parents
from db.connection import Database
from db.domains import store_links, stored_payloads
from stages.job import advance
from stages.parts import Part
from stages.stage import Stage
from stages.verify.full_check import Checked
from stages.verify.problems import Problems
from stages.verify.reading import NEVER, Reread
from stages.verify.signs_of_loss import ids_in

_ABSENT = b"\xff" * 32


@dataclass(frozen=True)
class _Known:
    by_cut: Mapping[int, Sequence[SortedRun]]
    is_everything: bool
    issuers: set[bytes]
    damaged: set[bytes]
    suspects: set[bytes]
    repair: bool


def check_rows(stage: Stage, read: Reread, found: Checked, repair: bool) -> Problems:
    problems = Problems()
    stage.meter.record.rows = count_records(read.certificates)
    stage.meter.expect(stage.meter.record.rows)
    issuers = {id_: expiry for id_, _, expiry in verify_queries.issuer_copies(stage.db)}
    facts = read.certificates_by_cut, read.is_everything, set(issuers)
    known = _Known(*facts, set(found.damaged), found.suspects, repair)
    for each, restored in stage.each_part(_check_certificates, read.certificates, known):
        problems.add_all([each])
        issuers |= restored
    # The other certificates' links follow from their names, and are checked from those.
    for cut, links in read.links_by_cut.items():
        live = id_array(sorted(id_ for id_, expiry in issuers.items() if expiry >= cut))
        problems.add_all(stage.each_part(_check_links, links, live, repair))
    return problems


def _check_certificates(
    db: Database, part: Part, runs: Sequence[SortedRun], known: _Known
) -> tuple[Problems, dict[bytes, int]]:
    """Also gives the possible issuers that it stored, each with its expiry."""
    problems, restored = Problems(), dict[bytes, int]()
    for piece in (piece for piece in part.merge(runs, CERTIFICATE) if len(piece.records)):
        records, first = piece.records, first_of_each(piece.records["key"])
        bounds = np.append(np.flatnonzero(first), len(records))
        ids = id_list(records["key"][first])
        stored = stored_parents(db, ids)
        sound = id_array(
            _ABSENT if id_ in known.damaged else stored.get(id_, _ABSENT) for id_ in ids
        )
        number = np.cumsum(first) - 1
        odd = np.unique(number[records["parent"] != sound[number]])
        cuts = _cuts(part, piece, id_array(ids)[odd], known) if len(odd) else []
        for at, cut, der in zip(odd.tolist(), cuts, piece.blobs(bounds[odd]), strict=True):
            id_, rows = ids[at], records[bounds[at] : bounds[at + 1]]
            given = list(dict.fromkeys(id_list(rows["parent"])))
            if id_ in stored:
                parent = _right_parent(db, der, stored[id_], given, known)
                problems.add("wrong_parent", [_named(der)] if parent != stored[id_] else [])
                if parent == stored[id_] and id_ not in known.damaged:
                    continue
            else:
                # A pruned certificate that a live one needs shows as a missing parent.
                if rows["expiry"][0] < cut and id_ not in known.suspects:
                    continue
                beside = _ids_beside(db, der)
                problems.add("missing_certificate", [_named(der)])
                parent = next((each for each in given if _fits(each, beside)), given[0])
            if known.repair:
                record = rows[:1].copy()
                record["parent"] = parent
                store_certs(db, record, [der], True)
                restored |= {id_: int(record["expiry"][0])} if may_issue(der) else {}
        db.commit()
        advance(len(records))
    return problems, restored


def _cuts(part: Part, piece: Slice, ids: Ids, known: _Known) -> list[int]:
    """For each id, the earliest cut among its bundles."""
    cuts, within = np.full(len(ids), NEVER), Part(part.shard, piece.low, piece.high)
    for cut in sorted(known.by_cut, reverse=True):
        for each in within.merge(known.by_cut[cut], CERTIFICATE, with_blobs=False):
            cuts[among(ids, each.records["key"])] = cut
    return list(map(int, cuts))


def _right_parent(
    db: Database, der: bytes, stored: bytes, given: list[bytes], known: _Known
) -> bytes:
    """The order of the rows does not decide: an earlier run or an overwrite may have won."""
    if digest(der) in known.issuers:
        is_suspect = stored not in given and {stored, given[0]} & known.suspects
        return given[0] if is_suspect and known.is_everything else stored
    if stored in given and not known.suspects:
        return stored
    beside = _ids_beside(db, der)
    fitting = [each for each in given if _fits(each, beside)]
    if _fits(stored, beside):
        is_unheard_of = known.is_everything and stored not in given
        fitting = [each for each in fitting if is_unheard_of and each != NO_ID]
    return next(iter(fitting), stored)


def _ids_beside(db: Database, der: bytes) -> set[bytes]:
    """The ids that all payloads with this certificate share. Its parent is among them."""
    payloads = stored_payloads(db, id_array(sorted(map(digest, names_in(der)))))
    witnesses = [ids_in(each) for each in payloads.cert_ids if digest(der) in each]
    return set.intersection(*witnesses) if witnesses else set()


def _fits(parent: bytes, beside: set[bytes]) -> bool:
    return parent == NO_ID or parent in beside or not beside


def _named(der: bytes) -> str:
    names = b", ".join(name[:100] for name in sorted(names_in(der))[:3])
    return f"{digest(der).hex()} ({printable(names) or 'no name'})"


def _check_links(
    db: Database, part: Part, runs: Sequence[SortedRun], issuers: Ids, repair: bool
) -> Problems:
    problems = Problems()
    for piece in part.merge(runs, LINK, with_blobs=False):
        rows = piece.records[among(piece.records["cert"], issuers)]
        for domain, cert in sorted(
            {*zip(id_list(rows["key"]), id_list(rows["cert"]), strict=True)}
        ):
            if not verify_queries.is_linked(db, [domain], cert) and stored_parents(db, [cert]):
                problems.add("unlinked_issuer", [f"domain {domain.hex()} to {cert.hex()}"])
                if repair:
                    store_links(db, id_array([domain, cert]))
        advance(0)
    return problems
