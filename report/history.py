"""The latest runs, each with what became of it. A killed run cannot say so in its record."""

import fcntl
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from common.errors import IngestError
from report.record import RunRecord
from report.store import read_run, run_files

RUNS_LOOKED_AT = 2_000  # a schedule leaves a record every few minutes, for years


@contextmanager
def sign_of_life(folder: Path, run_id: str) -> Iterator[None]:
    """A lock beside the run's record. Unlike a process id, it means the same in each container."""
    file = folder / f"{run_id}.lock"
    with ExitStack() as stack:
        with suppress(OSError):  # then the record cannot be stored either, and the run says so
            folder.mkdir(parents=True, exist_ok=True)
            fcntl.flock(stack.enter_context(file.open("w")), fcntl.LOCK_EX)
        yield
    with suppress(OSError):
        file.unlink()


def latest_runs(*folders: Path) -> list[RunRecord]:
    """The one that ended last comes first. A killed run counts as failed."""
    records = [record for folder in folders for record in _latest_in(folder)]
    return sorted(records, key=lambda record: record.ended, reverse=True)


def live_runs(folder: Path) -> list[RunRecord]:
    """Those that are running, without a look at the others."""
    files = (lock.with_suffix(".json") for lock in folder.glob("*.lock"))
    return [run for file in files if file.exists() and not (run := read_run(file)).killed]


def _latest_in(folder: Path) -> list[RunRecord]:
    records = []
    for file in run_files(folder)[-RUNS_LOOKED_AT:]:
        with suppress(IngestError):  # `ingest report --list` names the damaged ones
            records.append(_with_its_fate(file))
    return records


def _with_its_fate(file: Path) -> RunRecord:
    record = read_run(file)
    if record.killed:
        steps = [stage.name for stage in record.stages if stage.running]
        record.status = "failed"
        record.error = (
            f"It was killed{f' in or after the step {steps[-1]}' if steps else ''}, as by kill -9, "
            "a lack of memory or a power cut. Nothing is lost: run the same command again."
        )
    return record
