"""The flows that work on the stored map alone: coalesce, smt and prune."""

from datetime import UTC, datetime

from db.journal import Prune
from db.keys import has_rows
from flows.change import change_map
from flows.recovery import coalesce_only, finish_open_work, finish_tree
from report.tables import pruned_text
from runtime.run import Run
from stages.intent import has_open_work
from stages.prune import refuse_emptying
from tasks.preparing import open_map, prepare_storage


def coalesce_dirty(run: Run) -> None:
    prepare_storage(run)
    open_map(run)
    if has_open_work(run.journal):
        finish_open_work(run)
    if has_rows(run.db, "dirty", "NOT coalesced"):
        coalesce_only(run)
    elif not run.record.work:
        run.record.outcome = "No domain waits to be coalesced."


def smt(run: Run) -> None:
    prepare_storage(run)
    open_map(run)
    if has_open_work(run.journal):
        finish_open_work(run)
    if not finish_tree(run) and not run.record.work:
        run.record.outcome = "No domain waits for the tree."


def prune(run: Run, yes: bool = False) -> None:
    settings, record = run.settings, run.record
    prepare_storage(run)
    open_map(run)
    record.as_of = record.as_of or settings.as_of or datetime.now(UTC).replace(microsecond=0)
    if not (yes or settings.as_of or settings.origin("as_of") != "default" or run.is_writing):
        refuse_emptying(run.db, record.as_of)
    finish_open_work(run)
    change_map(run, Prune(cut=record.as_of))
    finish_tree(run)  # for what another writer has marked meanwhile
    record.outcome = f"Deleted {pruned_text(record)}."
