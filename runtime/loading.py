"""Whether a run may import, and what it tells the operator when it does not."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from common.errors import IngestError, Refused
from common.text import size_text
from ctmap.sorted_runs import ScratchLost
from db import aside
from db.connection import Database
from db.importing import why_not
from db.importing.staging_tables import folder_as_seen
from db.journal import Wave
from db.keys import count_rows
from db.setup import database_bytes, estimated_rows
from db.target import Target
from planning.loading import Way, room_for_upkeep, upkeep_is_cheaper_by_import
from planning.pending import Backlog
from planning.space import PlannedWave, Planner
from runtime.cluster import Cluster
from runtime.settings import Settings
from stages.importing.partitions import Site
from stages.intent import record_intent
from stages.one_writer import LACKS_ROOM
from stages.room import scratch_for_tree
from stages.stage import Stage

if TYPE_CHECKING:
    from runtime.run import Run

_IMPOSSIBLE = "--load import is not possible. {} Or give --load sql."
_SLOWER = "Loading by SQL, though an import would be quicker. {}"
_MORE_FREE = "Loading by SQL: an import would be quicker, with {} more free."


def plain_obstacle(server: Database | None, settings: Settings) -> str | None:
    """What rules out an import, as far as can be told without writing."""
    if settings.engine == "myisam":
        return "Only InnoDB tables can be imported. Leave --engine out."
    found = server and why_not(server, settings.mysql_folder, canary=False)
    return str(found) if found else None


def may_import(run: "Run") -> bool:
    """If not, `--load import` fails, and `auto` says why."""
    if not (obstacle := _obstacle(run)):
        return True
    if run.settings.load == "import":
        error = IngestError if run.is_writing else Refused
        raise error(_IMPOSSIBLE.format(obstacle))
    run.note(_SLOWER.format(obstacle))
    return False


def why_sql(wave: PlannedWave) -> str:
    """Where the plan could have chosen an import."""
    if lack := wave.lacks_room_to_import:
        return _MORE_FREE.format(size_text(lack))
    return "Loading by SQL, which is quicker for a wave of this size. --load import overrides that."


def plan_notes(planner: Planner, backlogs: Sequence[Backlog], settings: Settings) -> Iterator[str]:
    """What a dry run says about the ways of its waves. It refuses what the run would."""
    if planner.obstacle and replace(planner, obstacle=None).imports(backlogs):
        if settings.load == "import":
            raise Refused(_IMPOSSIBLE.format(planner.obstacle))
        yield _SLOWER.format(planner.obstacle)
    waves = planner.all_waves(backlogs)
    yield from islice((why_sql(wave) for wave in waves if wave.lacks_room_to_import), 1)
    if settings.map_server_unit and any(wave.lacks_room_aside for wave in waves):
        yield f"{LACKS_ROOM} The map server is down for the whole run."


def settle_way(run: "Run", wave: Wave) -> Way:
    """A wave keeps its way after a stop, unless importing has been ruled out since."""
    if wave.load == "import" and not (run.settings.load != "sql" and may_import(run)):
        record_intent(run.journal, wave.model_copy(update={"load": "sql"}))
        aside.discard(run.db)
        raise ScratchLost(f"The import of {wave} is given up for SQL.")
    if run.record.load != "import":
        run.record.load = wave.load
    return wave.load


def share_of(db: Database, part: str, whole: str) -> float:
    """One table's rows over another's."""
    return count_rows(db, part) / max(1, estimated_rows(db, whole))


def site_for_upkeep(run: "Run", stage: Stage, share: float) -> Site | None:
    """Where a prune or a repair of this share of the map builds its files, if it imports."""
    way, folder = run.settings.load, run.settings.mysql_folder
    if way == "sql" or not share:
        return None
    size = database_bytes(run.db)
    if not ((way == "import" or upkeep_is_cheaper_by_import(size, share)) and may_import(run)):
        return None
    needed = room_for_upkeep(size) + scratch_for_tree(run.db) + stage.keep_free
    disks = folder_as_seen(run.db, folder), stage.scratch
    if (lack := needed - min(shutil.disk_usage(disk).free for disk in disks)) > 0:
        run.note(_MORE_FREE.format(size_text(lack)))
        return None
    run.record.load = "import"
    return Site(stage.scratch, folder)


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
