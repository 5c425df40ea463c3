"""Running a command from the command line as a Prefect flow."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import TypeVar

from ctmap.errors import Refused
from runtime.database import explained
from runtime.prefect_server import PrefectServer, configured_api, pointed_at, served_api
from runtime.session import Session

T = TypeVar("T")


def launch(session: Session, title: str, work: Callable[[Session], T]) -> T:
    """The lock and the checks come first, so that a refusal does not wait for Prefect."""
    folder = session.settings.data_folder
    url = configured_api() or served_api(folder)
    temporary = PrefectServer(folder, temporary=True)
    with explained(), ExitStack() as stack:
        stack.callback(temporary.stop)
        # It starts beside MySQL, unless a refusal would then leave a new folder behind.
        if not url and (folder.is_dir() or (session.creates and not session.settings.db)):
            with explained(Refused):
                temporary.start()
        stack.enter_context(session)
        if not url:
            session.watcher.say(
                "Starting a temporary Prefect server. `ingest serve` keeps one running."
            )
            if not temporary.process:
                temporary.start()
        stack.enter_context(pointed_at(url or temporary.url, folder))
        from runtime.orchestration import run_as_flow  # while the server starts

        if not url:
            temporary.wait()
        return run_as_flow(session, title, work, has_ui=bool(url))
