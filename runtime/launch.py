"""Running a flow from the command line."""

from contextlib import ExitStack
from pathlib import Path
from pkgutil import resolve_name
from tempfile import TemporaryDirectory
from typing import Any

from ctmap.errors import Refused
from report.progress import Watcher
from runtime.database import explained
from runtime.folder_checks import check_storage
from runtime.prefect_client import configured_api, pointed_at
from runtime.prefect_server import PrefectServer, served_api
from runtime.run import Run


def launch(run: Run, title: str, flow: str, **parameters: Any) -> None:
    """`flow` is "module:name", since Prefect must be set up before anything imports it."""
    folder = run.settings.data_folder
    url = configured_api() or served_api(folder)
    with explained(), ExitStack() as stack:
        if not run.storage_token:
            check_storage(run.settings, Watcher())
        elif not folder.is_dir():  # its disks are still to be prepared
            folder = Path(stack.enter_context(TemporaryDirectory(prefix="ct-ingest-")))
        temporary = PrefectServer(folder, temporary=True)
        stack.callback(temporary.stop)
        # It starts beside MySQL, unless a refusal would then leave a new folder behind.
        if not url and (folder.is_dir() or (run.creates and not run.settings.db)):
            with explained(Refused):
                temporary.start()
        if not run.storage_token:
            run.open()  # now, so that a refusal does not wait for Prefect
        with run.timed("start-up"):
            if not url:
                run.watcher.say(
                    "Starting a temporary Prefect server. `ingest serve` keeps one running."
                )
                if not temporary.process:
                    temporary.start()
            stack.enter_context(pointed_at(url or temporary.url, folder))
            from runtime.flow_run import run_flow  # while the server starts

            found = resolve_name(flow)
            if not url:
                temporary.wait()
        run_flow(run, found, title, parameters, has_ui=bool(url))
