"""The settings that stay with a map: its rule for names, and who may write to it."""

from collections.abc import Iterator

from pymysql import MySQLError

from common.errors import Refused
from common.text import count_text
from db import census, ledger, updates
from db.catalog import stored_procedures
from db.connection import Database
from db.errors import DENIED, code_of
from db.grants import read_grants
from db.intents import Wave
from db.journal import Journal, MapState
from db.keys import empty, has_rows
from db.migration import replace_procedure
from db.myisam import myisam_tables
from db.pieces import forget_pieces
from db.procedures import PROCEDURES
from db.pruning import distrust_robbed_bundles

CONVERSION = (
    "each certificate is also linked to the names that clients look up, so that none stays "
    "hidden. That can change the root, and takes about twice as long as `ingest verify`. "
    "link_looked_up = false keeps F-PKI's own rule."
)
_SOLE_WRITER = (
    "ct-ingest is the sole writer of this map from now on, so the map server's own updates are "
    "refused. `ingest serve --follow` takes their place. sole_writer = false allows them again."
)
_NEVER_PRUNED = (
    "The map seems to be built as of a chosen time, so no schedule prunes it. If it should follow "
    "the clock, run `ingest prune` once, with no as-of time."
)


def settle(journal: Journal, link_looked_up: bool | None, sole_writer: bool | None) -> list[str]:
    """Give the map these settings, or the defaults where it has none. Gives what to tell."""
    db, state = journal.db, journal.state
    _settle_linking(journal, link_looked_up)
    notes: list[str] = []
    # An open wave's as-of time is not in the ledger yet.
    if state.as_of_is_chosen is None and not isinstance(state.intent, Wave):
        journal.set_as_of_chosen(ledger.has_chosen_as_of(db))
        notes += [_NEVER_PRUNED] if journal.state.as_of_is_chosen else []
    if state.may_be_robbed:
        if state.prune_to_redo:
            empty(db, "ingest_affected")  # that list has live certificates
        notes += _read_robbed_bundles_again(db)
        journal.mark_robbery_noted()
    is_sole = is_sole_writer(state, sole_writer)
    if is_sole and not myisam_tables(db):
        notes += install_procedures(db)
    if is_sole != state.sole_writer:
        journal.set_sole_writer(is_sole)
        notes += [_SOLE_WRITER] if is_sole and has_rows(db, "certs") else []
    return notes


def is_sole_writer(state: MapState, setting: bool | None) -> bool:
    return state.sole_writer is not False if setting is None else setting


def conversion_is_due(db: Database, state: MapState, link_looked_up: bool | None) -> bool:
    """Whether a run with this setting begins by linking the stored certificates again."""
    is_wanted = _wants_linking(state, link_looked_up)
    is_done = state.link_looked_up and state.linking_is_settled
    return is_wanted and not is_done and has_rows(db, "certs")


def _wants_linking(state: MapState, setting: bool | None) -> bool:
    return state.link_looked_up or not state.linking_is_settled if setting is None else setting


def _settle_linking(journal: Journal, setting: bool | None) -> None:
    """With two rules in one map no check could tell what is right, so a filled map is converted."""
    state = journal.state
    is_wanted = _wants_linking(state, setting)
    if not (state.unfinished or has_rows(journal.db, "certs")):
        journal.set_linking(is_wanted, is_settled=True)
    elif not state.link_looked_up:
        journal.set_linking(False, is_settled=not is_wanted)
    elif not is_wanted:
        raise Refused(
            "The map has link_looked_up = true, and the settings say otherwise. Leave it out, or "
            "change the map with `ingest db convert --no-link-looked-up`."
        )


def foreign_procedures(db: Database) -> list[str]:
    return sorted(PROCEDURES.keys() - updates.ours_among_procedures(db))


def install_procedures(db: Database) -> list[str]:
    """Put ours in the place of any others, which would not refuse an update. Gives what to tell."""
    if myisam_tables(db):
        raise Refused("A MyISAM map has no procedures: the map server's updates need InnoDB.")
    if not (foreign := foreign_procedures(db)):
        return []
    notes = [f"Replaced the procedures {' and '.join(foreign)} by those of this release."]
    if not census.sees_prunes(db):  # so the count, the ledger and a wave's pieces can be wrong
        notes += _read_robbed_bundles_again(db)
        empty(db, "ingest_census")
        forget_pieces(db)
        db.commit()
    try:
        for name in foreign:
            replace_procedure(db, name)
    except MySQLError as error:
        if code_of(error) not in DENIED:
            raise
        raise Refused(
            "The map has procedures that let the map server's update change it, and this MySQL "
            f"user may not replace them. Run {' '.join(read_grants(db).statements)} "
            "Or set sole_writer = false."
        ) from None
    db.make_durable()
    return notes


def _read_robbed_bundles_again(db: Database) -> Iterator[str]:
    has_fpkis_prune = "prune_expired" in stored_procedures(db) and not census.sees_prunes(db)
    if count := distrust_robbed_bundles(db, prune_left_stamps=not has_fpkis_prune):
        yield (
            "An earlier prune may have deleted live certificates along with an expired issuer. "
            f"`ingest run` reads {count_text(count, 'bundle')} again to bring them back."
        )
