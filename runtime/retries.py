"""Which errors a command outlasts, and how long it waits before it tries again."""

from collections.abc import Sequence
from concurrent.futures import BrokenExecutor
from pathlib import Path

from ctmap.errors import IngestError
from ctmap.runs import ScratchLost
from db.errors import is_passing
from db.lock import Busy
from runtime.cluster import ClusterAway
from stages.stage import Context

PAUSES: Sequence[float] = (1, 2, 4, 8, 15, 30)


class Retries:
    """Counts the failures since a wave last finished, so a run of days has no fixed budget."""

    def __init__(self, context: Context) -> None:
        self._failures, self._wave = 0, context.state.last_wave

    def pause_after(self, error: Exception, context: Context) -> float:
        """Seconds until the next try. Raises if there is none."""
        if context.state.last_wave > self._wave + 1:
            self._failures, self._wave = 0, context.state.last_wave
        if _may_pass(error, context) and self._failures < len(PAUSES):
            self._failures += 1
            return PAUSES[self._failures - 1]
        if isinstance(error, BrokenExecutor):
            raise IngestError(
                "Worker processes keep dying, most likely for lack of memory. Lower --workers, "
                "--db-workers or buffer_pool, and run the same command again."
            ) from error
        if isinstance(error, ClusterAway):  # no refusal any more: work has begun
            raise IngestError(str(error)) from error
        raise error


def _may_pass(error: Exception, context: Context) -> bool:
    if isinstance(error, FileNotFoundError):
        return Path(str(error.filename)).is_relative_to(context.scratch)
    # Busy: the server can take a moment to notice that our old connection is gone.
    return is_passing(error) or isinstance(error, BrokenExecutor | ClusterAway | ScratchLost | Busy)
