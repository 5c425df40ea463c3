"""The steps of `ingest run` on an open map: from the disks to the root."""

from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

from db.domains import has_uncoalesced
from db.intents import Wave
from flows.change import change_map
from flows.compact import compact_if_due
from flows.convert import convert_if_due
from flows.prune import prune_if_due
from flows.recovery import coalesce_only, finish_open_work, finish_tree, take_over
from runtime.bundle_faults import report_findings
from runtime.run import Run
from runtime.wave_queue import WaveQueue
from stages.copy import Copies
from stages.intent import has_foreign_root, has_open_work
from stages.parse import ParsedWave
from tasks.ingesting import copy, parse
from tasks.preparing import measure_disks, plan


def ingest(run: Run) -> None:
    """Copy the request's logs, and ingest their new bundles."""
    until = run.request.until
    if until != "copy":
        if has_open_work(run.journal):
            finish_open_work(run)
        convert_if_due(run, may_wait=True)
    waves = plan(run)
    measure_disks(run, waves)
    ingest_waves(run, waves)
    # Also with no new bundle, the run does what `dirty` asks for.
    if until == "coalesce" and has_uncoalesced(run.db):
        coalesce_only(run)
    elif not until:
        finish_tree(run)
    if run.request.is_scheduled:
        prune_if_due(run)
    if until != "copy":
        compact_if_due(run)
    waves.close()
    if not until:
        convert_if_due(run)


def ingest_waves(run: Run, waves: WaveQueue) -> None:
    is_only_copy = run.request.until == "copy"
    if waves.has_news or (not is_only_copy and has_foreign_root(run.journal)):
        take_over(run)
    while planned := waves.next_wave():
        wave, copies = planned
        if is_only_copy:
            copy(run, wave, copies)
        elif any((parsed := _copy_and_parse(run, wave, copies)).wave.checksums):
            take_over(run)
            change_map(run, parsed.wave, parsed)  # load, coalesce, tree and commit
        else:
            report_findings(run, parsed)
        waves.close_wave(copies)


def _copy_and_parse(run: Run, wave: Wave, copies: Copies) -> ParsedWave:
    """Parsing follows the copy bundle by bundle, so that the source disk is the clock."""
    if not copies.logs:
        return parse(run, wave, copies)
    with ThreadPoolExecutor(1, "copy") as thread:
        copying = thread.submit(copy_context().run, copy, run, wave, copies)
        copies.raise_if_failed = lambda: copying.done() and copying.result()
        try:
            parsed = parse(run, wave, copies)
            copying.result()
        finally:
            copies.stop.set()
    return parsed
