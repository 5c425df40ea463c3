"""The deployments that ingest logs."""

from dataclasses import replace
from typing import Annotated, Any, Literal

from prefect import State
from prefect.client.orchestration import get_client
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.sorting import FlowRunSort
from prefect.states import Completed
from pydantic import Field

from common.errors import Refused
from db.lock import Busy
from flows.deployments.fetching import fetch_first
from flows.deployments.serving import (
    SCHEDULED,
    Duplicates,
    Loading,
    deployed,
    form_settings,
    served,
)
from flows.request import make_request
from flows.run import run_logs
from flows.settings import load_settings
from planning.request import Until
from report.progress import Watcher
from runtime.folder_checks import check_storage
from runtime.prefect.flow_run import flow_context, state_of
from runtime.run import Run
from runtime.settings import Settings

Count = Annotated[int, Field(ge=0)]
StopAfter = Literal["everything", "copy", "load", "coalesce"]


@deployed("one-log", "run {server}")
def one_log(
    server: str,
    as_of: str = "",
    limit_bundles: Count = 0,
    on_duplicate: Duplicates = "as configured",
    stop_after: StopAfter = "everything",
    force: bool = False,
    storage_token: str = "",
    load: Loading = "as configured",
) -> State[Any]:
    """Copy one log from the source and ingest its new bundles.

    Args:
        server: The log's short name, such as xenon2025h1. `ingest servers` lists them.
        as_of: Leave out certificates that expired before this time, such as 2025-01-31,
            2025-01-31T12:00:00Z or now. Empty: as configured.
        limit_bundles: Take only the log's first bundles. 0: as configured.
        on_duplicate: What happens to a certificate that is stored.
        stop_after: The last stage to run.
        force: Read finished bundles again.
        storage_token: Prepares the disks, as `ingest storage plan` showed. Their data is lost.
        load: Send rows by SQL, or import whole table files. auto takes the cheaper way.
    """
    settings = form_settings(as_of, limit_bundles, on_duplicate, load)
    return _ingest(settings, [server.strip()], stop_after, force, storage_token)


@deployed("all-logs", "run all logs")
def all_logs(
    as_of: str = "",
    limit_bundles: Count = 0,
    on_duplicate: Duplicates = "as configured",
    stop_after: StopAfter = "everything",
    force: bool = False,
    storage_token: str = "",
    load: Loading = "as configured",
) -> State[Any]:
    """Copy and ingest every log in the source, smallest first.

    Args:
        as_of: Leave out certificates that expired before this time, such as 2025-01-31,
            2025-01-31T12:00:00Z or now. Empty: as configured.
        limit_bundles: Take only each log's first bundles. 0: as configured.
        on_duplicate: What happens to a certificate that is stored.
        stop_after: The last stage to run.
        force: Read finished bundles again.
        storage_token: Prepares the disks, as `ingest storage plan` showed. Their data is lost.
        load: Send rows by SQL, or import whole table files. auto takes the cheaper way.
    """
    settings = form_settings(as_of, limit_bundles, on_duplicate, load)
    return _ingest(settings, [], stop_after, force, storage_token)


@deployed(SCHEDULED, "pick up new bundles")
def pick_up() -> State[Any]:
    """Fetch the configured logs, and ingest the source's new bundles, if there are any."""
    with served("run", load_settings(), creates=True) as run:
        check_storage(run.settings, Watcher())
        if run.settings.fetch:
            fetch_first(run)
        _take_all_logs(run)
        run.keeps_waiting = lambda: not _newer_run_has_started()
        try:
            run.open()
        except Busy:
            run.record.idle, run.record.outcome = True, "A newer pick-up waits in its place."
            return Completed(name="Skipped", message=run.record.outcome)
        if run.has_waited:  # bundles have arrived meanwhile
            _take_all_logs(run)
        return state_of(run, run.run(run_logs, run.request))


def _take_all_logs(run: Run) -> None:
    request = make_request(run.settings, all_logs=True, warn=run.note)
    run.take(replace(request, is_scheduled=True))


def _ingest(
    settings: Settings, servers: list[str], stop_after: StopAfter, force: bool, token: str
) -> State[Any]:
    until: Until | None = None if stop_after == "everything" else stop_after
    with served("run", settings, creates=True, wait=True, storage_token=token.strip()) as run:
        if servers == [""]:
            raise Refused("The server is empty. Name a log; `ingest servers` lists them.")
        request = make_request(settings, (), servers, not servers, until, force, run.note)
        return state_of(run, run.run(run_logs, request))


def _newer_run_has_started() -> bool:
    """A work pool starts every scheduled run, also while a run of days holds the map."""
    context = flow_context()
    if not (context.flow_run and context.flow_run.deployment_id):
        return False
    running = FlowRunFilter.model_validate(
        {
            "deployment_id": {"any_": [context.flow_run.deployment_id]},
            "state": {"type": {"any_": ["RUNNING"]}},
        }
    )
    try:
        newest = get_client(sync_client=True).read_flow_runs(
            flow_run_filter=running, sort=FlowRunSort.START_TIME_DESC, limit=1
        )
    except Exception:  # with no server, no run can start either
        return False
    return any(run.id != context.flow_run.id for run in newest)
