"""A command as a Prefect flow run, and the state in which that run ends.

Prefect's state is for people to look at. Nothing that the map needs depends on it.
"""

import logging
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Final, TypeVar, cast
from uuid import UUID

import httpx
from prefect import Flow, State, flow_engine, get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import FlowRun
from prefect.context import FlowRunContext, SyncClientContext
from prefect.exceptions import PrefectSignal
from prefect.states import Cancelled, Completed, Failed, Pending
from pydantic_core import to_jsonable_python

from common.errors import IngestError
from common.text import printable
from report.tables import result_sentences
from runtime.prefect.client import HAS_SHOWN_A_RUN, Api, first_line, in_flow_run
from runtime.prefect.run_page import RunPage
from runtime.prefect.watcher import PrefectWatcher, last_word, log
from runtime.run import Run
from stages.verify.problems import Verdict

T = TypeVar("T")

PATIENCE, PATIENCE_WHEN_STOPPED = 6, 3  # seconds for the server to take a run's last news
COMMAND_LINE = "command-line"

_NOT_FROM_HERE = "Collects the runs from the command line. It cannot be started from here."
_FORM_THAT_NOTHING_FITS = {
    "type": "object",
    "properties": {"terminal": {"type": "string", "description": _NOT_FROM_HERE, "not": {}}},
    "required": ["terminal"],
}


def run_flow(
    server: Api, run: Run, title: str, parameters: dict[str, Any], work: Callable[[], T]
) -> T:
    """Gives or raises what the `work` did, whatever happens to the Prefect server meanwhile."""
    terminal, on_terminate = run.watcher, signal.getsignal(signal.SIGTERM)
    results: list[T] = []
    ending: State[Any] | None = None
    has_begun = is_lost = False

    def command() -> State[Any]:
        """A command that was started from the command line."""
        nonlocal ending, has_begun, is_lost
        has_begun = True
        signal.signal(signal.SIGTERM, on_terminate)  # Prefect's handler would call it a crash
        run.watcher = watcher = PrefectWatcher(RunPage(run_id()), terminal)
        watcher.page.record = run.record
        with suppress(BaseException), showing_tasks():  # the run keeps its error
            results.append(work())
        patience = PATIENCE_WHEN_STOPPED if isinstance(run.error, KeyboardInterrupt) else PATIENCE
        is_lost = not watcher.page.close(patience, has_finished=not run.error)
        ending = last_word(state_after(run.error) if run.error else state_of(run, *results))
        return ending

    def before_request(_: httpx.Request) -> None:
        if is_lost:  # so that Prefect's engine fails now, and not after its timeouts
            raise ConnectionAbortedError

    logging.raiseExceptions = False  # Prefect would report each lost log line on standard error
    HAS_SHOWN_A_RUN.set()
    try:
        with (
            server.in_use(),
            SyncClientContext({"event_hooks": {"request": [before_request]}}) as context,
        ):
            flow = Flow(command, f"ingest-{run.record.command.split()[-1]}", persist_result=False)
            started = _create_flow_run(context.client, flow, printable(title), parameters)
            # The parameters are only for show. With a deployment's id, the engine would wait on
            # the server at its end.
            started = started.model_copy(update={"parameters": {}, "deployment_id": None})
            state: Any = flow_engine.run_flow(flow, started, return_type="state")
            if ending and state.type != ending.type:
                insist_on(ending, started)
    except (Exception, PrefectSignal) as error:
        if not has_begun:
            raise server.refusal(first_line(error)) from None
    finally:
        run.watcher = terminal
    if is_lost:
        terminal.warn("The Prefect server stopped answering, so its page of this run is behind.")
    if not results:
        raise run.error or KeyboardInterrupt  # with no error, it was cancelled before it began
    return results[0]


@contextmanager
def showing_tasks() -> Iterator[None]:
    token = in_flow_run.set(True)
    try:
        yield
    finally:
        in_flow_run.reset(token)


def _create_flow_run(
    client: SyncPrefectClient, flow: Flow[..., Any], name: str, parameters: dict[str, Any]
) -> FlowRun:
    """The UI has a Cancel button only for the runs of a deployment, so give the run one."""
    shown = to_jsonable_python(parameters, fallback=str)
    try:
        deployment = client.create_deployment(
            client.create_flow(flow),
            COMMAND_LINE,
            description=_NOT_FROM_HERE,
            paused=True,
            parameter_openapi_schema=_FORM_THAT_NOTHING_FITS,
            enforce_parameter_schema=True,
        )
        body = {
            "name": name,
            "parameters": shown,
            "state": {"type": "PENDING"},
            "enforce_parameter_schema": False,
        }
        path: Final = "/deployments/{id}/create_flow_run"
        reply = client.request("POST", path, path_params={"id": deployment}, json=body)
    except httpx.HTTPStatusError:  # an account may not be allowed to deploy
        return client.create_flow_run(flow, name, shown, state=Pending())
    return FlowRun.model_validate(reply.json())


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


def state_of(run: Run, result: object) -> State[Any]:
    """The state of a run whose flow came to its end, with this result."""
    record = run.record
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
        return Cancelled(message="Stopped. Nothing is lost: the next run goes on from here.")
    return Failed(message=printable(str(error) if isinstance(error, IngestError) else repr(error)))
