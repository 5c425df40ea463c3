"""A command as a Prefect flow run, and the state in which that run ends.

Prefect's state is for people to look at. Nothing that the map needs depends on it.
"""

import asyncio
import logging
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, cast
from uuid import UUID

import httpx
from prefect import Flow, State, get_client
from prefect.client.schemas.objects import FlowRun
from prefect.context import FlowRunContext
from prefect.events.worker import EventsWorker
from prefect.exceptions import PrefectSignal
from prefect.flow_engine import run_flow_sync
from prefect.logging.handlers import APILogWorker
from prefect.states import Cancelled, Completed, Failed, Pending

from ctmap.errors import IngestError
from ctmap.text import printable
from report.tables import counts_text
from runtime.prefect_client import unreachable
from runtime.prefect_watcher import PrefectWatcher, log
from runtime.run import Run
from runtime.run_page import RunPage
from stages.verify.problems import Verdict

PATIENCE, PATIENCE_WHEN_STOPPED = 6, 3  # seconds for the server to take a run's last news


class _FromCommandLine:
    """What `reported` and `run_flow` share, for a flow that no deployment started."""

    def __init__(self, run: Run) -> None:
        self.terminal, self.on_terminate = run.watcher, signal.getsignal(signal.SIGTERM)
        self.has_begun = self.is_lost = False


_launched: ContextVar[_FromCommandLine | None] = ContextVar("launched", default=None)


def run_flow(
    run: Run, flow: Flow[..., Any], title: str, parameters: dict[str, Any], has_ui: bool
) -> None:
    """Raises what the work raised, whatever happens to the Prefect server meanwhile."""
    logging.raiseExceptions = False  # Prefect would report each lost log line on standard error
    launched = _FromCommandLine(run)
    token, flow = _launched.set(launched), flow.with_options(flow_run_name=lambda: printable(title))
    try:
        started = _cancellable_run(flow, parameters) if has_ui else None
        run_flow_sync(flow, started, parameters, return_type="state")
    except (Exception, PrefectSignal) as error:
        if not launched.has_begun:
            raise unreachable(str(error).partition("\n")[0] or type(error).__name__) from None
    finally:
        _launched.reset(token)
        run.watcher = launched.terminal
        _flush(0 if launched.is_lost or not launched.has_begun else PATIENCE_WHEN_STOPPED)
    if launched.is_lost:
        run.watcher.warn("The Prefect server stopped answering, so its page of this run is behind.")
    if not launched.has_begun:
        raise KeyboardInterrupt  # cancelled before it began
    if run.error:
        raise run.error


def reported(run: Run, work: Callable[[], None]) -> State[Any]:
    """Do a flow's work, which ends the run. Gives the state in which its flow run ends."""
    if not (launched := _launched.get()):  # a deployment keeps the page itself
        work()
        return state_of(run)

    def cancel() -> None:
        if run.record.status == "running":
            launched.terminal.warn("The run was cancelled in Prefect.")
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)

    launched.has_begun = True
    signal.signal(signal.SIGTERM, launched.on_terminate)  # Prefect's handler would call it a crash
    run.watcher = watcher = PrefectWatcher(RunPage(run_id(), cancel), launched.terminal)
    watcher.page.record = run.record
    with suppress(BaseException):
        work()
    patience = PATIENCE_WHEN_STOPPED if isinstance(run.error, KeyboardInterrupt) else PATIENCE
    if not watcher.page.close(patience, has_finished=not run.error):
        launched.is_lost = True
        # So that the engine fails now, and not after its timeouts.
        cast(httpx.Client, flow_context().client._client).close()
    return state_after(run.error) if run.error else state_of(run)


def _cancellable_run(command: Flow[..., Any], parameters: dict[str, Any]) -> FlowRun | None:
    """The UI has a Cancel button only for the runs of a deployment, so give the run one."""
    about = "Collects the runs from the command line. It cannot be started from here."
    with suppress(httpx.HTTPStatusError), get_client(sync_client=True) as client:
        deployment = client.create_deployment(
            client.create_flow(command), "command-line", description=about, paused=True
        )
        run = client.create_flow_run_from_deployment(
            deployment, parameters=parameters, state=Pending()
        )
        return run.model_copy(update={"deployment_id": None})  # or the engine waits on the server
    return None  # an account may not be allowed to deploy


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
        if result.problems:
            return Failed(message="The map is not sound. The log says what is wrong.")
    counts = f"{counts_text(record)}. " if record.servers else ""
    outcome = f"{printable(record.outcome)} " if record.outcome else ""
    message = f"{outcome}{counts}Root: {record.root or 'none'}"
    return Completed(name="Incomplete" if record.status == "incomplete" else None, message=message)


def state_after(error: BaseException) -> State[Any]:
    if not isinstance(error, Exception):
        return Cancelled(message="Stopped. Nothing is lost: the next run goes on from here.")
    message = printable(str(error) if isinstance(error, IngestError) else repr(error))
    log(logging.ERROR, message)
    return Failed(message=message)


def _flush(patience: float) -> None:
    """Send the queued logs and task states, or drop them: at exit, Prefect would wait for ever."""
    for worker in (APILogWorker, EventsWorker):
        with suppress(Exception):
            worker.drain_all(timeout=patience / 2)
    with suppress(ImportError):  # a private name, which a later Prefect may move
        from prefect._internal.concurrency.threads import get_global_loop

        if loop := get_global_loop().loop:
            loop.call_soon_threadsafe(_cancel_senders, loop)


def _cancel_senders(loop: asyncio.AbstractEventLoop) -> None:
    senders = [each for each in asyncio.all_tasks(loop) if _is_sender(each)]
    for sender in senders:
        sender.cancel()
    if senders:  # closing a connection can hang too
        loop.call_later(0.1, _cancel_senders, loop)


def _is_sender(task: "asyncio.Task[Any]") -> bool:
    return getattr(task.get_coro(), "__qualname__", "").endswith("QueueServiceBase._run")
