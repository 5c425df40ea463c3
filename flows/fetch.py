"""`ingest fetch`: from the logs' signed heads to bundles in the source."""

from typing import Any

from prefect import State, flow

from runtime.fetch_run import FetchRun
from runtime.fetching import Fetch
from runtime.prefect.flow_run import reported
from runtime.run import current_run
from tasks.fetching import choose_logs, fetch_log


@flow(name="ingest-fetch", persist_result=False)
def fetch() -> State[Any]:
    """Fetch what is new in the chosen logs, and prove it."""
    run = current_run()
    assert isinstance(run, FetchRun)

    def steps() -> None:
        run.fetch.watcher = run.watcher
        try:
            fetch_logs(run.fetch)
        except BaseException as error:
            run.end(error)
            raise
        run.record.outcome, run.record.error = run.fetch.outcome, run.fetch.error
        run.end()

    return reported(run, steps)


def fetch_logs(fetch: Fetch) -> None:
    """A log that fails does not stop the others: `fetch.error` tells of it."""
    with fetch:
        choose_logs(fetch)
        fetch.each_log(fetch_log)
