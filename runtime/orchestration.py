"""A command as a Prefect flow run, and the state in which that run ends.

Prefect's state is for people to look at. Nothing that the map needs depends on it.
"""

import asyncio
import logging
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast
from uuid import UUID

import httpx
from prefect import Flow, State, flow, get_client
from prefect.client.schemas.objects import FlowRun
from prefect.context import FlowRunContext
from prefect.events.worker import EventsWorker
from prefect.exceptions import PrefectSignal
from prefect.flow_engine import run_flow_sync
from prefect.logging.handlers import APILogWorker
from prefect.states import Cancelled, Completed, Failed, Pending

from ctmap.errors import IngestError
from ctmap.text import printable
from flows.maintenance import Verdict
from report.tables import counts_text
from runtime.prefect_server import unreachable
from runtime.prefect_watcher import Outcome, PrefectWatcher, log
from runtime.run_page import RunPage
from runtime.session import Session

T = TypeVar("T")

PATIENCE, PATIENCE_WHEN_STOPPED = 6, 3  # seconds for the server to take a run's last news


def run_as_flow(session: Session, title: str, work: Callable[[Session], T], has_ui: bool) -> T:
    """Gives or raises what the work did, whatever happens to the Prefect server meanwhile."""
    logging.raiseExceptions = False  # Prefect would report each lost log line on standard error
    terminal, on_terminate = session.watcher, signal.getsignal(signal.SIGTERM)
    outcome, is_over, is_lost = Outcome(lambda: session.run(work)), False, False

    def cancel() -> None:
        if not is_over:
            terminal.warn("The run was cancelled in Prefect.")
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)

    @flow(
        name=f"ingest-{session.record.command.replace(' ', '-')}",
        flow_run_name=lambda: printable(title),
        persist_result=False,
        retries=0,
    )
    def run_command() -> State[Any]:
        nonlocal is_over, is_lost
        signal.signal(signal.SIGTERM, on_terminate)  # Prefect's handler would call it a crash
        watcher = PrefectWatcher(RunPage(run_id(), cancel), terminal)
        watcher.page.record = session.record
        session.watch_with(watcher)
        with suppress(BaseException):
            outcome.produce()
        is_over = True
        stopped = isinstance(outcome.error, KeyboardInterrupt)
        patience = PATIENCE_WHEN_STOPPED if stopped else PATIENCE
        if not watcher.page.close(patience, has_finished=not outcome.error):
            is_lost = True
            # So that the engine fails now, and not after its timeouts.
            cast(httpx.Client, flow_context().client._client).close()
        if outcome.error:
            return state_after(outcome.error)
        return state_of(session, outcome.result())

    try:
        run = _cancellable_run(run_command) if has_ui else None
        run_flow_sync(run_command, run, return_type="state")
    except (Exception, PrefectSignal) as error:
        if not outcome.has_begun:
            raise unreachable(str(error).partition("\n")[0] or type(error).__name__) from None
    finally:
        session.watch_with(terminal)
        _flush(0 if is_lost or not outcome.has_begun else PATIENCE_WHEN_STOPPED)
    if is_lost:
        terminal.warn("The Prefect server stopped answering, so its page of this run is behind.")
    if not outcome.has_begun:
        raise KeyboardInterrupt  # cancelled before it began
    return outcome.result()


def _cancellable_run(command: Flow[..., Any]) -> FlowRun | None:
    """The UI has a Cancel button only for the runs of a deployment, so give the run one."""
    about = "Collects the runs from the command line. It cannot be started from here."
    with suppress(httpx.HTTPStatusError), get_client(sync_client=True) as client:
        deployment = client.create_deployment(
            client.create_flow(command), "command-line", description=about, paused=True
        )
        run = client.create_flow_run_from_deployment(deployment, state=Pending())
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


def state_of(session: Session, result: object) -> State[Any]:
    """The state of a run whose work came to its end."""
    record = session.record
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
    message = f"{counts}Root: {record.root or 'none'}"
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
