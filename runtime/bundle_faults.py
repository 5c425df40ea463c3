"""Telling the operator, and the ledger, what was wrong with a wave's bundles."""

from ctmap.logs import short_name
from db import ledger
from runtime.run import Run
from stages.bundle_notes import bundle_notes
from stages.parse import ParsedWave


def report_findings(run: Run, parsed: ParsedWave) -> None:
    has_begun = run.journal.state.intent == parsed.wave  # then its unreadable ones are on record
    for log, results in parsed.by_log():
        for bundle, each in results.items():
            if each.unreadable and not has_begun:
                report_unreadable(run, log.folder, bundle.name, each.unreadable)
        readable = {bundle: each for bundle, each in results.items() if not each.unreadable}
        known = ledger.entries(run.db, log.folder, [bundle.name for bundle in readable])
        for note in bundle_notes(log, readable, known):
            run.note(note)
        run.tally.add_parsed(log.folder, readable)


def report_unreadable(run: Run, folder: str, name: str, reason: str) -> None:
    if name not in run.tally.unreadable(folder):
        ledger.record_unreadable(run.db, folder, name, reason)
        run.db.commit()
        run.tally.unreadable(folder).add(name)
        run.note(f"{short_name(folder)}: {name} is unreadable ({reason}). It stays pending.")
