"""The steps of the commit protocol that every change shares."""

import stages.commit
import stages.intent
from db import aside
from db.intents import Intent, Wave
from runtime.bundle_faults import report_findings
from runtime.run import Run
from stages.one_writer import reason_to_stop
from stages.parse import ParsedWave
from stages.retries import MapChanged
from stages.way import Way
from tasks.base import task


@task("record intent")
def record_intent(run: Run, intent: Intent, parsed: ParsedWave | None) -> None:
    with run.step():
        start_over_if_crossed(run)
        if parsed:
            report_findings(run, parsed)
        room = int(run.settings.keep_free), run.settings.mysql_folder
        if reason := reason_to_stop(run.db, intent, *room):
            run.map_server.keep_down(run.journal, reason)
        is_served = not run.map_server.stays_down
        stages.intent.record_intent(run.journal, intent, is_served, can_wait_aside=not reason)


@task("stop map server")
def keep_map_server_down(run: Run, reason: str) -> None:
    with run.stage("stop map server"):
        run.map_server.keep_down(run.journal, reason)


@task("claim")
def claim_dirty(run: Run, way: Way) -> None:
    with run.stage("claim") as stage:
        way.claim_dirty(stage, run.journal)


@task("commit")
def switch(
    run: Run, wave: Wave | None = None, root: bytes | None = None, parsed: ParsedWave | None = None
) -> None:
    with run.stage("commit", wave) as stage:
        start_over_if_crossed(run)
        stages.commit.switch(stage, run.journal, run.map_server, root, parsed, run.places)


@task("ledger")
def commit_without_tree(run: Run, wave: Wave, parsed: ParsedWave) -> None:
    with run.stage("ledger", wave):
        stages.commit.commit_without_tree(run.journal, parsed)


@task("tidy")
def tidy(run: Run, way: Way, wave: Wave | None = None) -> None:
    with run.stage("tidy", wave) as stage:
        stages.commit.tidy(stage, run.journal, run.map_server, way)


@task("take back")
def take_back_tree_rows(run: Run) -> None:
    with run.stage("take back") as stage:
        stages.commit.take_back_tree_rows(stage, run.journal)


@task("discard")
def discard_aside(run: Run) -> None:
    with run.step():
        aside.discard(run.db)
        aside.drop_all(run.db)


def start_over_if_crossed(run: Run) -> None:
    if stages.intent.was_crossed(run.journal):
        raise MapChanged("Another program has written to the map.")
