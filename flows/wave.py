"""The order of the stages in a wave, a prune and a repair, from their intent to their commit."""

from collections.abc import Sequence
from datetime import datetime

from ctmap.parse import Parsed
from db import ledger
from db.keys import empty, has_rows
from db.state import Wave
from stages.coalesce import coalesce
from stages.commit import commit, commit_without_tree
from stages.descendants import survey
from stages.load import load
from stages.prune import prune
from stages.stage import Context
from stages.tree import update_tree
from stages.verify.problems import Problems
from stages.verify.whole import repair_links


def store_wave(context: Context, wave: Wave, parsed: Sequence[Parsed]) -> None:
    """Each step can be repeated, so this also finishes a wave that was cut short."""
    _know_issuers(context)
    context.state.wave, context.state.last_wave = wave, wave.number
    _record_intent(context)
    loaded = load(context, wave, parsed)
    if wave.until:
        if wave.until == "coalesce":
            coalesce(context)
        commit_without_tree(context, wave, parsed)
    else:
        commit(context, update_tree(context, coalesce(context, loaded)), wave, parsed)


def finish_dirty(context: Context) -> None:
    """Coalesce the dirty domains that still wait, and take all of them into the tree."""
    if has_rows(context.db, "dirty", "NOT coalesced"):
        coalesce(context)
    commit(context, update_tree(context))


def prune_map(context: Context, cut: datetime) -> None:
    _know_issuers(context)
    if not context.state.prune_cut:
        empty(context.db, "ingest_affected")
    context.state.prune_cut = cut
    ledger.record_cut(context.db, cut)
    _record_intent(context)
    prune(context, cut)
    finish_dirty(context)


def repair_map(context: Context) -> Problems:
    """Derive everything again from the stored certificates. Gives what was wrong below the tree."""
    state = context.state
    state.wave, state.repairing, state.rebuild_tree = None, True, True
    _record_intent(context)
    problems = repair_links(context)
    if "missing_parent" in problems.counts:
        survey(context)  # to watch for them
    finish_dirty(context)
    return problems


def _record_intent(context: Context) -> None:
    context.state.dirty_is_ours = True
    context.save()
    if context.myisam:  # InnoDB's log keeps the intent ahead of the changes; MyISAM has none
        context.db.make_durable()


def _know_issuers(context: Context) -> None:
    state = context.state
    if not state.surveyed and has_rows(context.db, "certs"):
        survey(context)
        state.adopted = True
    state.surveyed = True
