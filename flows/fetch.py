"""`ingest fetch`: from the logs' signed heads to bundles in the source."""

from flows.session import Session
from report.progress import Watcher
from runtime.fetching import Fetch
from runtime.recorder import FETCHES
from runtime.run import Run
from runtime.settings import Settings
from tasks.fetching import choose_logs, fetch_log


class FetchSession(Session):
    """It opens no map. It has failed if it raises, or if its record is given an error."""

    # Runs go on succeeding after fetches stop, so health must see the fetches' records apart.
    records = FETCHES

    def __init__(self, settings: Settings, watcher: Watcher) -> None:
        super().__init__("fetch", settings, watcher, writes=False)


def fetch(run: Run, work: Fetch) -> None:
    """Fetch what is new in the chosen logs, and prove it."""
    work.watcher = run.watcher  # a flow run has a watcher of its own
    fetch_logs(work)
    run.record.outcome, run.record.error = work.outcome, work.error


def fetch_logs(work: Fetch) -> None:
    """A log that fails does not stop the others: `work.error` tells of it."""
    with work:
        choose_logs(work)
        work.each_log(fetch_log)
