"""Starting the deployments' runs for `ingest serve`: one at a time, each in a process of its own.

Prefect's runner would make up for every missed scheduled run, leave its runs behind after
kill -9, and end them when the server is away for a while.
"""

import os
import signal
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from subprocess import Popen, TimeoutExpired
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import DeploymentFilter, FlowRunFilter
from prefect.client.schemas.objects import FlowRun
from prefect.client.schemas.responses import SetStateStatus
from prefect.exceptions import ObjectNotFound
from prefect.states import Cancelled, Crashed, Pending

from common.tether import start_tethered
from common.text import printable
from report.progress import Watcher
from runtime.prefect.flow_run import COMMAND_LINE, insist_on

_SECONDS_TO_STOP = 30  # a stopped run still starts the map server again, if it may
_SECONDS_TO_CANCEL = 60  # a run looks for Cancel itself, but finishes a commit first
_SECONDS_OF_A_GOOD_RUN = 300  # a kept run that ends sooner is started again ever more slowly
_OF_BUTTONS = ["CANCELLING", "PAUSED"]


class Dispatcher:
    def __init__(
        self,
        client: SyncPrefectClient,
        deployments: Mapping[UUID, str],
        environment: Mapping[str, str],
        log: Path,
        watcher: Watcher,
    ) -> None:
        self._client, self._deployments, self._watcher = client, deployments, watcher
        self._environment, self._log = environment, log
        self._current: tuple[FlowRun, Popen[bytes]] | None = None
        self._kill_at: float | None = None
        self._cancelled_at: float | None = None
        self._kept: tuple[UUID, dict[str, str]] | None = None
        self._start_again_at: float | None = None
        self._started_at = self._pause = 0.0

    def keep_going(self, deployment: UUID, parameters: Mapping[str, str]) -> None:
        """Start a run of it, and another whenever one ends that was not cancelled."""
        self._kept, self._start_again_at = (deployment, dict(parameters)), 0

    def close_abandoned(self) -> None:
        """Runs of an earlier `ingest serve` that was killed would show as running for ever."""
        self._undo_late_clicks()
        unfinished = {
            "deployment_id": {"any_": list(self._deployments)},
            "state": {"type": {"any_": ["PENDING", "RUNNING", "CANCELLING"]}},
        }
        for run in self._client.read_flow_runs(
            flow_run_filter=FlowRunFilter.model_validate(unfinished)
        ):
            message = "`ingest serve` ended during this run. Nothing is lost."
            self._client.set_flow_run_state(run.id, Crashed(message=message), force=True)

    def start_soon(self, deployment: UUID) -> None:
        """Unless a run of it is due anyway, as one that the schedule missed."""
        if all(run.deployment_id != deployment for run in self._due_runs()):
            self._client.create_flow_run_from_deployment(deployment)

    def step(self) -> bool:
        """Returns whether a run has ended. Can be repeated after an error."""
        has_ended = False
        if self._current:
            self._follow(*self._current)
            has_ended = not self._current
        self._undo_late_clicks()
        due = self._due_runs()
        is_time = self._start_again_at is not None and time.monotonic() >= self._start_again_at
        if self._kept and is_time and not (due or self._current):
            deployment, parameters = self._kept
            self._client.create_flow_run_from_deployment(deployment, parameters=parameters)
            due = self._due_runs()
        if due and not self._current:
            self._start(due[0])
        return has_ended

    def stop(self) -> None:
        if self._current:
            run, process = self._current
            self._interrupt(process)
            with suppress(TimeoutExpired):
                process.wait(_SECONDS_TO_STOP)
            process.kill()
            process.wait()
            with suppress(Exception):  # else the next start closes it
                self._follow(run, process)

    def _undo_late_clicks(self) -> None:
        """The UI forces Cancelling or Paused on a run that ended while its page was open."""
        names = {"name": {"any_": [*self._deployments.values(), COMMAND_LINE]}}
        clicked = {"state": {"type": {"any_": _OF_BUTTONS}}}
        for run in self._client.read_flow_runs(
            flow_run_filter=FlowRunFilter.model_validate(clicked),
            deployment_filter=DeploymentFilter.model_validate(names),
        ):
            states = sorted(self._client.read_flow_run_states(run.id), key=lambda s: s.timestamp)
            earlier = [state for state in states if state.type not in _OF_BUTTONS]
            if earlier and earlier[-1].is_final():
                insist_on(earlier[-1], run)

    def _due_runs(self) -> list[FlowRun]:
        """Oldest first. Of the scheduled runs that a deployment missed, the newest stays."""
        found = self._client.get_scheduled_flow_runs_for_deployments(
            list(self._deployments), scheduled_before=datetime.now(UTC)
        )
        due = sorted(found, key=lambda run: run.next_scheduled_start_time or datetime.now(UTC))
        newest = {run.deployment_id: run.id for run in due if run.auto_scheduled}
        kept = []
        for run in due:
            if run.auto_scheduled and run.id != newest[run.deployment_id]:
                self._client.delete_flow_run(run.id)
            else:
                kept.append(FlowRun.model_validate(run, from_attributes=True))
        return kept

    def _start(self, run: FlowRun) -> None:
        if self._client.set_flow_run_state(run.id, Pending()).status != SetStateStatus.ACCEPT:
            return
        own = {"PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "INFO"}
        with self._log.open("w") as log:
            process = start_tethered(
                [sys.executable, "-P", "-m", "flows.deployments", str(run.id)],
                stdout=log,
                stderr=log,
                env={**os.environ, **self._environment, **own},
            )
        self._current, self._kill_at, self._cancelled_at = (run, process), None, None
        self._started_at = time.monotonic()
        self._watcher.say(f"{self._name(run)}: started.")

    def _follow(self, run: FlowRun, process: "Popen[bytes]") -> None:
        status = process.poll()  # first: a run that has ended has also sent its state
        try:
            state = self._client.read_flow_run(run.id).state or Pending()
        except ObjectNotFound:
            state = Cancelled(message="The run was deleted.")
            self._cancelled_at = time.monotonic() - _SECONDS_TO_CANCEL
        if status is None:
            if state.is_cancelling() or state.is_cancelled():
                self._cancelled_at = self._cancelled_at or time.monotonic()
                if time.monotonic() >= self._cancelled_at + _SECONDS_TO_CANCEL:
                    self._interrupt(process)
            return
        if not (state.is_final() or state.is_paused()):  # a suspended run can be resumed
            if self._kill_at or state.is_cancelling():
                state = Cancelled(message="Stopped. Nothing is lost.")
            else:
                log = printable(str(self._log))
                state = Crashed(
                    message=f"Its process ended with status {status} and reported no result. "
                    f"Look at `ingest report` and {log}."
                )
            self._client.set_flow_run_state(run.id, state, force=True)
        self._current, now = None, time.monotonic()
        was_brief = now - self._started_at < _SECONDS_OF_A_GOOD_RUN
        self._pause = min(2 * self._pause + 1, _SECONDS_OF_A_GOOD_RUN) if was_brief else 0
        is_cancelled = state.is_cancelled() and self._was_cancelled_in_prefect(run)
        self._start_again_at = None if is_cancelled else now + self._pause
        self._watcher.say(f"{self._name(run)}: {state.name}. {state.message or ''}".strip())

    def _was_cancelled_in_prefect(self, run: FlowRun) -> bool:
        """A run that a stray signal has stopped also ends as cancelled."""
        with suppress(ObjectNotFound):
            states = self._client.read_flow_run_states(run.id)
            return bool(self._cancelled_at) or any(each.is_cancelling() for each in states)
        return True

    def _interrupt(self, process: "Popen[bytes]") -> None:
        if not self._kill_at:
            self._kill_at = time.monotonic() + _SECONDS_TO_STOP
            process.send_signal(signal.SIGINT)
        elif time.monotonic() > self._kill_at:
            process.kill()

    def _name(self, run: FlowRun) -> str:
        assert run.deployment_id
        return self._deployments[run.deployment_id]
