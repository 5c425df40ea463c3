"""Reading the ledger's bundles again, each as of the time at which it went into the map."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import groupby
from pathlib import Path

from common.errors import Refused
from common.text import printable
from ctmap.bundles import Bundle
from ctmap.grown import is_as_read, may_outgrow, parse_new_parts
from ctmap.logs import Log, read_log, short_name
from ctmap.parse import ParsedBundles, parse_bundles
from ctmap.sorted_runs import SortedRun, delete_runs
from db import census, ledger
from db.connection import Database
from db.journal import MapState
from db.ledger import LedgerEntry
from planning.sample import sample_of
from report.progress import BYTES
from stages.job import advance
from stages.scratch_space import need_scratch, scratch_for_check
from stages.stage import Job, Stage
from stages.verify.full_check import has_other_writer
from stages.verify.problems import Problems
from storage.source import is_remote, list_logs

NEVER = -(1 << 62)  # the cut of a bundle that no prune has touched
_JOB_BYTES, _JOB_BUNDLES = 100 << 20, 500


@dataclass(frozen=True)
class Listed:
    log: str
    entry: LedgerEntry
    paths: list[Path]  # the files that may be this bundle
    cut: int  # a prune may have taken what expired before it

    @property
    def title(self) -> str:
        return printable(f"{short_name(self.log)}: {self.entry.bundle.name}")

    @property
    def as_of(self) -> int:
        return int(self.entry.as_of.timestamp())


class Reread:
    """The bundles' rows, in the order in which they went in. The dictionaries go by the cut."""

    def __init__(self) -> None:
        self.certificates: list[SortedRun] = []
        self.certificates_by_cut = defaultdict[int, list[SortedRun]](list)
        self.links_by_cut = defaultdict[int, list[SortedRun]](list)
        self.problems = Problems()
        self.unchecked: list[tuple[str, str]] = []  # each bundle's log and name
        self.count = 0
        self.is_whole = False  # they are all of the ledger's
        self.is_everything = False  # and no other program has stored certificates


def logs_in(
    folders: Sequence[Path], roots: Sequence[Path | str | None], warn: Callable[[str], None]
) -> list[Log]:
    """These server folders, or else all those in the roots that are on this machine."""
    logs = [read_log(folder, loose=True) for folder in folders]
    for root in (str(root) for root in roots if root and not folders):
        try:
            logs += [] if is_remote(root) else list_logs(root, True, (), warn)
        except Refused as refusal:  # the other root may have them all
            warn(str(refusal))
    return logs


def reread(stage: Stage, state: MapState, places: Sequence[Log], only_these: bool) -> Reread:
    in_ledger = ledger.logs_in_ledger(stage.db)
    named = list(dict.fromkeys(log.key for log in places))
    if only_these and (unknown := [key for key in named if key not in in_ledger]):
        raise Refused(f"The ledger has no bundle of {unknown[0]}. `ingest status` lists its logs.")
    keys = named if only_these else in_ledger
    if others := [short_name(key) for key in in_ledger if key not in keys]:
        stage.note(
            f"The bundles of {', '.join(others)} are not checked: no folder of theirs is named."
        )
    hint = " Or name the server folders one at a time."
    read = read_logs(stage, state, places, keys, "The check", hint=hint)
    read.is_whole = bool(read.count) and not (others or read.problems or state.unfinished)
    read.is_everything = read.is_whole and not has_other_writer(stage.db, state)
    return read


