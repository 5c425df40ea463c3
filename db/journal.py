"""The journal: what a later run needs to finish this one's work. One document in `ingest_state`."""

import json
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, Field
from sqlalchemy import column, select, table
from sqlalchemy.dialects.mysql import insert

from common.errors import Refused
from db.connection import Database
from db.intents import Intent, PolicyChange, Prune, Repair, TreeUpdate, Wave
from db.old_journals import upgraded
from db.schema import SCHEMA_VERSION, tables
from db.setup import table_engines


class Phase(StrEnum):
    IDLE = "idle"
    CHANGING_TABLES = "changing tables"  # they are ahead of the root
    ADDING_TREE_ROWS = "adding tree rows"  # those above `last_tree_id` belong to no root yet
    SWITCHING = "switching"  # the payloads are those of neither root, and the ledger is written
    COMMITTED = "committed"  # the rows in `ingest_obsolete` belong to no root any more


TRANSITIONS = {
    Phase.IDLE: {Phase.CHANGING_TABLES},
    # To itself when a repair replaces a wave, and to IDLE when a wave stops before the tree.
    Phase.CHANGING_TABLES: {Phase.ADDING_TREE_ROWS, Phase.CHANGING_TABLES, Phase.IDLE},
    # Back, once the rows of a run that was cut short are deleted.
    Phase.ADDING_TREE_ROWS: {Phase.SWITCHING, Phase.CHANGING_TABLES},
    # Back only for a repair, when another writer has changed the root meanwhile.
    Phase.SWITCHING: {Phase.COMMITTED, Phase.CHANGING_TABLES},
    Phase.COMMITTED: {Phase.IDLE},
}


class OpenRequest(BaseModel, frozen=True):
    """An `ingest run` that has not ended, so that the same command goes on with the same clock."""

    signature: str
    first_wave: int  # 0: the next one
    as_of: datetime
    logs: list[str] = []
    force: bool = False


class MapState(BaseModel, frozen=True):
    phase: Phase = Phase.IDLE
    intent: Annotated[Intent, Field(discriminator="kind")] | None = None
    keeps_aside: bool = False  # the stored root stays whole until the switch, and fit for the unit
    next_root: str | None = None  # while switching
    cut: datetime | None = None  # of a prune whose certificates, in `ingest_affected`, go at last
    removed_policy: str | None = None  # its row goes at last too
    # What cannot be trusted. Crashed MyISAM tables take the tree with them.
    damage: Literal["tree", "tables"] | None = None
    restoring: bool = False  # the tables hold only a part of a backup

    link_looked_up: bool = False  # leaves are also linked to the names that queries become
    linking_is_settled: bool = False  # or the next run converts the map to the default rule
    # None until a writing command has settled them.
    sole_writer: bool | None = None  # the procedures refuse every update of the map server's
    as_of_is_chosen: bool | None = None  # so nothing is pruned unasked

    last_prune: datetime | None = None  # when the map was last pruned to the present
    # `ingest_expiring` lists each new certificate that expires before the first time, and each
    # stored one that expires before the second.
    expiry_listing_until: datetime | None = None
    expiry_listed_until: datetime | None = None
    expiry_scan: str | None = None  # names the scan under way, until something makes it void
    may_be_robbed: bool = False  # a prune may have taken live certificates below expired issuers
    prune_to_redo: datetime | None = None  # the cut of such a prune that was left open

    holder: str = ""  # who took the lock last
    last_wave: int = 0
    last_head: int = 0
    head_has_ledger: bool = False  # since that head, only the open wave has changed the ledger
    # Certificates of unknown bundles up to this wave were given up, so heads claim none of those.
    wave_of_loss: int | None = None
    requests: list[OpenRequest] = []
    stopped_unit: str | None = None  # the map server's, which ran before we stopped it

    # The map as we left it, to notice another writer.
    root: str | None = None
    last_tree_id: int = 0
    dirty_is_ours: bool = False
    surveyed: bool = False  # `ingest_issuers` and `ingest_watched` reflect `certs`
    adopted: bool = False  # another writer has stored certificates

    # MyISAM: when MySQL started, while its tables are being written, and the committed count.
    myisam_server_start: float | None = None
    myisam_certs: int = 0

    @property
    def is_switching(self) -> bool:
        return self.phase == Phase.SWITCHING

    @property
    def refusal(self) -> str | None:
        """Why the procedures refuse an update. They read it from the stored document."""
        if self.sole_writer:
            return "ct-ingest is the sole writer of this map"
        return "ct-ingest has unfinished work on this map" if self.unfinished else None

    @property
    def unfinished(self) -> str | None:
        if self.restoring:
            return "a restore"
        if self.intent:
            return str(self.intent)
        if self.damage == "tables":
            return str(Repair())
        if self.prune_to_redo:
            return str(Prune(cut=self.prune_to_redo))
        return str(TreeUpdate()) if self.damage or self.phase != Phase.IDLE else None


