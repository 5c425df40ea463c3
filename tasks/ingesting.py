"""The steps that take a wave from its bundles to a new root."""

import stages.coalesce
import stages.copy
import stages.importing.coalesce
import stages.importing.load
import stages.importing.tree
import stages.importing.upkeep
import stages.load
import stages.parse
import stages.tree
from db.journal import Wave
from runtime.loading import settle_way, share_of, site_for_upkeep
from runtime.run import Run
from stages.coalesce import Leaves
from stages.copy import Copies
from stages.load import Loaded
from stages.parse import ParsedWave
from tasks.base import task


@task("copy")
def copy(run: Run, wave: Wave, copies: Copies) -> None:
    with run.timed("copy", wave) as meter:
        stages.copy.copy(meter, copies, run.settings.copy_streams)


@task("parse")
def parse(run: Run, wave: Wave, copies: Copies) -> ParsedWave:
    with run.stage("parse", wave) as stage:
        return stages.parse.parse(stage, wave, copies)


@task("load")
def load(run: Run, wave: Wave, parsed: ParsedWave) -> Loaded:
    with run.stage("load", wave) as stage:
        if settle_way(run, parsed.wave) == "import":
            return stages.importing.load.load(stage, parsed, run.settings.mysql_folder)
        return stages.load.load(stage, parsed)


@task("coalesce")
def coalesce(run: Run, wave: Wave | None = None, loaded: Loaded | None = None) -> Leaves:
    with run.stage("coalesce", wave) as stage:
        if isinstance(loaded, stages.importing.load.Imported):
            return stages.importing.coalesce.coalesce(stage, loaded)
        return stages.coalesce.coalesce(stage, loaded)


@task("coalesce")
def coalesce_for_switch(run: Run) -> Leaves:
    """Without a wave. If much has changed, or the tree is built again anyway, it imports."""
    with run.stage("coalesce") as stage:
        share = 1 if run.journal.state.damage else share_of(run.db, "dirty", "domain_payloads")
        if site := site_for_upkeep(run, stage, share):
            return stages.importing.upkeep.coalesce(stage, site)
        return stages.coalesce.coalesce(stage)


@task("tree")
def update_tree(run: Run, wave: Wave | None, leaves: Leaves) -> bytes | None:
    with run.stage("tree", wave) as stage:
        if isinstance(leaves, stages.importing.coalesce.AllLeaves):
            return stages.importing.tree.update_tree(stage, run.journal, leaves)
        return stages.tree.update_tree(stage, run.journal, leaves.runs)
