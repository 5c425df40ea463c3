"""Running a flow from the command line."""

from contextlib import ExitStack
from pathlib import Path
from pkgutil import resolve_name
from tempfile import TemporaryDirectory
from typing import Any

from report.progress import Watcher
from runtime.database import explained
from runtime.folder_checks import check_storage
from runtime.prefect.client import NOWHERE, configured_api, pointed_at
from runtime.prefect.server import served_api
from runtime.run import Run


def launch(run: Run, title: str, flow: str, **parameters: Any) -> None:
    """`flow` is "module:name", since Prefect must be set up before anything imports it.

    It starts no Prefect server, which would take longer than all the rest of the start-up.
    """
    folder = run.settings.data_folder
    url = configured_api() or served_api(folder)
    with explained(), ExitStack() as stack:
        if not run.storage_token:
            check_storage(run.settings, Watcher())
            run.open()  # now, so that a refusal does not wait for Prefect
        with run.timed("start-up"):
            if not url:  # Prefect wants a home, and the data folder's disk may not be ready
                folder = Path(stack.enter_context(TemporaryDirectory(prefix="ct-ingest-")))
            stack.enter_context(pointed_at(url or NOWHERE, folder))
            from runtime.prefect.flow_run import run_flow
            from runtime.prefect.unwatched import unwatched

            found = resolve_name(flow)
        if url:
            run_flow(run, found, title, parameters)
        else:
            with unwatched():
                found.fn(**parameters)
