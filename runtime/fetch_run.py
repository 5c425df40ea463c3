"""How a fetch ended. Runs go on succeeding after fetches stop, so it must be heard of itself."""

from report.progress import Watcher
from runtime.fetching import Fetch
from runtime.recorder import FETCHES
from runtime.run import Run
from runtime.settings import Settings


class FetchRun(Run):
    """It holds no map. It has failed if it raises, or if its record is given an error."""

    records = FETCHES  # apart from the runs, which `ingest report` compares
    fetch: Fetch  # for the flow

    def __init__(self, settings: Settings, watcher: Watcher) -> None:
        super().__init__("fetch", settings, watcher, writes=False)