OF_THIS_SERVER = {"holder", "stopped_unit"}  # these fields say nothing about the map itself


# For when certificates may have been stored that no wave has listed.
_NO_EXPIRY_LIST = {"expiry_listed_until": None, "expiry_scan": None}


class ForeignWork(NamedTuple):
    """What a run finds when it takes the map over."""

    root: str | None
    last_tree_id: int
    has_dirty: bool
    changed_certs: bool
    changed_tree: bool
    tree_is_doubtful: bool


class Journal:
    """The one owner of the state. Each change commits, with whatever its connection has written."""

    def __init__(self, db: Database) -> None:
        self.db, self.state = db, read_journal(db)

    # The commit protocol, in its order.

    def begin(self, intent: Intent, keeps_aside: bool, has_certs: bool) -> None:
        """A change that follows one which wrote over the root's payloads keeps none aside."""
        state = self.state
        # A new rule for names holds from the same commit as the repair that applies it.
        rule = intent.link_looked_up if isinstance(intent, Repair) else None
        self._move(
            Phase.CHANGING_TABLES,
            intent=intent,
            link_looked_up=state.link_looked_up if rule is None else rule,
            linking_is_settled=state.linking_is_settled or rule is not None,
            keeps_aside=keeps_aside and (state.keeps_aside or not state.intent),
            damage=state.damage or ("tree" if isinstance(intent, Repair) else None),
            dirty_is_ours=True,
            head_has_ledger=state.head_has_ledger and not isinstance(intent, Repair),
            **(_NO_EXPIRY_LIST if isinstance(intent, Repair) else {}),
            surveyed=state.surveyed or not has_certs,
            last_wave=intent.number if isinstance(intent, Wave) else state.last_wave,
        )

    def end_before_tree(self, myisam_certs: int) -> None:
        self._move(Phase.IDLE, intent=None, head_has_ledger=False, myisam_certs=myisam_certs)

    def begin_adding_tree_rows(self, last_tree_id: int) -> None:
        self._move(Phase.ADDING_TREE_ROWS, last_tree_id=last_tree_id)

    def take_back_tree_rows(self) -> None:
        self._move(Phase.CHANGING_TABLES)

    def decide_switch(
        self, root: str | None, head: int, unit_to_stop: str | None, myisam_certs: int
    ) -> None:
        """The commit point. What the intent deletes at last must outlive the intent."""
        intent = self.state.intent
        expired_at = intent.as_of if isinstance(intent, Wave) and intent.expires else None
        self._move(
            Phase.SWITCHING,
            next_root=root,
            last_head=head,
            head_has_ledger=True,
            cut=intent.cut if isinstance(intent, Prune) else None,
            last_prune=expired_at or self.state.last_prune,
            removed_policy=intent.removes if isinstance(intent, PolicyChange) else None,
            stopped_unit=unit_to_stop or self.state.stopped_unit,
            myisam_certs=myisam_certs,
        )

    def commit_switch(self, last_tree_id: int) -> None:
        state = self.state
        self._move(
            Phase.COMMITTED,
            intent=None,
            root=state.next_root,
            next_root=None,
            last_tree_id=last_tree_id,
            damage=None if state.damage == "tree" else state.damage,
        )

    def end(self, has_foreign_dirty: bool, myisam_certs: int) -> None:
        self._move(
            Phase.IDLE,
            intent=None,
            cut=None,
            removed_policy=None,
            dirty_is_ours=False,
            surveyed=self.state.surveyed and not has_foreign_dirty,
            myisam_certs=myisam_certs,
        )

    # What other writers and crashes have done.

    def adopt(self, found: ForeignWork) -> None:
        """Go on from the map as another program has left it."""
        state = self.state
        facts: dict[str, Any] = {
            "damage": state.damage or ("tree" if found.tree_is_doubtful else None),
            "surveyed": state.surveyed and not found.changed_certs,
            "dirty_is_ours": found.has_dirty,
            "head_has_ledger": state.head_has_ledger and not found.changed_certs,
            **(_NO_EXPIRY_LIST if found.changed_certs else {}),
        }
        if found.changed_tree:
            facts |= {"root": found.root, "last_tree_id": found.last_tree_id, "keeps_aside": False}
        if found.changed_tree and state.is_switching:  # the ledger and its rows are written
            given_up = dict.fromkeys(("next_root", "cut", "removed_policy"))
            self._move(Phase.CHANGING_TABLES, intent=Repair(), **given_up, **facts)
        elif found.changed_tree and state.phase == Phase.ADDING_TREE_ROWS:
            self._move(Phase.CHANGING_TABLES, **facts)
        else:
            self._update(**facts)

    def mark_surveyed(self) -> None:
        self._update(surveyed=True, adopted=True)

    def mark_damaged(self, part: Literal["tree", "tables"]) -> None:
        self._update(damage=part, head_has_ledger=False)

    def mark_repaired(self) -> None:
        """The repair may have distrusted bundles after it made its head."""
        self._update(damage=None, head_has_ledger=False)

    def set_wave_of_loss(self, wave: int | None) -> None:
        if wave != self.state.wave_of_loss:
            self._update(wave_of_loss=wave, head_has_ledger=False)

    def mark_robbery_noted(self) -> None:
        """The ledger now says which bundles must be read again."""
        self._update(may_be_robbed=False, head_has_ledger=False)

    def mark_prune_redone(self) -> None:
        self._update(prune_to_redo=None)

    def mark_pruned_to_present(self, cut: datetime) -> None:
        """Whatever time the map was built as of, it follows the clock from here on."""
        self._update(last_prune=cut, as_of_is_chosen=False)

    def begin_expiry_scan(self, name: str, until: datetime) -> None:
        until = max(until, self.state.expiry_listing_until or until)
        self._update(expiry_scan=name, expiry_listing_until=until)

    def end_expiry_scan(self) -> None:
        self._update(expiry_scan=None, expiry_listed_until=self.state.expiry_listing_until)

    # Single facts.

    def note_head(self, number: int) -> None:
        """For a head that no switch has made."""
        self._update(last_head=number, head_has_ledger=True)

    def set_holder(self, holder: str) -> None:
        self._update(holder=holder)

    def set_open_requests(self, requests: list[OpenRequest]) -> None:
        self._update(requests=requests)

    def set_stopped_unit(self, unit: str | None) -> None:
        self._update(stopped_unit=unit)

    def set_linking(self, link_looked_up: bool, is_settled: bool) -> None:
        self._update(link_looked_up=link_looked_up, linking_is_settled=is_settled)

    def set_sole_writer(self, sole_writer: bool) -> None:
        self._update(sole_writer=sole_writer)

    def set_as_of_chosen(self, is_chosen: bool) -> None:
        self._update(as_of_is_chosen=is_chosen)

    def set_myisam_server_start(self, started: float | None) -> None:
        self._update(myisam_server_start=started)

    def set_myisam_certs(self, count: int) -> None:
        self._update(myisam_certs=count)

    # Another map takes this one's place.

    def start_afresh(self) -> None:
        """For tables that were just created."""
        kept = {*OF_THIS_SERVER, "link_looked_up", "linking_is_settled", "sole_writer"}
        self._save(MapState(**self.state.model_dump(include=kept)))

    def begin_restore(self) -> None:
        self._save(MapState(**self.state.model_dump(include=OF_THIS_SERVER), restoring=True))

    def end_restore(self, backed_up: dict[str, Any], is_sound: bool) -> None:
        doubt = {"myisam_server_start": None, "damage": None if is_sound else "tree"}
        own = self.state.model_dump(include=OF_THIS_SERVER)
        self._save(MapState.model_validate(backed_up | doubt | own | {"expiry_scan": None}))

    def _move(self, phase: Phase, **facts: Any) -> None:
        if phase not in TRANSITIONS[self.state.phase]:
            raise ValueError(f"No transition leads from {self.state.phase} to {phase}.")
        self._update(phase=phase, **facts)

    def _update(self, **facts: Any) -> None:
        if (state := self.state.model_copy(update=facts)) == self.state:
            self.db.commit()
        else:
            self._save(state)

    def _save(self, state: MapState) -> None:
        # Not model_dump_json: it refuses a folder name that is not UTF-8.
        document = state.model_dump() | {"refusal": state.refusal}
        text = json.dumps(document, default=datetime.isoformat).encode()
        new = insert(tables.ingest_state).values(id=1, version=SCHEMA_VERSION, state=text)
        self.db.write(new.on_duplicate_key_update(version=SCHEMA_VERSION, state=new.inserted.state))
        self.db.commit()
        self.state = state


def stored_version(db: Database) -> int | None:
    """None where we have never written."""
    row = _stored(db)
    return row[0] if row else None


def read_journal(db: Database) -> MapState:
    row = _stored(db)
    if not row:
        return MapState()
    version, text = row
    if not 1 <= version <= SCHEMA_VERSION:
        raise Refused(
            f"The map in {db.target} has schema version {version}, and this release reads up to "
            f"version {SCHEMA_VERSION}. Upgrade ct-ingest."
        )
    return MapState.model_validate(upgraded(json.loads(text), version))


def _stored(db: Database) -> tuple[Any, ...] | None:
    if "ingest_state" not in table_engines(db):
        return None
    # Named in full: the lock is taken before a database is selected.
    stored = table("ingest_state", column("version"), column("state"), schema=db.target.database)
    return next(iter(db.rows(select(stored))), None)
