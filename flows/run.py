"""Where `ingest run` and a Python program begin: it opens the map for `flows/ingest.py`."""

from flows.ingest import ingest
from planning.request import Request
from runtime.run import Run
from tasks.preparing import open_map


def run_logs(run: Run, request: Request) -> None:
    """Make the disks and the map ready, and ingest what `make_request` chose."""
    run.take(request)
    open_map(run)
    ingest(run)
