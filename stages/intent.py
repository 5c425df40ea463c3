"""Before the first write: learn what happened since our last one, and record what we will do."""

from db import aside, myisam, updates
from db.intents import Intent
from db.journal import ForeignWork, Journal, Phase
from db.keys import empty, has_rows
from db.pieces import forget_pieces
from db.tree import last_row_id, read_root
from stages import pieces
from stages.myisam import notice_crash, restarted_while_writing


def has_open_work(journal: Journal) -> bool:
    return bool(journal.state.unfinished) or restarted_while_writing(journal)


def tree_lags(journal: Journal) -> bool:
    """Whether domains wait for the tree, whoever left them."""
    db = journal.db
    rootless = not read_root(db) and (has_rows(db, "domain_payloads") or has_rows(db, "tree"))
    return rootless or has_rows(db, "dirty") or bool(journal.state.damage)


def notice_other_writer(journal: Journal) -> None:
    db, state = journal.db, journal.state
    stored, last_row = read_root(db), last_row_id(db)
    root, dirty = stored.hex() if stored else None, has_rows(db, "dirty")
    adding = state.phase in (Phase.ADDING_TREE_ROWS, Phase.SWITCHING)
    other_tree = root != state.root or (last_row > state.last_tree_id and not adding)
    # F-PKI empties `dirty` last, so with domains in it, its tree can be half written.
    doubtful = other_tree and (dirty or bool(state.unfinished))
    if not root and not state.unfinished:
        has_payloads = not state.dirty_is_ours and has_rows(db, "domain_payloads")
        doubtful |= has_rows(db, "tree") or has_payloads
    other_certs = other_tree or (dirty and not state.dirty_is_ours) or updates.under_way(db)
    if updates.has_begun(db):
        updates.forget(db)
    pieces.forget_if_in_doubt(journal, tables_changed=other_tree)
    if other_tree:  # our notes on which of its rows can go are void
        empty(db, "ingest_obsolete")
    journal.adopt(ForeignWork(root, last_row, dirty, other_certs, other_tree, doubtful))


def has_foreign_root(journal: Journal) -> bool:
    """Whether another program has stored a root since our last one."""
    root = read_root(journal.db)
    return (root and root.hex()) != journal.state.root


def was_crossed(journal: Journal) -> bool:
    """Whether somebody else has written since we took over, as while our connection was lost."""
    return updates.has_begun(journal.db) or has_foreign_root(journal)


def notice_myisam_crash(journal: Journal) -> None:
    if myisam.myisam_tables(journal.db):
        notice_crash(journal)


def record_intent(
    journal: Journal, intent: Intent, keeps_aside: bool = True, can_wait_aside: bool = True
) -> None:
    """Payloads wait aside whenever they can: a responder answers also while the unit is down."""
    db, state = journal.db, journal.state
    if state.intent != intent:
        if state.intent:
            forget_pieces(db)
            aside.discard(db)
        empty(db, "ingest_affected")
        journal.begin(intent, keeps_aside, has_rows(db, "certs"))
    # Without a root, no payload is served.
    if (journal.state.keeps_aside or can_wait_aside) and state.root:
        aside.make_room_for_changes(db)
