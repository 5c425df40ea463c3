"""The steps before and after the work: disks, the lock, the plan and the map server."""

from runtime.folder_checks import check_storage
from runtime.run import Run
from runtime.wave_queue import WaveQueue
from stages import heads, one_writer
from tasks.base import task


def open_map(run: Run) -> None:
    """How each flow on a map begins."""
    prepare_storage(run)
    take_lock(run)


@task("prepare storage")
def prepare_storage(run: Run) -> None:
    with run.timed("storage"):
        check_storage(run.settings, run.watcher, run.storage_token)


@task("open the map")
def take_lock(run: Run) -> None:
    run.open()


@task("plan")
def plan(run: Run) -> WaveQueue:
    with run.stage("plan"):
        return WaveQueue(run)


@task("measure")
def measure_disks(run: Run, waves: WaveQueue) -> None:
    with run.timed("measure"):
        waves.measure_disks()


@task("stop map server")
def take_over_map(run: Run) -> None:
    with run.stage("stop map server"):
        one_writer.take_over(run.journal, run.map_server)
        heads.catch_up(run.journal, run.places)
        run.workspace.scratch.clear_dead_runs()  # their pieces may have been forgotten just now
        run.is_writing = True


@task("wind up")
def wind_up(run: Run) -> None:
    with run.stage("wind up"):
        if run.writes:
            heads.catch_up(run.journal, run.places)
        run.wind_up(run.journal)
