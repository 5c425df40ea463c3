"""The steps that take a wave from its bundles to a new root."""

import stages.copy
import stages.expiry
import stages.parse
import stages.sightings
from db.intents import Wave
from runtime import sql_or_import
from runtime.run import Run
from stages.coalesce import Leaves
from stages.copy import Copies
from stages.load import Loaded
from stages.parse import ParsedWave
from stages.way import Way
from tasks.base import task


@task("copy")
def copy(run: Run, wave: Wave, copies: Copies) -> None:
    with run.timed("copy", wave) as meter:
        stages.copy.copy(meter, copies, run.settings.copy_streams)


@task("parse")
def parse(run: Run, wave: Wave, copies: Copies) -> ParsedWave:
    with run.stage("parse", wave) as stage:
        return stages.parse.parse(stage, wave, copies, run.settings.watch)


@task("sightings")
def store_sightings(run: Run, wave: Wave, parsed: ParsedWave) -> None:
    with run.stage("sightings", wave) as stage:
        try:
            stages.sightings.store_sightings(stage, parsed, not run.journal.state.root)
        finally:
            run.record.sightings += stage.meter.record.rows


@task("expire")
def expire(run: Run, wave: Wave, parsed: ParsedWave) -> None:
    with run.stage("expire", wave) as stage:
        stages.expiry.expire(stage, run.journal.state, parsed)


@task("choose way")
def choose_way(run: Run, wave: Wave | None = None) -> Way:
    with run.step():
        return sql_or_import.choose_way(run, wave)


@task("load")
def load(run: Run, way: Way, wave: Wave, parsed: ParsedWave) -> Loaded:
    with run.stage("load", wave) as stage:
        return way.load(stage, parsed)


@task("coalesce")
def coalesce(run: Run, way: Way, wave: Wave | None = None, loaded: Loaded | None = None) -> Leaves:
    with run.stage("coalesce", wave) as stage:
        return way.coalesce(stage, loaded)


@task("tree")
def update_tree(run: Run, way: Way, wave: Wave | None, leaves: Leaves) -> bytes | None:
    with run.stage("tree", wave) as stage:
        return way.update_tree(stage, run.journal, leaves)
