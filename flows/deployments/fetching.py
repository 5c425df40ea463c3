"""The deployment that fetches logs, and the fetch with which a pick-up begins."""

from typing import Annotated, Any

from prefect import State
from prefect.states import Completed, Failed
from pydantic import Field

from common.errors import IngestError
from ctlog.gaps import Wish
from flows.deployments.serving import deployed, watching
from flows.fetch import FetchSession, fetch_logs
from flows.settings import load_settings
from runtime.fetching import ALL, Fetch, Order
from runtime.run import Run

Index = Annotated[int, Field(ge=-1)]


@deployed("fetch", "fetch {logs}")
def fetch(logs: str = "", gaps: bool = False, first: Index = -1, last: Index = -1) -> State[Any]:
    """Fetch what is new in CT logs into the source, and prove it. Nothing is ingested.

    Args:
        logs: Their names in the log list, with commas between, or all. Empty: as configured.
        gaps: Also fetch what is missing between and inside the bundles that are there.
        first: The first index to fetch. -1: go on after the last bundle.
        last: The last index to fetch. -1: the log's end.
    """
    names = [name for name in map(str.strip, logs.split(",")) if name]
    wish = Wish(None if first < 0 else first, None if last < 0 else last, gaps)
    order = Order([name for name in names if name != ALL], ALL in names, wish, is_scheduled=True)
    with watching() as watcher, FetchSession(settings := load_settings(), watcher) as run:
        fetch_logs(done := Fetch(settings, order, watcher))
        run.record.error = done.error
    return Failed(message=done.error) if done.error else Completed(message=done.outcome)


def fetch_first(run: Run) -> None:
    """If it fails, the run still ingests what there is, and then ends as failed."""
    try:
        fetch_logs(done := Fetch(run.settings, Order(is_scheduled=True), run.watcher))
        run.watcher.say(done.outcome)
        error = done.error
    except IngestError as refusal:
        error = str(refusal)
    if error:
        run.record.error = f"The fetch failed. {error}"
        run.note(run.record.error)
