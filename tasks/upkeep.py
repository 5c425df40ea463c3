"""The steps that check, prune and mend a stored map."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

import stages.prune
from db import census, policies
from db.intents import PolicyChange
from runtime.run import Run
from runtime.sql_or_import import choose_way
from stages import descendants, heads, myisam
from stages.verify import full_check, history, reading, rows, sample, tables
from stages.verify.full_check import Checked
from stages.verify.problems import Problems
from stages.verify.reading import Reread
from stages.way import Way
from tasks.base import task


@task("survey")
def survey(run: Run) -> None:
    with run.stage("survey") as stage:
        descendants.survey(stage, run.journal)


@task("prune")
def prune(run: Run, cut: datetime) -> Way:
    with run.stage("prune") as stage:
        stages.prune.list_doomed(stage, cut)
        way = choose_way(run)  # only the list tells how much of the map goes
        way.unlink_doomed(stage, cut)
        return way


@task("link policies")
def link_policies(run: Run, change: PolicyChange) -> None:
    with run.stage("link policies"):
        policies.apply(run.db, change)


@task("repair tables")
def repair_tables(run: Run) -> None:
    with run.stage("repair tables") as stage:
        myisam.repair_tables(stage, run.journal)


@task("check sample")
def check_sample(run: Run) -> Problems:
    with run.stage("check sample") as stage:
        return sample.verify_sample(stage, run.journal.state)


@task("check tables")
def check_tables(run: Run) -> Problems:
    with run.stage("check tables") as stage:
        return tables.check_tables(stage, run.journal.state)


@task("check heads")
def check_heads(run: Run, sample: bool) -> Problems:
    with run.stage("check heads") as stage:
        return history.check_history(stage.db, run.journal.state, sample)


@task("begin a new history")
def begin_new_history(run: Run) -> None:
    with run.step():
        heads.begin_anew(run.journal, run.places)


@task("check certificates")
def check_certificates(run: Run, repair: bool) -> Checked:
    with run.stage("check certificates") as stage:
        return full_check.check_all_certificates(stage, run.journal, repair)


@task("check domains")
def check_domains(run: Run, before: Checked, repair: bool) -> Checked:
    with run.stage("check domains") as stage:
        return full_check.check_all_domains(stage, run.journal.state, before, repair)


@task("check tree")
def check_tree(run: Run, before: Checked) -> Checked:
    with run.stage("check tree") as stage:
        return full_check.check_tree(stage, run.journal.state, before)


@task("read bundles")
def reread_bundles(run: Run, folders: Sequence[Path]) -> Reread:
    with run.stage("read bundles") as stage:
        roots = run.settings.store, run.settings.source
        places = reading.logs_in(folders, roots, run.note)
        return reading.reread(stage, run.journal.state, places, only_these=bool(folders))


@task("check rows")
def check_rows(run: Run, read: Reread, found: Checked) -> Problems:
    with run.stage("check rows") as stage:
        return rows.check_rows(stage, read, found, repair=False)


@task("restore certificates")
def restore_certificates(run: Run, found: Checked, read: Reread | None) -> None:
    with run.stage("restore certificates") as stage:
        full_check.restore_issuers(stage.db, found)
        if read:
            rows.check_rows(stage, read, found, repair=True)


@task("note the loss")
def set_wave_of_loss(run: Run, wave: int | None) -> None:
    with run.step():
        run.journal.set_wave_of_loss(wave)


@task("correct the count")
def correct_census(run: Run, found: Checked) -> None:
    with run.step():
        census.correct(run.journal, found.least, found.count)
