"""One bundle in, sorted runs of certificates and links out."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ctmap.bundle_file import UnreadableBundle, open_bundle
from ctmap.certificate import Fields, decode, read_expiry, read_fields
from ctmap.der import Unreadable
from ctmap.ids import ID, NO_ID, Ids, Records, digest, digests, id_array, pick
from ctmap.rows import Row, read_rows
from ctmap.runs import Run, make_records, record_type, write_run

# Keyed by cert_id; the blob is the DER.
CERTIFICATE = record_type(("parent", ID), ("expiry", "<i8"))
# Keyed by domain_id; the blob is the name. `parent` is the one that the certificate's row gave.
LINK = record_type(("cert", ID), ("parent", ID))

RUN_MEMORY = 300 << 20
BLOCK_BYTES = 16 << 20
_MEMORY_PER_RECORD = 400  # Python's objects, and the arrays made from them


class Finding(NamedTuple):
    """A rejected row, or a warning about one that was kept."""

    line: int
    log_index: str | None
    rejected: bool
    reason: str


@dataclass
class Parsed:
    certificates: list[Run] = field(default_factory=list)
    issuers: list[Run] = field(default_factory=list)  # the chain members among them
    links: list[Run] = field(default_factory=list)
    findings: Path | None = None  # JSON lines, since a broken bundle can have millions
    rows: int = 0
    expired: int = 0
    rejected: int = 0
    warnings: int = 0
    checksum: str = ""
    unreadable: str | None = None

    @property
    def ingested(self) -> int:
        return self.rows - self.expired - self.rejected


def parse_bundle(path: Path, as_of: int, stem: Path) -> Parsed:
    """Write the bundle's runs to files that start with `stem`."""
    findings_path = stem.with_name(f"{stem.name}-findings")
    parsed, batch = Parsed(findings=findings_path), _Batch()
    try:
        with findings_path.open("w") as findings, open_bundle(path) as (text, checksum):
            rows = read_rows(text, growing=path.suffix == ".csv")
            while (block := _Block(rows)).size:
                live = batch.add(block, as_of)
                rejected = sum(each.rejected for each in block.findings)
                parsed.rows += block.rows
                parsed.expired += block.rows - live - rejected
                parsed.rejected += rejected
                parsed.warnings += len(block.findings) - rejected
                findings.writelines(f"{json.dumps(each)}\n" for each in sorted(block.findings))
                if batch.memory > RUN_MEMORY:
                    batch.write(stem, parsed)
                    batch = _Batch()
    except UnreadableBundle as error:
        return Parsed(unreadable=str(error))
    batch.write(stem, parsed)
    parsed.checksum = checksum.hexdigest()
    return parsed


def link_records(fields: Fields, certs: Ids, parents: Ids) -> Records:
    """A link for each name."""
    certs, parents = certs.take(fields.owners), parents.take(fields.owners)
    return make_records(LINK, key=digests(fields.names), cert=certs, parent=parents)


class _Block:
    """The next rows, with their leaves decoded: as many as the certificate reader takes at once."""

    def __init__(self, rows: Iterator[Row]) -> None:
        self.leaves: list[bytes] = []
        self.chains: list[bytes] = []
        self.findings: list[Finding] = []
        self._places: list[tuple[int, bytes | None]] = []
        # Equal chains become one object, hashed once. Their start finds it far quicker than a hash.
        last_with: dict[bytes, bytes] = {}
        size = 0
        for line, index, leaf, chain, fault in rows:
            try:
                if fault:
                    raise Unreadable(fault)
                self.leaves.append(decode(leaf))
                if (same := last_with.get(start := chain[:64])) != chain:
                    same = last_with[start] = chain
                self.chains.append(same)
                self._places.append((line, index))
            except Unreadable as error:
                self._note_at(line, index, True, str(error))
            size += len(leaf) + len(chain) + _MEMORY_PER_RECORD
            if size > BLOCK_BYTES:
                break
        self.size, self.rows = size, len(self.leaves) + len(self.findings)

    def note(self, number: int, rejected: bool, reason: str) -> None:
        self._note_at(*self._places[number], rejected, reason)

    def _note_at(self, line: int, index: bytes | None, rejected: bool, reason: str) -> None:
        self.findings.append(
            Finding(line, index[:40].decode() if index else None, rejected, reason)
        )


class _Batch:
    """Certificates in order of appearance, which decides between parents."""

    def __init__(self) -> None:
        self.memory = 0
        self._certificates: list[Records] = []
        self._ders: list[bytes] = []
        self._issuers: list[Records] = []
        self._issuer_ders: list[bytes] = []
        self._links: list[Records] = []
        self._names: list[bytes] = []
        # Chains repeat, and only a first appearance counts. Both go by the chain's text.
        self._first_members = {b"": NO_ID}
        self._chain_warnings: dict[bytes, str] = {}

    def add(self, block: _Block, as_of: int) -> int:
        """Take in the live rows, and note what is wrong. Gives their number."""
        fields = read_fields(block.leaves, as_of)
        for rejected, reasons in ((True, fields.faults), (False, fields.warnings)):
            for number, reason in reasons.items():
                block.note(number, rejected, reason)
        live, known = fields.live, len(self._issuers)
        ders, chains, rows = pick(block.leaves, live), pick(block.chains, live), live.tolist()
        known_ders = len(self._issuer_ders)
        for number, chain in zip(live.tolist(), chains, strict=True):
            if chain not in self._first_members:
                rows += [number] * self._add_chain(chain)
            if chain in self._chain_warnings:
                block.note(number, False, self._chain_warnings[chain])
        leaves = np.zeros(len(block.leaves), CERTIFICATE)
        leaves["key"][live], leaves["expiry"] = digests(ders), fields.expiries
        leaves["parent"][live] = id_array(map(self._first_members.__getitem__, chains))
        order = np.argsort(np.array(rows, np.intp), kind="stable")  # a chain follows its leaf
        self._certificates.append(
            np.concatenate([leaves.take(live), *self._issuers[known:]]).take(order)
        )
        self._ders += pick(ders + self._issuer_ders[known_ders:], order)
        self._links.append(link_records(fields, leaves["key"], leaves["parent"]))
        self._names += fields.names
        self.memory += sum(map(len, ders)) + (len(rows) + len(fields.names)) * _MEMORY_PER_RECORD
        return len(live)

    def _add_chain(self, text: bytes) -> int:
        """Gives the number of its members that can be read."""
        ders, expiries = [], []
        for number, member in enumerate(text.split(b";"), 1):
            try:
                der = decode(member)
                expiries.append(read_expiry(der)[0])
            except Unreadable as error:
                self._chain_warnings[text] = f"chain ends before member {number}: {error}"
                break
            ders.append(der)
        ids = id_array([*map(digest, ders), NO_ID])
        self._issuers.append(
            make_records(CERTIFICATE, key=ids[:-1], parent=ids[1:], expiry=expiries)
        )
        self._issuer_ders += ders
        self._first_members[text] = ids[:1].tobytes()
        self.memory += 2 * len(text)
        return len(ders)

    def write(self, stem: Path, parsed: Parsed) -> None:
        name = f"{stem.name}.{len(parsed.certificates)}"
        for runs, kind, records, blobs in (
            (parsed.issuers, "issuers", self._issuers, self._issuer_ders),
            (parsed.certificates, "certs", self._certificates, self._ders),
            (parsed.links, "links", self._links, self._names),
        ):
            if blobs:
                path = stem.with_name(f"{name}-{kind}")
                runs.append(write_run(path, np.concatenate(records), blobs))
