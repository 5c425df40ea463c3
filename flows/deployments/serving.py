"""What every deployment shares: its registration, settings, run page and final state."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, Literal, ParamSpec

from prefect import State, flow
from prefect.flows import Flow

import compat
from ctmap.errors import IngestError
from report.progress import Watcher
from runtime.database import explained
from runtime.flow_run import PATIENCE_WHEN_STOPPED, run_id, state_after
from runtime.prefect_watcher import PrefectWatcher
from runtime.run import Run
from runtime.run_page import RunPage
from runtime.settings import Settings, load_settings

P = ParamSpec("P")
Duplicates = Literal["as configured", "keep", "overwrite"]

DEPLOYED: dict[str, Flow[..., Any]] = {}  # by the deployment's name
SCHEDULED = "pick-up"
_PATIENCE = 120


def deployed(name: str, title: str) -> Callable[[Callable[P, State[Any]]], Flow[P, Any]]:
    """`title` names each run, and can hold {parameters}."""

    def decorate(work: Callable[P, State[Any]]) -> Flow[P, Any]:
        @wraps(work)
        def run(*args: P.args, **kwargs: P.kwargs) -> State[Any]:
            try:
                with explained():
                    return work(*args, **kwargs)
            except (IngestError, KeyboardInterrupt) as error:
                return state_after(error)

        description = (work.__doc__ or "").partition("\n")[0]
        made = flow(
            name=f"ingest-{name}",
            description=description,
            flow_run_name=title,
            persist_result=False,
        )(run)
        DEPLOYED[name] = made
        return made

    return decorate


@contextmanager
def watching() -> Iterator[PrefectWatcher]:
    page = RunPage(run_id())  # whoever started this process also carries out Cancel
    try:
        yield PrefectWatcher(page, Watcher())
    except BaseException as error:
        if not page.close(PATIENCE_WHEN_STOPPED, False) and not isinstance(error, Exception):
            os._exit(130)  # all is wound up, and Prefect would go on calling a server that is gone
        raise
    # Nobody waits at a terminal, and a server that is starting again should get the result.
    page.close(_PATIENCE, has_finished=True)


def form_settings(
    as_of: str, limit: int = 0, on_duplicate: Duplicates = "as configured"
) -> Settings:
    return load_settings(
        {
            "as_of": as_of.strip() or None,
            "limit_bundles": limit or None,
            "on_duplicate": None if on_duplicate == "as configured" else on_duplicate,
        }
    )


@contextmanager
def served(command: str, settings: Settings, **options: Any) -> Iterator[Run]:
    """A run that shows on the page of the flow run that we are in."""
    with watching() as watcher, Run(command, settings, watcher, **options) as run:
        watcher.page.record = run.record
        yield run


def __getattr__(name: str) -> object:
    return compat.moved_name(__name__, name)
