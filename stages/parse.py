"""Parse: a wave's bundles become sorted runs in the scratch folder."""

import secrets
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from ctmap.bundles import Bundle
from ctmap.grown import parse_new_parts
from ctmap.ids import digest
from ctmap.logs import Log
from ctmap.parse import Lookout, Parsed, ParsedBundles, new_batches, parse_bundles
from db.intents import Wave
from db.journal import read_journal
from report.progress import BYTES
from stages.copy import Copies
from stages.job import advance, reused
from stages.pieces import PARSED, Pieces
from stages.stage import Job, Stage

Group = Sequence[tuple[Log, Bundle]]

_GROUP_BYTES, _GROUP_BUNDLES = 100 << 20, 500
_GROUPS_FOR_A_WORKER = 4  # so that the workers end together
_BYTES_OF_A_ROW = 1000  # in a bundle, roughly


class ParsedWave:
    """A plain class, since Prefect would walk through all of a dataclass at each task."""

    def __init__(
        self,
        wave: Wave,
        groups: Sequence[ParsedBundles],
        results: list[Parsed],
        watch: Sequence[str] = (),
    ) -> None:
        self.wave = wave.model_copy(update={"checksums": [each.checksum for each in results]})
        self.results = results  # one for each of the wave's bundles
        self.issuers = [run for group in groups for run in group.issuers]
        self.certificates = [run for group in groups for run in group.certificates]
        self.links = [run for group in groups for run in group.links]
        self.sightings = [run for group in groups for run in group.sightings]
        self.watch = watch  # a sighting has its domain's place in this list

    def by_log(self) -> Iterator[tuple[Log, dict[Bundle, Parsed]]]:
        results = iter(self.results)
        for log in self.wave.logs:
            yield log, {bundle: next(results) for bundle in log.bundles}


def parse(stage: Stage, wave: Wave, copies: Copies, watch: Sequence[str] = ()) -> ParsedWave:
    """Of a wave that was parsed before, the bundles that were unreadable stay out."""
    pairs = zip(wave.bundles, wave.checksums, strict=False)
    left_out = {(log.folder, bundle) for (log, bundle), checksum in pairs if not checksum}
    copies.failed |= dict.fromkeys(left_out, "it could not be read when its wave began")
    is_small = stage.is_few(wave.new_size // _BYTES_OF_A_ROW)
    shares = 1 if is_small else stage.workers.for_parsing * _GROUPS_FOR_A_WORKER
    groups, as_of = list(_groups(wave, shares)), int(wave.as_of.timestamp())
    link_looked_up = read_journal(stage.db).link_looked_up
    watched, places = " ".join(watch), {log.folder: at for at, log in enumerate(wave.logs)}

    # A few jobs at once still wander through all processes, and each would keep its buffers.
    keeps_memory = 2 * stage.workers.for_parsing >= stage.workers.for_database

    def lookout(group: Group) -> Lookout | None:
        return Lookout(watched, [places[log.folder] for log, _ in group]) if watch else None

    def arguments(number: int) -> tuple[Any, ...]:
        files = [
            (Path(log.location, bundle.name), bundle, copies.failed.get((log.folder, bundle)))
            for log, bundle in groups[number]
        ]
        stem = stage.scratch / f"bundles{number}-{secrets.token_hex(4)}"
        return files, as_of, stem, link_looked_up, lookout(groups[number]), keeps_memory

    def is_final(found: ParsedBundles) -> bool:
        # Until the wave begins, an unreadable bundle gets another try after a stop.
        return bool(wave.checksums) or not any(each.unreadable for each in found.bundles)

    stage.meter.expect(wave.size, BYTES)
    jobs = [
        Job(
            partial(arguments, number),
            partial(copies.have_come, group),
            _piece(group, as_of, link_looked_up, lookout(group)),
            is_final,
        )
        for number, group in enumerate(groups)
    ]
    Pieces(stage.db, stage.scratch).drop_parsed_except({job.piece for job in jobs})
    if is_small and not (stage.pieces or copies.logs):
        found = stage.do_here(lambda _: [_parse(*job.arguments()) for job in jobs])
    else:
        found = stage.spread(_parse, jobs)
    parsed = ParsedWave(wave, found, [each for group in found for each in group.bundles], watch)
    stage.meter.record.rows = sum(each.rows for each in parsed.results)
    stage.meter.record.bytes = wave.size
    stage.holds([*parsed.issuers, *parsed.certificates, *parsed.links, *parsed.sightings])
    return parsed


def _piece(group: Group, as_of: int, link_looked_up: bool, lookout: Lookout | None) -> str:
    files = [(log.location, bundle) for log, bundle in group]
    return f"{PARSED} {digest(ascii((files, as_of, link_looked_up, lookout)).encode()).hex()}"


def _groups(wave: Wave, shares: int) -> Iterator[Group]:
    """Neighbours that share their sorted runs, so that small bundles do not make many."""
    most = min(_GROUP_BYTES, wave.size // shares)
    group, size = list[tuple[Log, Bundle]](), 0
    for log, bundle in wave.bundles:
        if group and (size + bundle.size > most or len(group) == _GROUP_BUNDLES):
            yield group
            group, size = [], 0
        group.append((log, bundle))
        size += bundle.size
    if group:
        yield group


def _parse(
    files: Sequence[tuple[Path, Bundle, str | None]],
    as_of: int,
    stem: Path,
    link_looked_up: bool,
    lookout: Lookout | None,
    keeps_memory: bool,
) -> ParsedBundles:
    """A file comes with the reason why it is not there, if any."""
    there = [(path, bundle) for path, bundle, fault in files if not fault]
    if lookout:
        logs = zip(lookout.logs, files, strict=True)
        lookout = lookout._replace(logs=[log for log, (*_, fault) in logs if not fault])
    batches = reused(new_batches) if keeps_memory else None
    rest = as_of, stem, advance, link_looked_up, lookout, batches
    found = parse_new_parts(there, stem, lambda paths: parse_bundles(paths, *rest))
    results = iter(found.bundles)
    found.bundles = [Parsed(unreadable=fault) if fault else next(results) for *_, fault in files]
    return found
