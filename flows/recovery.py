"""How every writing command starts: stop the map server, and finish what was begun."""

from ctmap.text import count_text
from db import ledger, myisam
from db.keys import empty, has_rows
from db.state import Wave
from db.tree import last_row_id, read_root
from flows.wave import prune_map, repair_map, store_wave
from runtime.session import Session
from stages.commit import tidy_tree
from stages.map_server import stop_map_server
from stages.myisam import repair_tables, restarted_while_writing
from stages.parse import parse
from stages.stage import Context

_SIGNS_OF_LOSS = {"damaged_certificate", "missing_parent", "dangling_link"}


def needs_recovery(context: Context) -> bool:
    return bool(context.state.unfinished) or restarted_while_writing(context)


def tree_lags(context: Context) -> bool:
    """Whether domains wait for the tree, whoever left them."""
    db = context.db
    rootless = not read_root(db) and (has_rows(db, "domain_payloads") or has_rows(db, "tree"))
    return rootless or has_rows(db, "dirty") or context.state.rebuild_tree


def begin_writing(session: Session) -> None:
    if session.is_writing:
        return
    context = session.context
    state = context.state
    stop_map_server(context, session.settings.map_server_unit)
    session.is_writing = True
    if state.unfinished:
        context.watcher.say(f"Finishing {state.unfinished} first.")
    if context.myisam:
        _check_myisam(context)
    _notice_other_writer(context)
    if state.adding_tree_rows or state.removing_tree_rows:
        tidy_tree(context)
    if state.wave:
        session.tally.server(state.wave.log.folder).status = "done"
        _finish_wave(context, state.wave)
    if state.prune_cut:
        prune_map(context, state.prune_cut)
    if state.myisam_crashed:
        _finish_myisam_repair(context)
    elif state.repairing:
        repair_map(context)


def _notice_other_writer(context: Context) -> None:
    db, state = context.db, context.state
    stored = read_root(db)
    root = stored.hex() if stored else None
    other_tree = root != state.root or (
        last_row_id(db) > state.last_tree_id and not state.adding_tree_rows
    )
    dirty = has_rows(db, "dirty")
    if other_tree:
        # F-PKI empties `dirty` last, so with domains in it, its tree can be half written.
        state.rebuild_tree |= dirty or bool(state.unfinished)
        state.adding_tree_rows = state.removing_tree_rows = False
        state.root, state.last_tree_id = root, last_row_id(db)
        empty(db, "ingest_obsolete")
    if other_tree or (dirty and not state.dirty_is_ours):
        state.surveyed = False
    if not root and not state.unfinished:
        state.rebuild_tree = has_rows(db, "tree") or (
            not state.dirty_is_ours and has_rows(db, "domain_payloads")
        )
    state.dirty_is_ours = dirty
    context.save()


def _finish_wave(context: Context, wave: Wave) -> None:
    about = context.about(wave.log.name, wave.number)
    parsed = parse(about, wave)
    if [each.checksum for each in parsed] == wave.checksums:
        store_wave(about, wave, parsed)
        return
    context.note(
        f"Some bundles of the unfinished wave {wave.number} in {wave.log.location} are gone or "
        "have changed. The map is repaired from its tables, and that wave's bundles stay pending."
    )
    repair_map(context)


def _check_myisam(context: Context) -> None:
    db, state = context.db, context.state
    # A server can repair its tables by itself, which leaves only their rows to go by.
    if myisam.any_crashed(db) or (restarted_while_writing(context) and _lost_certs(context)):
        state.myisam_crashed = True  # at once, since a check clears a table's mark
        context.save()
    if state.myisam_crashed:
        repair_tables(context)
        state.rebuild_tree = True
        if _lost_certs(context):
            _read_all_again(context)
    state.myisam_server_start = myisam.server_start(db)
    context.save()
    db.make_durable()


def _lost_certs(context: Context) -> bool:
    count: int = context.db.value("SELECT COUNT(*) FROM certs")
    return not context.state.prune_cut and count < context.state.myisam_certs


def _finish_myisam_repair(context: Context) -> None:
    if repair_map(context).counts.keys() & _SIGNS_OF_LOSS:
        _read_all_again(context)
    else:
        context.note(
            "MySQL crashed while it wrote MyISAM tables. They are repaired and verified: only "
            "the bundles that `ingest status` does not count must be read again."
        )
    context.state.myisam_crashed = False
    context.save()


def _read_all_again(context: Context) -> None:
    count = ledger.distrust_all(context.db)
    context.note(
        "MySQL crashed, and its MyISAM tables lost certificates. All "
        f"{count_text(count, 'bundle')} in the ledger must be read again: `ingest run` does so "
        "for the logs that it is given."
    )
