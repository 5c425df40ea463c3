"""The steps that take a log out of the map."""

from collections.abc import Sequence
from pathlib import Path

from ctlog.store import forget_position
from ctmap.logs import log_key
from db.intents import Removal
from runtime.run import Run
from stages import removal
from stages.verify.reading import Reread, logs_in
from storage.source import is_remote
from tasks.base import task


@task("read other logs")
def read_other_logs(
    run: Run, log: str, folders: Sequence[Path], accept_loss: bool
) -> tuple[Removal, Reread]:
    with run.stage("read other logs") as stage:
        places = logs_in(folders, (run.settings.store, run.settings.source), run.note)
        return removal.prepare(stage, run.journal, log, places, accept_loss)


@task("forget fetch position")
def forget_fetch_position(run: Run, log: str) -> None:
    if (source := run.settings.source) and not is_remote(source):
        for folder in Path(source).glob("*"):
            if log_key(folder.name) == log:
                forget_position(folder)


@task("withdraw")
def withdraw(run: Run, plan: Removal, read: Reread | None) -> None:
    with run.stage("withdraw") as stage:
        removal.withdraw(stage, run.journal, plan, read)
