"""The flows that work on the stored map alone: coalesce, smt and prune."""

from datetime import UTC, datetime

from prefect import flow

from db.journal import Prune
from db.keys import has_rows
from flows.change import change_map
from flows.recovery import coalesce_only, finish_open_work, finish_tree
from flows.runbook import runbook
from report.tables import pruned_text
from runtime.run import current_run
from stages.intent import has_open_work
from stages.prune import refuse_emptying
from tasks.preparing import open_map, prepare_storage


@flow(name="ingest-coalesce", persist_result=False)
@runbook
def coalesce_dirty() -> None:
    run = current_run()
    prepare_storage(run)
    open_map(run)
    if has_open_work(run.journal):
        finish_open_work(run)
    if has_rows(run.db, "dirty", "NOT coalesced"):
        coalesce_only(run)
    elif not run.record.work:
        run.record.outcome = "No domain waits to be coalesced."


@flow(name="ingest-smt", persist_result=False)
@runbook
def smt() -> None:
    run = current_run()
    prepare_storage(run)
    open_map(run)
    if has_open_work(run.journal):
        finish_open_work(run)
    if not finish_tree(run) and not run.record.work:
        run.record.outcome = "No domain waits for the tree."


@flow(name="ingest-prune", persist_result=False)
@runbook
def prune(yes: bool = False) -> None:
    run = current_run()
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
