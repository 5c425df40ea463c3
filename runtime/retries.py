"""Which errors a run outlasts. Prefect does the retrying: see `tasks.policy`."""

from concurrent.futures import BrokenExecutor
from pathlib import Path

from common.errors import IngestError
from ctmap.sorted_runs import ScratchLost
from db.errors import is_passing
from db.lock import Busy
from runtime.cluster import ClusterAway

MOST_FAILURES = 6  # in a row, with no progress between them
PAUSES = [0, 1, 2, 4, 8, 15]  # seconds before each further try
SECONDS_TO_RECONNECT = 600  # MySQL can need minutes to replay its log


class TryAgain(IngestError):
    """The step can be repeated as it is."""


class StartOver(TryAgain):
    """What earlier steps left is in doubt, so the runbook goes back to its top."""


def may_pass(error: BaseException) -> bool:
    # Busy: the server can take a moment to notice that our old connection is gone.
    return is_passing(error) or isinstance(error, BrokenExecutor | ClusterAway | Busy)


def has_lost_scratch(error: BaseException, scratch: Path) -> bool:
    if isinstance(error, FileNotFoundError):
        return Path(str(error.filename)).is_relative_to(scratch)
    return isinstance(error, ScratchLost)


def giving_up(error: Exception) -> Exception:
    if isinstance(error, BrokenExecutor):
        return IngestError(
            "Worker processes keep dying, most likely for lack of memory. Lower --workers, "
            "--db-workers or buffer_pool, and run the same command again."
        )
    # No refusal any more, since work has begun.
    return IngestError(str(error)) if isinstance(error, ClusterAway | StartOver) else error
