"""`ingest run`: from the disks to the root."""

from typing import Any

from prefect import flow

from db.journal import Wave
from db.keys import has_rows
from flows.change import change_map
from flows.recovery import coalesce_only, finish_open_work, finish_tree, take_over
from flows.runbook import runbook
from runtime.findings import report_findings
from runtime.run import Run, current_run
from stages.copy import Copies
from stages.intent import has_open_work
from stages.parse import ParsedWave
from tasks.ingesting import copy, parse
from tasks.policy import whole
from tasks.preparing import measure_disks, open_map, plan, prepare_storage


@flow(name="ingest-run", persist_result=False)
@runbook
def ingest() -> None:
    """Copy the request's logs, and ingest their new bundles."""
    run = current_run()
    until = run.request.until
    prepare_storage(run)
    open_map(run)
    if until != "copy" and has_open_work(run.journal):
        finish_open_work(run)
    agenda = plan(run)
    measure_disks(run, agenda)
    if agenda.has_news:
        take_over(run)
    while planned := agenda.next_wave():
        wave, copies = whole(planned[0]), planned[1]
        if until == "copy":
            copy(run, wave, copies)
        elif any((parsed := _copy_and_parse(run, wave, copies)).wave.checksums):
            take_over(run)
            change_map(run, parsed.wave, parsed)  # load, coalesce, tree and commit
        else:
            report_findings(run, parsed)
        agenda.close_wave(copies)
    # Also with no new bundle, the run does what `dirty` asks for.
    if until == "coalesce" and has_rows(run.db, "dirty", "NOT coalesced"):
        coalesce_only(run)
    elif not until:
        finish_tree(run)
    agenda.close()


def _copy_and_parse(run: Run, wave: Wave, copies: Copies) -> ParsedWave:
    """Parsing follows the copy bundle by bundle, so that the source disk is the clock."""
    if not copies.logs:
        return parse(run, wave, copies)
    copying: Any = copy.submit(run, wave, copies)
    copies.raise_if_failed = lambda: copying.wrapped_future.done() and copying.result()
    try:
        parsed = parse(run, wave, copies)
        copying.result()
    finally:
        copies.stop.set()
        copying.wait()
    return parsed
