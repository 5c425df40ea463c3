"""`ingest coalesce` and `ingest smt`, which finish what `dirty` asks for."""

from db.domains import has_uncoalesced
from flows.compact import compact_if_due
from flows.recovery import coalesce_only, finish_open_work, finish_tree
from runtime.run import Run
from stages.intent import has_open_work
from tasks.preparing import open_map


def coalesce_dirty(run: Run) -> None:
    open_map(run)
    if has_open_work(run.journal):
        finish_open_work(run)
    if has_uncoalesced(run.db):
        coalesce_only(run)
    elif not run.record.work:
        run.record.outcome = "No domain waits to be coalesced."
    compact_if_due(run)


def smt(run: Run) -> None:
    open_map(run)
    if has_open_work(run.journal):
        finish_open_work(run)
    if not finish_tree(run) and not run.record.work:
        run.record.outcome = "No domain waits for the tree."
    compact_if_due(run)
