"""All retries of work on the map: which errors a run outlasts, how often, and after what pause.

| Error | What is repeated |
|---|---|
| A deadlock | The job, and after a few times the step |
| A lost connection, worker or cluster | The step, once MySQL answers again |
| Lost scratch, or another writer | The flow, from its top |
"""

import itertools
import time
from collections.abc import Callable, Iterable
from concurrent.futures import BrokenExecutor
from pathlib import Path
from typing import TypeVar

from pymysql import MySQLError

from common.errors import IngestError, Refused
from common.text import printable
from ctmap.sorted_runs import ScratchLost
from db.errors import is_contention, is_passing, what_happened
from db.lock import Busy

T = TypeVar("T")

PAUSES = [0, 1, 2, 4, 8, 15]  # seconds, one for each failure in a row that a run outlasts
_PAUSES_OF_A_JOB = [0.1, 0.2, 0.3, 0.4]
_SECONDS_TO_RECONNECT = 600  # MySQL can need minutes to replay its log


class ClusterAway(Refused):
    """The cluster may come back, so a run that has begun tries again."""


class MapChanged(IngestError):
    """Another program has written to the map during this run."""


class TryAgain(IngestError):
    """The step can be repeated as it is."""


class StartOver(TryAgain):
    """What earlier steps left is in doubt, so the flow goes back to its top."""


class Failures:
    """Counts a run's failures since its last progress, and turns each into a retry or the end."""

    def __init__(self) -> None:
        self.count, self._progress = 0, 0

    def judge(self, error: Exception, scratch: Path, progress: int) -> Exception:
        """Gives what to raise. `progress` is a number that grows when the run gets further."""
        starts_over = isinstance(error, MapChanged) or has_lost_scratch(error, scratch)
        if not (starts_over or _may_pass(error)):
            return error
        if progress > self._progress:
            self.count, self._progress = 0, progress
        self.count += 1
        if self.count > len(PAUSES):
            return _giving_up(error)
        return (StartOver if starts_over else TryAgain)(in_words(error) or str(error))

    def pause(self) -> None:
        time.sleep(PAUSES[self.count - 1])

    def reconnect(self, connect: Callable[[], T]) -> T:
        """Waiting for a MySQL that is starting counts as no failure. If it stays away, we end."""
        deadline = time.monotonic() + _SECONDS_TO_RECONNECT
        pauses = itertools.takewhile(lambda _: time.monotonic() < deadline, itertools.repeat(1))
        try:
            return _repeat(connect, _may_pass, pauses)
        except Exception:
            self.count = len(PAUSES)
            raise


def repeat_job(job: Callable[[], T]) -> T:
    return _repeat(job, is_contention, _PAUSES_OF_A_JOB)


def repeat_step(step: Callable[[], T]) -> T:
    return _repeat(step, repeats_step, itertools.repeat(0))


def repeat_flow(flow: Callable[[], T]) -> T:
    return _repeat(flow, lambda error: isinstance(error, TryAgain), itertools.repeat(0))


def repeats_step(error: object) -> bool:
    return type(error) is TryAgain


def in_words(error: BaseException) -> str | None:
    """A sentence on what happened. A fault in ct-ingest itself has none."""
    if isinstance(error, MySQLError):
        return what_happened(error)
    if isinstance(error, BrokenExecutor):
        return "A worker process died."
    if isinstance(error, MemoryError):
        return "Out of memory."
    if isinstance(error, OSError):
        place = f" at {error.filename}" if error.filename else ""
        return printable(f"{error.strerror or error}{place}.")
    return printable(str(error)) if isinstance(error, IngestError) else None


def has_lost_scratch(error: BaseException, scratch: Path) -> bool:
    if isinstance(error, FileNotFoundError):
        return Path(str(error.filename)).is_relative_to(scratch)
    return isinstance(error, ScratchLost)


def _repeat(
    work: Callable[[], T], is_worth_a_retry: Callable[[Exception], bool], pauses: Iterable[float]
) -> T:
    for pause in pauses:
        try:
            return work()
        except Exception as error:
            if not is_worth_a_retry(error):
                raise
        time.sleep(pause)
    return work()


def _may_pass(error: BaseException) -> bool:
    # Busy: MySQL can take a moment to notice that our old connection is gone.
    return is_passing(error) or isinstance(error, BrokenExecutor | ClusterAway | Busy)


def _giving_up(error: Exception) -> Exception:
    if isinstance(error, BrokenExecutor):
        return IngestError(
            "Worker processes keep dying, most likely for lack of memory. Lower --workers, "
            "--db-workers or buffer_pool, and run the same command again."
        )
    if isinstance(error, MapChanged):
        return IngestError(
            f"{error} That has happened {len(PAUSES) + 1} times in a row, so the run gives up. "
            "Stop that program, and run the same command again."
        )
    # Work has begun, so the exit status must not be that of a refusal.
    return IngestError(str(error)) if isinstance(error, ClusterAway) else error
