"""Each certificate against its id and expiration. Its names become the links to expect."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import numpy as np

from ctmap.certificate import read_fields
from ctmap.ids import NO_ID, Records, digests, id_array, id_list
from ctmap.parse import link_records
from ctmap.sorted_runs import RunWriter, SortedRun
from db import descent, expiry, verify_queries
from db.certs import parent_or_none
from db.connection import Database, Row
from stages.job import advance
from stages.parts import Part
from stages.verify.problems import Problems

_AT_ONCE = 5000


@dataclass
class CheckedCertificates:
    count: int = 0
    links: list[SortedRun] = field(default_factory=list)
    parents: set[bytes] = field(default_factory=set)
    damaged: list[bytes] = field(default_factory=list)
    expiries: dict[bytes, int] = field(default_factory=dict)  # the right ones, where wrong

    def problems(self) -> Problems:
        found = Problems()
        found.add("damaged_certificate", self.damaged)
        found.add("wrong_expiration", self.expiries)
        return found

    def add(self, rows: Sequence[Row], link_looked_up: bool) -> tuple[Records, list[bytes]]:
        """Gives the links that the sound ones call for, and their names."""
        self.count += len(rows)
        hashes = id_list(digests([row[3] or b"" for row in rows]))
        self.damaged += [row[0] for row, id_ in zip(rows, hashes, strict=True) if row[0] != id_]
        rows = [row for row, id_ in zip(rows, hashes, strict=True) if row[0] == id_]
        fields = read_fields([row[3] or b"" for row in rows], link_looked_up=link_looked_up)
        self.damaged += [rows[number][0] for number in fields.faults]
        stored = np.array([row[2] or 0 for row in rows], np.intp)
        for number in fields.live[(stored != fields.expiries)[fields.live]].tolist():
            self.expiries[rows[number][0]] = int(fields.expiries[number])
        parents = [parent_or_none(row[1]) for row in rows]
        self.parents.update(parents)
        self.parents.discard(NO_ID)
        ids = id_array(row[0] for row in rows)
        return link_records(fields, ids, id_array(parents)), fields.names


def check_certificates(
    db: Database, part: Part, scratch: Path, repair: bool, link_looked_up: bool
) -> CheckedCertificates:
    checked, links = CheckedCertificates(), RunWriter(scratch / f"expected{part}", 96 << 20)
    # A repair derives nothing from the certificates that a removal has listed.
    leaving = set(descent.listed_in(db, "ingest_leaving", part.keys) if repair else ())
    leaving |= expiry.unlinked_in(db, part.keys)  # expired ones, which a later wave deletes
    stream = verify_queries.stream_in(db, verify_queries.CERTIFICATES, part.keys)
    while rows := list(islice(stream, _AT_ONCE)):
        staying = [row for row in rows if row[0] not in leaving]
        checked.count += len(rows) - len(staying)  # the census still counts them
        links.add(*checked.add(staying, link_looked_up))
        advance(len(rows))
    checked.links = links.finish()
    for id_, right in checked.expiries.items() if repair else ():
        verify_queries.set_expiry(db, id_, right)
    return checked
