"""Pruning: by `ingest prune`, or once a day in a scheduled pick-up."""

from datetime import UTC, datetime

from db.intents import Prune
from flows.change import change_map
from flows.compact import compact_if_due
from flows.convert import convert_if_due
from flows.recovery import finish_open_work, finish_tree
from report.tables import pruned_text
from runtime.run import Run
from stages.prune import NeedsConsent, check_cut, is_daily_prune_due
from tasks.preparing import open_map


def prune(run: Run, yes: bool = False) -> None:
    settings, record = run.settings, run.record
    open_map(run)
    record.as_of = record.as_of or settings.as_of or _now()
    if not (yes or run.is_writing):
        check_cut(run.db, record.as_of, settings.origin("as_of") != "default")
    _prune(run, record.as_of)
    compact_if_due(run)
    record.outcome = f"Deleted {pruned_text(record)}."


def prune_if_due(run: Run) -> None:
    """A scheduled pick-up prunes in the place of the map server's daily update."""
    now = _now()
    if run.settings.as_of or not is_daily_prune_due(run.db, run.journal.state, now):
        return
    try:
        check_cut(run.db, now, is_chosen=False)
    except NeedsConsent:
        run.note("Most of the map has expired, so only `ingest prune --yes` prunes it.")
    else:
        _prune(run, now)


def _prune(run: Run, cut: datetime) -> None:
    finish_open_work(run)
    convert_if_due(run, may_wait=True)
    change_map(run, Prune(cut=cut))
    finish_tree(run)  # for what another writer has marked meanwhile
    if not run.settings.as_of:
        run.journal.mark_pruned_to_present(cut)
    convert_if_due(run)


def _now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)
