"""What every deployment shares: its registration, settings, run page and final state."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, Literal, ParamSpec

from prefect import State, flow
from prefect.client.schemas.objects import FlowRun
from prefect.flows import Flow

from common.errors import IngestError
from flows.session import Session
from flows.settings import load_settings
from report.progress import Watcher
from runtime.database import explained
from runtime.prefect.flow_run import (
    PATIENCE_WHEN_STOPPED,
    flow_context,
    insist_on,
    run_id,
    showing_tasks,
    state_after,
)
from runtime.prefect.run_page import RunPage
from runtime.prefect.watcher import PrefectWatcher, last_word
from runtime.settings import Settings

P = ParamSpec("P")
Loading = Literal["as configured", "auto", "sql", "import"]
Duplicates = Literal["as configured", "keep", "overwrite"]

DEPLOYED: dict[str, Flow[..., Any]] = {}  # by the deployment's name
SCHEDULED, FOLLOWING = "pick-up", "follow"
_PATIENCE = 120
_FIELDS = {"until": "stop_after", "confirm": "storage_token", "size": "size_mib"}  # by their flags


def deployed(name: str, title: str) -> Callable[[Callable[P, State[Any]]], Flow[P, Any]]:
    """`title` names each run, and can hold {parameters}."""

    def decorate(work: Callable[P, State[Any]]) -> Flow[P, Any]:
        endings: dict[object, State[Any]] = {}

        @wraps(work)
        def run(*args: P.args, **kwargs: P.kwargs) -> State[Any]:
            try:
                with explained(), showing_tasks():
                    state = work(*args, **kwargs)
            except (IngestError, KeyboardInterrupt) as error:
                state = state_after(error)
                state.message = _in_the_forms_words(state.message or "")
            endings[run_id()] = state
            return last_word(state)

        def keep_ending(flow: object, flow_run: FlowRun, state: object) -> None:
            if ending := endings.pop(flow_run.id, None):
                insist_on(ending, flow_run)

        description = (work.__doc__ or "").partition("\n")[0]
        made = flow(
            name=f"ingest-{name}",
            description=description,
            flow_run_name=title,
            persist_result=False,
            on_cancellation=[keep_ending],
        )(run)
        DEPLOYED[name] = made
        return made

    return decorate


def _in_the_forms_words(message: str) -> str:
    """A flag that is a field of this form gets the field's name, except in a quoted command."""

    def rename(found: re.Match[str]) -> str:
        name = (found[1] or "").replace("-", "_")
        name = _FIELDS.get(name, name)
        return name if name in (flow_context().parameters or {}) else found[0]

    return re.sub(r"`[^`]*`|--([a-z][a-z-]*)", rename, message)


@contextmanager
def watching() -> Iterator[PrefectWatcher]:
    run = flow_context().flow_run
    # A work pool's worker carries out Cancel itself.
    page = RunPage(run_id(), obeys_cancel=bool(run and not run.work_pool_name))
    try:
        yield PrefectWatcher(page, Watcher())
    except BaseException as error:
        if not page.close(PATIENCE_WHEN_STOPPED, False) and not isinstance(error, Exception):
            os._exit(130)  # all is wound up, and Prefect would go on calling a server that is gone
        raise
    # Nobody waits at a terminal, and a server that is starting again should get the result.
    page.close(_PATIENCE, has_finished=True)


def form_settings(
    as_of: str,
    limit: int = 0,
    on_duplicate: Duplicates = "as configured",
    load: Loading = "as configured",
) -> Settings:
    return load_settings(
        {
            "as_of": as_of.strip() or None,
            "limit_bundles": limit or None,
            "on_duplicate": None if on_duplicate == "as configured" else on_duplicate,
            "load": None if load == "as configured" else load,
        },
        form=True,
    )


@contextmanager
def served(command: str, settings: Settings, **options: Any) -> Iterator[Session]:
    """A session that shows on the page of the flow run that we are in."""
    with watching() as watcher, Session(command, settings, watcher, **options) as session:
        watcher.page.record = session.record
        yield session
