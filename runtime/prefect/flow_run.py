"""A command as a Prefect flow run, and the state in which that run ends.

Prefect's state is for people to look at. Nothing that the map needs depends on it.
"""

import logging
import signal
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, Final, cast
from uuid import UUID

import httpx
from prefect import Flow, State, get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import FlowRun
from prefect.context import FlowRunContext, SyncClientContext
from prefect.events.worker import EventsWorker
from prefect.exceptions import PrefectSignal
from prefect.flow_engine import run_flow_sync
from prefect.logging.handlers import APILogWorker
from prefect.states import Cancelled, Completed, Failed

from common.errors import IngestError
from common.text import printable
from report.tables import result_sentences
from runtime.prefect.client import LEFT_UNSENT, unreachable
from runtime.prefect.run_page import RunPage
from runtime.prefect.watcher import PrefectWatcher, last_word, log, show_tasks_as_cancelled
from runtime.run import Run
from stages.verify.problems import Verdict

PATIENCE, PATIENCE_WHEN_STOPPED = 6, 3  # seconds for the server to take a run's last news
COMMAND_LINE = "command-line"

_NOT_FROM_HERE = "Collects the runs from the command line. It cannot be started from here."
_FORM_THAT_NOTHING_FITS = {
    "type": "object",
    "properties": {"terminal": {"type": "string", "description": _NOT_FROM_HERE, "not": {}}},
    "required": ["terminal"],
}


class _FromCommandLine:
    """What `reported` and `run_flow` share, for a flow that no deployment started."""

    def __init__(self, run: Run) -> None:
        self.terminal, self.on_terminate = run.watcher, signal.getsignal(signal.SIGTERM)
        self.has_begun = self.is_lost = False
        self.state: State[Any] | None = None

    def before_request(self, request: httpx.Request) -> None:
        if self.is_lost:  # so that the engine fails now, and not after its timeouts
            raise ConnectionAbortedError


_launched: ContextVar[_FromCommandLine | None] = ContextVar("launched", default=None)


def run_flow(run: Run, flow: Flow[..., Any], title: str, parameters: dict[str, Any]) -> None:
    """Raises what the work raised, whatever happens to the Prefect server meanwhile."""
    logging.raiseExceptions = False  # Prefect would report each lost log line on standard error
    launched = _FromCommandLine(run)
    token, flow = _launched.set(launched), flow.with_options(flow_run_name=lambda: printable(title))
    try:
        with SyncClientContext({"event_hooks": {"request": [launched.before_request]}}) as context:
            started = _cancellable_run(context.client, flow, parameters)
            state = run_flow_sync(flow, started, parameters, return_type="state")
            if started and launched.state and state and state.type != launched.state.type:
                insist_on(launched.state, started)
    except (Exception, PrefectSignal) as error:
        if not launched.has_begun:
            raise unreachable(str(error).partition("\n")[0] or type(error).__name__) from None
    finally:
        _launched.reset(token)
        run.watcher = launched.terminal
        if launched.is_lost or not launched.has_begun or not _send_the_rest():
            LEFT_UNSENT.set()
    if launched.is_lost:
        run.watcher.warn("The Prefect server stopped answering, so its page of this run is behind.")
    if not launched.has_begun:
        raise KeyboardInterrupt  # cancelled before it began
    if run.error:
        raise run.error


def _send_the_rest() -> bool:
    """Log lines and the tasks' states wait in queues, and the process ends next."""
    results: list[Any] = [
        sender.drain_all(timeout=PATIENCE_WHEN_STOPPED) for sender in (APILogWorker, EventsWorker)
    ]
    return not any(unfinished for _, unfinished in results)


def reported(run: Run, work: Callable[[], None]) -> State[Any]:
    """Do a flow's work, which ends the run. Gives the state in which its flow run ends."""
    if not (launched := _launched.get()):  # a deployment keeps the page itself
        work()
        return state_of(run)
    launched.has_begun = True
    signal.signal(signal.SIGTERM, launched.on_terminate)  # Prefect's handler would call it a crash
    run.watcher = watcher = PrefectWatcher(RunPage(run_id()), launched.terminal)
    watcher.page.record = run.record
    with suppress(BaseException):
        work()
    patience = PATIENCE_WHEN_STOPPED if isinstance(run.error, KeyboardInterrupt) else PATIENCE
    launched.is_lost = not watcher.page.close(patience, has_finished=not run.error)
    launched.state = last_word(state_after(run.error) if run.error else state_of(run))
    return launched.state


def _cancellable_run(
    client: SyncPrefectClient, command: Flow[..., Any], parameters: dict[str, Any]
) -> FlowRun | None:
    """The UI has a Cancel button only for the runs of a deployment, so give the run one."""
    with suppress(httpx.HTTPStatusError):
        deployment = client.create_deployment(
            client.create_flow(command),
            COMMAND_LINE,
            description=_NOT_FROM_HERE,
            paused=True,
            parameter_openapi_schema=_FORM_THAT_NOTHING_FITS,
            enforce_parameter_schema=True,
        )
        body = {
            "parameters": command.serialize_parameters(parameters),
            "state": {"type": "PENDING"},
            "enforce_parameter_schema": False,
        }
        path: Final = "/deployments/{id}/create_flow_run"
        reply = client.request("POST", path, path_params={"id": deployment}, json=body)
        # With a deployment's id, the engine would wait on the server at its end.
        return FlowRun.model_validate(reply.json() | {"deployment_id": None})
    return None  # an account may not be allowed to deploy


def insist_on(state: State[Any], run: FlowRun) -> None:
    """After a Cancel that came too late, the server takes no other state unless it is forced."""
    again = State[Any](type=state.type, name=state.name, message=state.message)
    get_client(sync_client=True).set_flow_run_state(run.id, again, force=True)


def flow_context() -> FlowRunContext:
    context = FlowRunContext.get()
    assert context
    return context


def run_id() -> UUID:
    run = flow_context().flow_run
    assert run
    return run.id


def state_of(run: Run) -> State[Any]:
    """The state of a run whose work came to its end."""
    record, result = run.record, run.result
    if isinstance(result, Verdict):
        for problem in result.repaired.listed():
            log(logging.INFO, f"Repaired: {problem['description']}: {problem['count']:,}")
        for problem in result.problems.listed():
            examples = ", ".join(cast(list[str], problem["examples"]))
            found = f"Found {problem['description']}: {problem['count']:,}"
            log(logging.ERROR, f"{found}{examples and f' ({examples})'}. {problem['advice']}")
    if record.error:
        return Failed(message=printable(record.error))
    root = [] if record.command == "fetch" else [f"Root: {record.root or 'none'}"]
    message = printable(" ".join([*result_sentences(record), *root]))
    return Completed(name="Incomplete" if record.status == "incomplete" else None, message=message)


def state_after(error: BaseException) -> State[Any]:
    if not isinstance(error, Exception):
        show_tasks_as_cancelled()
        return Cancelled(message="Stopped. Nothing is lost: the next run goes on from here.")
    return Failed(message=printable(str(error) if isinstance(error, IngestError) else repr(error)))
