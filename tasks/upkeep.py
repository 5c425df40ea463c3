"""The steps that check, prune and mend a stored map."""

from datetime import datetime

from prefect import task

import stages.prune
from runtime.run import Run
from stages import commit, descendants, myisam
from stages.verify import sample, whole
from stages.verify.problems import Problems
from stages.verify.whole import Checked
from tasks.policy import RETRIED


@task(name="survey", **RETRIED)
def survey(run: Run) -> None:
    with run.stage("survey") as stage:
        descendants.survey(stage, run.journal)


@task(name="prune", **RETRIED)
def prune(run: Run, cut: datetime) -> None:
    with run.stage("prune") as stage:
        stages.prune.prune(stage, cut)


@task(name="take back", **RETRIED)
def take_back_tree_rows(run: Run) -> None:
    with run.stage("take back") as stage:
        commit.take_back_tree_rows(stage, run.journal)


@task(name="repair tables", **RETRIED)
def repair_tables(run: Run) -> None:
    with run.stage("repair tables") as stage:
        myisam.repair_tables(stage, run.journal)


@task(name="check sample", **RETRIED)
def check_sample(run: Run) -> Problems:
    with run.stage("check sample") as stage:
        return sample.verify_sample(stage, run.journal.state)


@task(name="check certificates", **RETRIED)
def check_certificates(run: Run, repair: bool) -> Checked:
    with run.stage("check certificates") as stage:
        return whole.check_all_certificates(stage, repair)


@task(name="check domains", **RETRIED)
def check_domains(run: Run, before: Checked, repair: bool) -> Checked:
    with run.stage("check domains") as stage:
        return whole.check_all_domains(stage, run.journal.state, before, repair)


@task(name="check tree", **RETRIED)
def check_tree(run: Run, before: Checked) -> Problems:
    with run.stage("check tree") as stage:
        return whole.check_tree(stage, before)
