"""A flow run's page in Prefect: its artifacts, and its Cancel and Pause buttons.

Prefect's own artifact functions wait for the server. Here one thread does all the talking, so that
a slow or dead server holds up no stage.
"""

import signal
import threading
import time
from base64 import b64encode
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas.actions import ArtifactCreate, ArtifactUpdate
from prefect.client.schemas.filters import ArtifactFilter
from prefect.context import FlowRunContext, get_settings_context
from prefect.settings import PREFECT_CLIENT_MAX_RETRIES, temporary_settings
from prefect.states import Running

from common.text import time_text
from report.charts import timeline_svg
from report.formats.markdown import escape, markdown
from report.record import RunRecord

_TICK = 1
_SECONDS_BETWEEN_REPORTS = 10
_KEYS = {"progress", "timing", "timeline", "scrub", "disk-speed", "ingest-speed", "ingest-chart"}
_FROM_THE_COMMIT_ON = ("commit", "ledger", "tidy", "wind up")
_RELOAD = "Reload the page to renew this. The Logs tab follows the run by itself."
NO_PAUSE = (
    "Pause is refused, and the run goes on: a paused run would keep the map locked. To halt the "
    "work, switch off the schedule and Cancel the run, which loses nothing."
)


class RunPage:
    def __init__(self, run: UUID, obeys_cancel: bool = True) -> None:
        self.record: RunRecord | None = None
        self.warn: Callable[[str], None] = lambda text: None
        self._run, self._obeys_cancel = run, obeys_cancel
        self._bars: dict[str, tuple[float, str]] = {}
        self._wanted: dict[str, tuple[str, str | float, str]] = {}
        self._sent: dict[str, tuple[UUID, tuple[str, str | float, str]]] = {}
        self._is_cleared, self._report_due = False, 0.0
        self._closing, self._is_complete = threading.Event(), False
        self._last_try, self._has_finished = 0.0, False
        self._settings = get_settings_context().model_copy()  # a new thread would not inherit them
        if context := FlowRunContext.get():
            # Prefect's engine would end the run at its next task, even once Pause is taken back.
            vars(context.flow_run_suspension_request)["get_state"] = lambda: None
        self._thread = threading.Thread(target=self._keep_current, name="run-page", daemon=True)
        self._thread.start()

    def show_progress(self, label: str, share: float, status: str) -> None:
        self._bars[label] = share, status
        self._draw_progress(dict(self._bars))

    def end_progress(self, label: str, status: str | None) -> None:
        """A stage that was cut short has no `status`."""
        share, _ = self._bars.pop(label, (0, ""))
        last = (1, status) if status else (share, f"{share:.0%}")
        self._draw_progress(dict(self._bars) or {label: last})

    def _draw_progress(self, bars: dict[str, tuple[float, str]]) -> None:
        """The bar is the newest stage's. A copy that runs ahead is named beside it."""
        text = "; ".join(f"{name}: {words or 'started'}" for name, (_, words) in bars.items())
        self._wanted["progress"] = "progress", 100.0 * [*bars.values()][-1][0], escape(text)

    def show_markdown(self, key: str, text: str, description: str) -> None:
        self._wanted[key] = "markdown", text, description

    def show_chart(self, key: str, svg: str, description: str) -> None:
        address = f"data:image/svg+xml;base64,{b64encode(svg.encode()).decode()}"
        # An image artifact would print this address across the page.
        self.show_markdown(key, f"![{description}]({address})", description)

    def close(self, patience: float, has_finished: bool) -> bool:
        """Send what is left. Returns whether the server took it in time."""
        self._last_try = time.monotonic() + patience
        self._has_finished = has_finished
        self._closing.set()
        self._thread.join(patience)
        return self._is_complete

    def _keep_current(self) -> None:
        # What did not arrive is sent again from here, without the client's long pauses.
        with self._settings, temporary_settings({PREFECT_CLIENT_MAX_RETRIES: 0}):
            client = get_client(sync_client=True)
            while not self._closing.wait(_TICK):
                with suppress(Exception):
                    self._heed_buttons(client)
                    is_due = time.monotonic() > self._report_due
                    if is_due and self.record and _has_news(self.record):
                        self._draw_report(_as_of_now(self.record))
                    self._send(client)
            while not self._is_complete and time.monotonic() < self._last_try:
                try:
                    self._draw_outcome()
                    self._send(client)
                    client.hello()  # there may have been nothing to send
                    self._is_complete = True
                except Exception:
                    time.sleep(0.2)

    def _heed_buttons(self, client: SyncPrefectClient) -> None:
        """From a commit on, Cancel waits for the next piece of work. There may be none."""
        stages = self.record.stages if self.record else []
        state = client.read_flow_run(self._run).state
        if state and state.is_paused():
            client.set_flow_run_state(self._run, Running(message=NO_PAUSE), force=True)
            self.warn(NO_PAUSE)
        if not self._obeys_cancel:
            return
        is_ending = self._closing.is_set() or (stages and stages[-1].name in _FROM_THE_COMMIT_ON)
        if state and (state.is_cancelling() or state.is_cancelled()) and not is_ending:
            self._obeys_cancel = False
            self.warn("The run was cancelled in Prefect.")
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)

    def _draw_report(self, record: RunRecord) -> None:
        self._report_due = time.monotonic() + _SECONDS_BETWEEN_REPORTS
        text = markdown(record)
        if record.status == "running":  # Prefect's UI reads an artifact only once
            text = f"As of {time_text(record.ended)}. {_RELOAD}\n\n{text}"
        self.show_markdown("timing", text, "Each stage's time, rate and limit")
        if not record.following:
            self.show_chart("timeline", timeline_svg(record), "When each stage ran")

    def _draw_outcome(self) -> None:
        if bar := self._wanted.get("progress"):
            stopped = bar[1], f"Stopped at {bar[2].removeprefix('Stopped at ')}"
            self._wanted["progress"] = (
                "progress",
                *((100.0, "Done") if self._has_finished else stopped),
            )
        # The UI shows a key's newest artifact, which a run without work must not replace.
        if self.record and _has_news(self.record):
            self._draw_report(self.record)

    def _send(self, client: SyncPrefectClient) -> None:
        if not self._is_cleared:  # Retry uses the same page again
            ours = ArtifactFilter.model_validate({"flow_run_id": {"any_": [self._run]}})
            for old in client.read_artifacts(artifact_filter=ours):
                if old.key in _KEYS:
                    client.delete_artifact(old.id)
            self._is_cleared = True
        for key, (kind, data, description) in dict(self._wanted).items():
            if key == "progress" and not self._closing.is_set():
                description = f"{description}. {_RELOAD}"
            content = kind, data, description
            if key not in self._sent:
                new = ArtifactCreate(
                    key=key, type=kind, data=data, description=description, flow_run_id=self._run
                )
                self._sent[key] = client.create_artifact(new).id, content
            elif self._sent[key][1] != content:
                artifact = self._sent[key][0]
                client.update_artifact(artifact, ArtifactUpdate(data=data, description=description))
                self._sent[key] = artifact, content


def _has_news(record: RunRecord) -> bool:
    return bool(record.work or record.following)


def _as_of_now(record: RunRecord) -> RunRecord:
    """A record's times move only when a stage makes progress."""
    record = record.model_copy(deep=True)
    record.seconds = (datetime.now(UTC) - record.started).total_seconds()
    for stage in record.stages:
        stage.seconds = record.seconds - stage.start if stage.running else stage.seconds
    return record
