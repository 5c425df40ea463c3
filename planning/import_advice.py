"""Whether a change is worth an import, and what the operator hears when it goes by SQL."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from common.errors import Refused
from common.text import size_text
from db.connection import Database
from db.importing import why_not
from db.intents import Prune
from db.journal import MapState, Phase
from db.keys import count_rows
from db.setup import estimated_rows
from planning.pending import Backlog
from planning.waves import PlannedWave, Planner

IMPOSSIBLE = "--load import is not possible. {} Or give --load sql."
SLOWER = "Loading by SQL, though an import would be quicker. {}"
MORE_FREE = "Loading by SQL: an import would be quicker, with {} more free."
LACKS_ROOM = "MySQL's disk has no room to keep the changed payloads aside until the switch."


def plain_obstacle(server: Database | None, engine: str | None, folder: Path | None) -> str | None:
    """What rules out an import, as far as can be told without writing."""
    if engine == "myisam":
        return "Only InnoDB tables can be imported. Leave --engine out."
    found = server and why_not(server, folder, canary=False)
    return str(found) if found else None


def why_sql(wave: PlannedWave) -> str:
    """For a wave that goes by SQL, though nothing rules out an import."""
    if lack := wave.lacks_room_to_import:
        return MORE_FREE.format(size_text(lack))
    return "Loading by SQL, which is quicker for a wave of this size. --load import overrides that."


def plan_notes(planner: Planner, backlogs: Sequence[Backlog], has_unit: bool) -> Iterator[str]:
    """What a dry run says about the ways of its waves. It refuses what the run would refuse."""
    if planner.obstacle and replace(planner, obstacle=None).imports(backlogs):
        if planner.load == "import":
            raise Refused(IMPOSSIBLE.format(planner.obstacle))
        yield SLOWER.format(planner.obstacle)
    waves = planner.all_waves(backlogs)
    yield from islice((why_sql(wave) for wave in waves if wave.lacks_room_to_import), 1)
    if has_unit and any(wave.lacks_room_aside for wave in waves):
        yield f"{LACKS_ROOM} The map server is down for the whole run."


def share_to_rewrite(db: Database, state: MapState) -> float:
    """How much of the map the rest of a change without a wave has to write or delete."""
    is_prune = state.cut or isinstance(state.intent, Prune)
    pruned = _share(db, "ingest_affected", "certs") if is_prune else 0
    if state.phase == Phase.COMMITTED:
        return pruned
    if state.damage:  # the tree is built again anyway
        return 1
    return max(pruned, _share(db, "dirty", "domain_payloads"))


def _share(db: Database, listed: str, table: str) -> float:
    return count_rows(db, listed) / max(1, estimated_rows(db, table))
