"""Choosing the way of a run's change: SQL, or an import if this server and the workers allow it."""

import shutil
from pathlib import Path
from typing import TYPE_CHECKING

from common.errors import IngestError, Refused
from common.text import size_text
from ctmap.sorted_runs import ScratchLost
from db import aside
from db.connection import Database
from db.importing import why_not
from db.importing.staging_tables import folder_as_seen
from db.intents import Wave
from db.setup import database_bytes
from db.target import Target
from planning.import_advice import IMPOSSIBLE, MORE_FREE, SLOWER, share_to_rewrite
from planning.wave_cost import room_for_upkeep, upkeep_is_cheaper_by_import
from runtime.cluster import Cluster
from stages.importing.partitions import Folders
from stages.intent import record_intent
from stages.scratch_space import scratch_for_tree
from stages.way import BY_SQL, ByImport, Way

if TYPE_CHECKING:
    from runtime.run import Run


def choose_way(run: "Run", wave: Wave | None = None) -> Way:
    """For the rest of the open change: this wave, or else a prune, a repair or a tree update."""
    if not (_imports_wave(run, wave) if wave else _imports_upkeep(run)):
        return BY_SQL
    run.record.load = "import"
    return ByImport(Folders(run.workspace.scratch.folder, run.settings.mysql_folder))


def may_import(run: "Run", otherwise: str = SLOWER) -> bool:
    """If not, `--load import` fails, and `auto` says why."""
    if not (obstacle := _obstacle(run)):
        return True
    if run.settings.load == "import":
        error = IngestError if run.is_writing else Refused
        raise error(IMPOSSIBLE.format(obstacle))
    run.note(otherwise.format(obstacle))
    return False


def _imports_wave(run: "Run", wave: Wave) -> bool:
    """A wave keeps its planned way after a stop, unless importing has been ruled out since."""
    if wave.load == "import" and not (run.settings.load != "sql" and may_import(run)):
        record_intent(run.journal, wave.model_copy(update={"load": "sql"}))
        aside.discard(run.db)
        raise ScratchLost(f"The import of {wave} is given up for SQL.")
    run.record.load = run.record.load or wave.load
    return wave.load == "import"


def _imports_upkeep(run: "Run") -> bool:
    db, settings = run.db, run.settings
    if settings.load == "sql" or not (share := share_to_rewrite(db, run.journal.state)):
        return False
    size = database_bytes(db)
    is_wanted = settings.load == "import" or upkeep_is_cheaper_by_import(size, share)
    if not (is_wanted and may_import(run)):
        return False
    needed = room_for_upkeep(size) + scratch_for_tree(db) + int(settings.keep_free)
    disks = folder_as_seen(db, settings.mysql_folder), run.workspace.scratch.folder
    if (lack := needed - min(shutil.disk_usage(disk).free for disk in disks)) > 0:
        run.note(MORE_FREE.format(size_text(lack)))
    return lack <= 0


def _obstacle(run: "Run") -> str | None:
    folder, workers = run.settings.mysql_folder, run.workspace.workers
    if found := why_not(run.db, folder):
        return str(found)
    if isinstance(workers.executor, Cluster):
        answers = workers.executor.on_each_worker(_obstacle_here, workers.target, folder)
        return next((f"On the Dask worker {at}: {why}" for at, why in answers.items() if why), None)
    return None


def _obstacle_here(target: Target, folder: Path | None) -> str | None:
    with Database(target) as db:
        found = why_not(db, folder, canary=False)
    return str(found) if found else None
