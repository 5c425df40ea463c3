"""Bundles in, sorted runs of certificates and links out."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ctmap.bundle_file import UnreadableBundle
from ctmap.certificate import Fields
from ctmap.errors import IngestError
from ctmap.findings import Finding as Finding
from ctmap.findings import stored_findings, write_findings
from ctmap.ids import ID, NO_ID, Ids, Records, digest, digests
from ctmap.limits import limits_for
from ctmap.reading import Entry, Reading
from ctmap.runs import Run, delete_runs, make_records, record_type, write_run

# Keyed by cert_id; the blob is the DER.
CERTIFICATE = record_type(("parent", ID), ("expiry", "<i8"))
# Keyed by domain_id; the blob is the name. `parent` is the one that the certificate's row gave.
LINK = record_type(("cert", ID), ("parent", ID))

RUN_MEMORY = 300 << 20


@dataclass
class Parsed:
    """What one bundle gave. An unreadable one has only its reason."""

    certificates: list[Run] = field(default_factory=list)
    issuers: list[Run] = field(default_factory=list)  # the chain members among them
    links: list[Run] = field(default_factory=list)
    findings: Path | None = None  # for `read_findings`
    rows: int = 0
    expired: int = 0
    rejected: int = 0
    warnings: int = 0
    checksum: str = ""
    unreadable: str | None = None
    ingested: int = 0
    # The rows' log indexes, rejected ones too, as inclusive ranges: the lowest thousand.
    covered: list[tuple[int, int]] = field(default_factory=list)
    findings_checksum: str = ""


@dataclass
class ParsedBundles:
    """Runs that span the bundles, in the order of the rows. Exact repeats are left out."""

    certificates: list[Run] = field(default_factory=list)
    issuers: list[Run] = field(default_factory=list)
    links: list[Run] = field(default_factory=list)
    bundles: list[Parsed] = field(default_factory=list)  # without runs


def parse_bundles(
    paths: Sequence[Path], as_of: int, stem: Path, progress: Callable[[int], object] | None = None
) -> ParsedBundles:
    """Write runs to files that start with `stem`. `progress` gets each further count of bytes."""
    result = ParsedBundles()
    for number, path in enumerate(paths):
        parsed = parse_bundle(path, as_of, stem.with_name(f"{stem.name}.{number}"))
        for kind in ("certificates", "issuers", "links"):
            getattr(result, kind).extend(getattr(parsed, kind))
            setattr(parsed, kind, [])
        result.bundles.append(parsed)
        if progress and path.exists():
            progress(path.stat().st_size)
    return result


def parse_bundle(path: Path, as_of: int, stem: Path) -> Parsed:
    """Write the bundle's runs to files that start with `stem`."""
    reading, parsed, batch = Reading(path, as_of, limits_for(path)), Parsed(), _Batch()
    try:
        for entry in reading.entries():
            batch.add(entry)
            if batch.memory > RUN_MEMORY:
                batch.write(stem, parsed)
                batch = _Batch()
    except UnreadableBundle as error:
        delete_runs([*parsed.certificates, *parsed.issuers, *parsed.links])
        return Parsed(unreadable=str(error))
    batch.write(stem, parsed)
    for name in ("rows", "ingested", "expired", "rejected", "warnings", "checksum", "covered"):
        setattr(parsed, name, getattr(reading, name))
    _check_counts(path, parsed)
    if reading.findings:
        parsed.findings = stem.with_name(f"{stem.name}-findings")
        parsed.findings_checksum = write_findings(parsed.findings, reading.findings)
    return parsed


def read_findings(parsed: Parsed) -> Iterator[Finding]:
    """In the order of the lines. Raises ScratchLost, before the first one, if they are damaged."""
    if not parsed.findings:
        return iter(())
    return stored_findings(parsed.findings, parsed.findings_checksum)


def link_records(fields: Fields, certs: Ids, parents: Ids) -> Records:
    """A link for each name."""
    certs, parents = certs.take(fields.owners), parents.take(fields.owners)
    return make_records(LINK, key=digests(fields.names), cert=certs, parent=parents)


def _check_counts(path: Path, parsed: Parsed) -> None:
    if parsed.rows != parsed.ingested + parsed.expired + parsed.rejected:
        raise IngestError(
            f"{path} has {parsed.rows:,} rows, but {parsed.ingested:,} were taken, "
            f"{parsed.expired:,} had expired and {parsed.rejected:,} were rejected. "
            "This is a fault in ct-ingest: please report it, with that file."
        )


class _Batch:
    """Distinct records in order of appearance, which decides between parents."""

    def __init__(self) -> None:
        self.memory = 0
        self._certificates: dict[tuple[object, ...], bytes] = {}
        self._issuers: dict[tuple[object, ...], bytes] = {}
        self._links: dict[tuple[object, ...], bytes] = {}

    def add(self, entry: Entry) -> None:
        ids = [*(digest(each.der) for each in entry.certificates), NO_ID]
        for place, (der, expiry) in enumerate(entry.certificates):
            if (record := (ids[place], 0, ids[place + 1], expiry)) not in self._certificates:
                self._certificates[record] = der
                self.memory += len(der) + 400
            if place:
                self._issuers.setdefault(record, der)
        self._links.update({(digest(name), 0, ids[0], ids[1]): name for name in entry.names})
        self.memory += 400 * len(entry.names)

    def write(self, stem: Path, parsed: Parsed) -> None:
        name = f"{stem.name}.{len(parsed.certificates)}"
        for runs, label, kind, found in (
            (parsed.issuers, "issuers", CERTIFICATE, self._issuers),
            (parsed.certificates, "certs", CERTIFICATE, self._certificates),
            (parsed.links, "links", LINK, self._links),
        ):
            if found:
                path = stem.with_name(f"{name}-{label}")
                runs.append(write_run(path, np.array(list(found), kind), list(found.values())))
