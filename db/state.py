"""What a later command needs to finish this one's work: one JSON document in `ingest_state`."""

import json
from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from ctmap.errors import Refused
from ctmap.logs import Log
from db.connection import Database
from db.schema import SCHEMA_VERSION
from db.setup import table_engines


class Wave(BaseModel):
    """Bundles that go into the map together. Stored as the intent before any table changes."""

    number: int
    log: Log  # with this wave's bundles only, where they are read
    as_of: datetime
    overwrite: bool = False
    last_of_job: bool = True
    until: Literal["load", "coalesce"] | None = None
    checksums: list[str] = []


class Job(BaseModel):
    """One `ingest run`, across its waves and across attempts."""

    signature: str  # the same command gives the same one
    first_wave: int
    as_of: datetime


class State(BaseModel):
    holder: str = ""  # who took the lock last
    last_wave: int = 0
    job: Job | None = None

    # Unfinished work.
    wave: Wave | None = None
    prune_cut: datetime | None = None
    repairing: bool = False
    dirty_is_ours: bool = False
    rebuild_tree: bool = False  # the stored tree cannot be trusted
    adding_tree_rows: bool = False  # rows above last_tree_id belong to no root yet
    removing_tree_rows: bool = False  # those in ingest_obsolete belong to no root any more

    # The tree as we left it, to notice another writer.
    root: str | None = None
    last_tree_id: int = 0
    surveyed: bool = False  # ingest_issuers and ingest_watched reflect `certs`
    adopted: bool = False  # another writer has stored certificates

    stopped_unit: str | None = None  # the map server's, which ran before we stopped it

    # MyISAM: when MySQL started, while its tables are being written, and the committed count.
    myisam_server_start: float | None = None
    myisam_certs: int = 0
    myisam_crashed: bool = False

    @property
    def unfinished(self) -> str | None:
        if self.wave:
            return f"wave {self.wave.number} of {self.wave.log.name}"
        if self.prune_cut:
            return "a prune"
        if self.repairing or self.myisam_crashed:
            return "a repair"
        in_tree = self.adding_tree_rows or self.removing_tree_rows or self.rebuild_tree
        return "a tree update" if in_tree else None


def read_state(db: Database) -> State:
    """An empty state where we have never written."""
    if "ingest_state" not in table_engines(db):
        return State()
    rows = db.rows(f"SELECT version, state FROM `{db.target.database}`.ingest_state")
    if not rows:
        return State()
    version, text = rows[0]
    if version not in (1, SCHEMA_VERSION):
        raise Refused(
            f"The map in {db.target} has schema version {version}, and this release reads "
            f"version {SCHEMA_VERSION}. Upgrade ct-ingest."
        )
    return State.model_validate(json.loads(text))


def write_state(db: Database, state: State) -> None:
    # Not model_dump_json: it refuses a folder name that is not UTF-8.
    text = json.dumps(state.model_dump(), default=datetime.isoformat).encode()
    db.write("REPLACE INTO ingest_state VALUES (1, %s, %s)", SCHEMA_VERSION, text)