def read_logs(
    stage: Stage,
    state: MapState,
    places: Sequence[Log],
    keys: Sequence[str],
    purpose: str,
    stem: str = "reread",
    hint: str = "",
) -> Reread:
    """The ledger's bundles of these logs. The `purpose` and `hint` are for a lack of space."""
    db, read, is_shared = stage.db, Reread(), has_other_writer(stage.db, state)
    # F-PKI's own procedure leaves no stamp, and its cut is local time.
    latest = int((datetime.now(UTC) + timedelta(hours=14)).timestamp())
    cut = latest if is_shared and not census.sees_prunes(db) else NEVER
    listed = [each for key in keys for each in listed_bundles(db, key, places, cut)]
    listed.sort(key=lambda each: (each.entry.wave, each.entry.place))
    size = sum(each.entry.bundle.size for each in listed if each.paths)
    sample = sample_of([each.paths[0] for each in listed if each.paths])
    need = size * sample.density(min((each.as_of for each in listed), default=0)).scratch
    need_scratch(stage, purpose, round(need) + scratch_for_check(db), Refused, hint)

    stage.meter.expect(size, BYTES)
    groups = list(_groups(listed, min(_JOB_BYTES, size // (stage.workers.for_parsing * 4))))
    jobs = [
        Job.of(group, stage.scratch / f"{stem}{number}", state.link_looked_up)
        for number, group in enumerate(groups)
    ]
    for group, (parsed, unchecked) in zip(groups, stage.spread(_parse, jobs), strict=True):
        read.certificates += parsed.certificates
        read.certificates_by_cut[group[0].cut] += parsed.certificates
        read.links_by_cut[group[0].cut] += parsed.links
        read.problems.add("unchecked_bundle", [f"{e.title} {fault}" for e, fault in unchecked])
        read.unchecked += [(each.log, each.entry.bundle.name) for each, _ in unchecked]
        read.count += len(parsed.bundles)
        stage.meter.record.rows += sum(each.rows for each in parsed.bundles)
    stage.meter.record.bytes = size
    return read


def listed_bundles(
    db: Database, key: str, places: Sequence[Log], least_cut: int = NEVER
) -> Iterator[Listed]:
    files = defaultdict[int, list[tuple[Log, Bundle]]](list)
    for log in (log for log in places if log.key == key):
        for bundle in log.bundles:
            files[bundle.first].append((log, bundle))
    parts = (part for each in ledger.entries(db, key).values() for part in each.parts or [each])
    entries = sorted(parts, key=lambda entry: entry.bundle)
    packed = [entry.bundle for entry in entries if not entry.bundle.loose]
    for entry in entries:
        bundle = entry.bundle
        paths = [
            Path(log.location, bundle.name)
            for log, file in files[bundle.first]
            if file.name == bundle.name or may_outgrow(file, bundle)
        ]
        # A loose file is deleted once its rows are in a bundle.
        if paths or not (bundle.loose and any(b.first <= bundle.last <= b.last for b in packed)):
            cut = max(least_cut, int(entry.pruned_at.timestamp()) if entry.pruned_at else NEVER)
            yield Listed(key, entry, paths, cut)


def _groups(listed: Sequence[Listed], most: int) -> Iterator[list[Listed]]:
    for _, alike in groupby(listed, lambda each: (each.as_of, each.cut)):
        group, size = list[Listed](), 0
        for each in alike:
            if group and (size > most or len(group) == _JOB_BUNDLES):
                yield group
                group, size = [], 0
            group.append(each)
            size += each.entry.bundle.size
        yield group


def _parse(
    group: Sequence[Listed], stem: Path, link_looked_up: bool
) -> tuple[ParsedBundles, list[tuple[Listed, str]]]:
    """Also says which bundles it could not check, and why."""
    paths = [(each, _unchanged(each)) for each in group]
    found = [(each, path) for each, path in paths if path]
    faults = [(each, _fault(each)) for each, path in paths if not path]
    files, as_of = [(path, each.entry.bundle) for each, path in found], group[0].as_of
    parsed = parse_new_parts(
        files, stem, lambda parts: parse_bundles(parts, as_of, stem, advance, link_looked_up)
    )
    delete_runs(parsed.issuers)
    for (each, _), result in zip(found, parsed.bundles, strict=True):
        if result.unreadable:
            faults.append((each, f"is unreadable ({result.unreadable})"))
        elif result.checksum != each.entry.checksum:  # its rows are among the others' now
            return ParsedBundles(), [(e, "changed, or a neighbour did") for e in group]
    return parsed, faults


def _unchanged(listed: Listed) -> Path | None:
    for path in listed.paths if listed.entry.trusted else ():
        if is_as_read(path, listed.entry.bundle, listed.entry.checksum):
            return path
    return None


def _fault(listed: Listed) -> str:
    if not listed.entry.trusted:
        return "waits to be read again"
    return "has changed, or cannot be read" if listed.paths else "is not found"
