"""The steps before and after the work: disks, the lock, the plan and the map server."""

from prefect import task

from runtime.agenda import Agenda
from runtime.folder_checks import check_storage
from runtime.run import Run
from stages import intent, one_writer
from tasks.policy import ONCE, RETRIED


@task(name="prepare storage", **ONCE)
def prepare_storage(run: Run) -> None:
    with run.timed("storage"):
        check_storage(run.settings, run.watcher, run.storage_token)


@task(name="open the map", **ONCE)
def open_map(run: Run) -> None:
    run.open()


@task(name="plan", **RETRIED)
def plan(run: Run) -> Agenda:
    with run.stage("plan"):
        return Agenda(run)


@task(name="measure", **ONCE)
def measure_disks(run: Run, agenda: Agenda) -> None:
    with run.timed("measure"):
        agenda.measure_disks()


@task(name="stop map server", **RETRIED)
def take_over_map(run: Run) -> None:
    with run.stage("stop map server"):
        one_writer.shut_out_updates(run.journal, run.map_server)
        intent.notice_myisam_crash(run.journal)
        intent.notice_other_writer(run.journal)
        one_writer.keep_down_if_unfit(run.journal, run.map_server)
        run.workspace.clear_scratch(but_ours=True)  # that of pieces which no longer hold
        run.is_writing = True


@task(name="wind up", **RETRIED)
def wind_up(run: Run) -> None:
    with run.stage("wind up"):
        run.wind_up(run.journal)
