"""`db.state`: the journal as the flags of the first release."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from ctmap.logs import Log
from db import journal
from db.connection import Database
from db.journal import MapState, Phase
from db.journal_v1 import upgraded
from db.migration import migrate


class Wave(BaseModel):
    number: int
    log: Log
    as_of: datetime
    overwrite: bool = False
    last_of_job: bool = True
    until: Literal["load", "coalesce"] | None = None
    checksums: list[str] = []


class Job(BaseModel):
    signature: str
    first_wave: int
    as_of: datetime


class State(BaseModel):
    holder: str = ""
    last_wave: int = 0
    job: Job | None = None
    wave: Wave | None = None
    prune_cut: datetime | None = None
    repairing: bool = False
    dirty_is_ours: bool = False
    rebuild_tree: bool = False
    adding_tree_rows: bool = False
    removing_tree_rows: bool = False
    root: str | None = None
    last_tree_id: int = 0
    surveyed: bool = False
    adopted: bool = False
    stopped_unit: str | None = None
    myisam_server_start: float | None = None
    myisam_certs: int = 0
    myisam_crashed: bool = False

    @property
    def unfinished(self) -> str | None:
        return _as_journal(self).unfinished


def read_state(db: Database) -> State:
    return _as_flags(journal.read_journal(db))


def write_state(db: Database, state: State) -> None:
    stored = journal.read_journal(db)
    # The flags show only a part of the journal. The rest stays as it is.
    seen = _as_journal(_as_flags(stored))
    changes = {name: value for name, value in _as_journal(state) if value != getattr(seen, name)}
    if journal.stored_version(db) == 1:
        migrate(db)
    journal.write_journal(db, stored.model_copy(update=changes))


def _as_journal(state: State) -> MapState:
    return MapState.model_validate(upgraded(state.model_dump()))


def _as_flags(state: MapState) -> State:
    intent, wave = state.intent, None
    if isinstance(intent, journal.Wave):
        wave = Wave(**dict(intent), log=intent.logs[0], last_of_job=intent.last_of_request)
    return State(
        **dict(state),
        job=Job(**dict(state.requests[-1])) if state.requests else None,
        wave=wave,
        prune_cut=intent.cut if isinstance(intent, journal.Prune) else None,
        repairing=isinstance(intent, journal.Repair),
        rebuild_tree=bool(state.damage),
        adding_tree_rows=state.phase == Phase.ADDING_TREE_ROWS,
        removing_tree_rows=state.phase == Phase.COMMITTED,
        myisam_crashed=state.damage == "tables",
    )
