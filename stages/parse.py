"""Parse: each bundle becomes sorted runs in the scratch folder."""

from pathlib import Path

from ctmap.parse import Parsed, parse_bundle
from db.state import Wave
from report.progress import BYTES
from stages.job import advance
from stages.stage import Stage, stage


@stage("parse", uses_mysql=False)
def parse(stage: Stage, wave: Wave) -> list[Parsed]:
    """One result for each of the wave's bundles, in their order."""
    folder, scratch = Path(wave.log.location), stage.context.scratch
    as_of = int(wave.as_of.timestamp())
    stage.expect(wave.log.size, BYTES)
    jobs = (
        (folder / bundle.name, bundle.size, as_of, scratch / f"bundle{number}")
        for number, bundle in enumerate(wave.log.bundles)
    )
    results = stage.spread(_parse, jobs)
    stage.record.rows, stage.record.bytes = sum(each.rows for each in results), wave.log.size
    stage.holds(run for each in results for run in (*each.certificates, *each.issuers, *each.links))
    return results


def _parse(path: Path, size: int, as_of: int, stem: Path) -> Parsed:
    parsed = parse_bundle(path, as_of, stem)
    advance(size)
    return parsed
