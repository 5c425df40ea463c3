"""Bundles in, sorted runs of certificates and links out."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from common.errors import IngestError
from common.files import drop_from_cache
from ctmap import _native
from ctmap.bundle_file import UnreadableBundle, is_packed
from ctmap.certificate import Fields
from ctmap.findings import Finding, stored_findings, write_findings
from ctmap.ids import ID, Ids, Records, digests
from ctmap.limits import limits_for
from ctmap.sorted_runs import SortedRun, delete_runs, make_records, record_type, write_batch

# Keyed by cert_id; the blob is the DER.
CERTIFICATE = record_type(("parent", ID), ("expiry", "<i8"))
# Keyed by domain_id; the blob is the name. `parent` is the one that the certificate's row gave.
LINK = record_type(("cert", ID), ("parent", ID))
# Keyed by the issuance; the blob is the DER. `log` and `domain` go by the `Lookout`.
SIGHTING = record_type(("expiry", "<i8"), ("log_index", "<i8"), ("log", "<u4"), ("domain", "<u4"))

RUN_MEMORY = 300 << 20
BLOCK_BYTES = 16 << 20  # read between two looks at memory and progress

Batches = dict[str, _native.Batch]


class Lookout(NamedTuple):
    """What is needed to find the sightings in some bundles."""

    domains: str  # the watched ones, with spaces between: one string reaches a worker far quicker
    logs: Sequence[int]  # for each bundle, its log's place in the wave


@dataclass
class Parsed:
    """What one bundle gave. An unreadable one has only its reason."""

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
    earliest_expiry: int | None = None  # of the certificates that it stores, chain members too
    unfindable: int = 0  # of the ingested rows: no query for the leaf's names finds it


@dataclass
class ParsedBundles:
    """Runs that span the bundles, in the order of the rows. Exact repeats are left out."""

    certificates: list[SortedRun] = field(default_factory=list)
    issuers: list[SortedRun] = field(default_factory=list)  # the chain members among them
    links: list[SortedRun] = field(default_factory=list)
    bundles: list[Parsed] = field(default_factory=list)
    sightings: list[SortedRun] = field(default_factory=list)


def new_batches() -> Batches:
    """The memory for parsing, which one call can pass on to the next."""
    kinds = {"certs": CERTIFICATE, "issuers": CERTIFICATE, "links": LINK, "sightings": SIGHTING}
    return {label: _native.Batch(kind.itemsize) for label, kind in kinds.items()}


def parse_bundles(
    paths: Sequence[Path],
    as_of: int,
    stem: Path,
    progress: Callable[[int], object] | None = None,
    link_looked_up: bool = False,
    lookout: Lookout | None = None,
    batches: Batches | None = None,
) -> ParsedBundles:
    """Write runs to files that start with `stem`. `progress` gets each further count of bytes."""
    report, batches = progress or (lambda _: None), batches or new_batches()
    parser = _Parser(as_of, stem, report, link_looked_up, lookout, batches)
    bundles = [parser.parse(path, number) for number, path in enumerate(paths)]
    certificates, issuers, links, sightings = parser.finish()
    return ParsedBundles(certificates, issuers, links, bundles, sightings)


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


@lru_cache(1)
def _watchlist(domains: str) -> "_native.Watchlist":
    return _native.Watchlist(domains.encode().split())


class _Output:
    """One kind of records. Those of the bundle that is being read can still be taken back."""

    def __init__(self, stem: Path, label: str, batch: _native.Batch) -> None:
        self._stem, self._label, self.batch = stem, label, batch
        batch.truncate(0)  # a call that failed leaves its records
        self.runs: list[SortedRun] = []
        self.kept_records = self._kept_runs = 0

    def keep(self) -> None:
        self.kept_records, self._kept_runs = len(self.batch), len(self.runs)

    def take_back(self) -> None:
        self.batch.truncate(self.kept_records)
        delete_runs(self.runs[self._kept_runs :])
        del self.runs[self._kept_runs :]

    def write_kept(self) -> None:
        if self.kept_records:
            self.write(self.kept_records)
            self.kept_records, self._kept_runs = 0, len(self.runs)

    def write(self, count: int) -> None:
        if count:
            path = self._stem.with_name(f"{self._stem.name}.{len(self.runs)}-{self._label}")
            self.runs.append(write_batch(path, self.batch, count, distinct=True))


class _Parser:
    def __init__(
        self,
        as_of: int,
        stem: Path,
        progress: Callable[[int], object],
        link_looked_up: bool,
        lookout: Lookout | None,
        batches: Batches,
    ) -> None:
        self._as_of, self._stem, self._progress = as_of, stem, progress
        self._link_looked_up, self._lookout = link_looked_up, lookout
        self._chains = _native.Chains()
        self._outputs = [_Output(stem, label, batch) for label, batch in batches.items()]
        self._position = 0  # in the present bundle's file

    def parse(self, path: Path, number: int) -> Parsed:
        self._position = 0
        try:
            reading = self._read(path, number)
        except UnreadableBundle as error:
            self._take_back(path)
            return Parsed(unreadable=str(error))
        drop_from_cache(path)
        parsed = Parsed(**reading.counts(), checksum=reading.checksum(), covered=reading.covered())
        parsed.unfindable = reading.unfindable()
        _check_counts(path, parsed)
        if findings := reading.take_findings():
            parsed.findings = self._stem.with_name(f"{self._stem.name}.{number}-findings")
            parsed.findings_checksum = write_findings(parsed.findings, findings)
        for output in self._outputs:
            output.keep()
        return parsed

    def finish(self) -> list[list[SortedRun]]:
        for output in self._outputs:
            output.write_kept()
        return [output.runs for output in self._outputs]

    def _read(self, path: Path, number: int) -> _native.Reading:
        rules = self._as_of, limits_for(path), self._link_looked_up
        reading = _native.Reading(path, is_packed(path), *rules)
        if lookout := self._lookout:
            reading.look_for(_watchlist(lookout.domains), lookout.logs[number])
        certificates, issuers, links, sightings = (output.batch for output in self._outputs)
        has_more = True
        while has_more:
            has_more = reading.step(certificates, issuers, links, self._chains, BLOCK_BYTES)
            if lookout:
                reading.move_sightings(sightings)
            self._move_to(reading.position())
            if sum(output.batch.size() for output in self._outputs) > RUN_MEMORY:
                self._make_room()
        return reading

    def _make_room(self) -> None:
        """No run mixes finished bundles with one that may still prove unreadable."""
        has_finished = any(output.kept_records for output in self._outputs)
        for output in self._outputs:
            if has_finished:
                output.write_kept()
            else:
                output.write(len(output.batch))

    def _take_back(self, path: Path) -> None:
        for output in self._outputs:
            output.take_back()
        self._chains = _native.Chains()  # their members may just have gone
        size = 0
        with suppress(OSError):
            size = path.stat().st_size
        self._move_to(size)

    def _move_to(self, position: int) -> None:
        self._progress(max(0, position - self._position))
        self._position = position
