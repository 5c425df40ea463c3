"""Before the first write: learn what happened since our last one, and record what we will do."""

from db import aside, myisam, updates
from db.journal import Intent, Journal, Phase, Repair, Wave
from db.keys import empty, has_rows
from db.pieces import forget_pieces, has_pieces
from db.tree import last_row_id, read_root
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
    facts: dict[str, object] = {
        "damage": state.damage or ("tree" if doubtful else None),
        "surveyed": state.surveyed and not other_certs,
        "dirty_is_ours": dirty,
        "keeps_aside": state.keeps_aside and not other_tree,
    }
    if updates.has_begun(db):
        updates.forget(db)
    # Our prune_expired refuses open work. F-PKI's can delete what the pieces wrote unnoticed.
    unseen = not (updates.is_guarded(db) or myisam.myisam_tables(db))
    if state.intent and (other_tree or unseen or (dirty and has_pieces(db, "tree"))):
        forget_pieces(db)
    if other_tree:  # our notes on which of its rows can go are void
        empty(db, "ingest_obsolete")
        facts |= {"root": root, "last_tree_id": last_row}
    if other_tree and state.phase == Phase.SWITCHING:  # the ledger is written, and so are its rows
        journal.move(
            Phase.CHANGING_TABLES,
            intent=Repair(),
            next_root=None,
            cut=None,
            removed_policy=None,
            **facts,
        )
    elif other_tree and adding:
        journal.move(Phase.CHANGING_TABLES, **facts)
    else:
        journal.note(**facts)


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


def record_intent(journal: Journal, intent: Intent, keeps_aside: bool = True) -> None:
    """Once a change has written over payloads that the root needs, it stays that kind."""
    db, state = journal.db, journal.state
    if state.intent != intent:
        if state.intent:
            forget_pieces(db)
            aside.discard(db)
        empty(db, "ingest_affected")
        # A new rule for links holds from the same commit as the repair that applies it.
        rule = intent.link_looked_up if isinstance(intent, Repair) else None
        journal.move(
            Phase.CHANGING_TABLES,
            link_looked_up=state.link_looked_up if rule is None else rule,
            linking_is_settled=state.linking_is_settled or rule is not None,
            intent=intent,
            keeps_aside=keeps_aside and (state.keeps_aside or not state.intent),
            damage=state.damage or ("tree" if isinstance(intent, Repair) else None),
            dirty_is_ours=True,
            surveyed=state.surveyed or not has_rows(db, "certs"),
            last_wave=intent.number if isinstance(intent, Wave) else state.last_wave,
        )
    if journal.state.keeps_aside and state.root:  # without a root, no payload is served
        aside.make_room_for_changes(db)
