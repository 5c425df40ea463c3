"""A flow run's page in Prefect: its artifacts and its Cancel button.

One thread does all the talking, so that a slow or dead server holds up no stage.
"""

import threading
import time
from base64 import b64encode
from collections.abc import Callable
from contextlib import suppress
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas.actions import ArtifactCreate, ArtifactUpdate
from prefect.settings import PREFECT_CLIENT_MAX_RETRIES, temporary_settings

from report.charts import timeline_svg
from report.markdown import escape, markdown
from report.record import RunRecord

_TICK = 1
_REPORT_INTERVAL = 30


class RunPage:
    def __init__(self, run: UUID, on_cancel: Callable[[], None] | None = None) -> None:
        self.record: RunRecord | None = None
        self._run, self._on_cancel = run, on_cancel
        self._bars: dict[str, tuple[float, str]] = {}
        self._wanted: dict[str, tuple[str, str | float, str]] = {}
        self._sent: dict[str, tuple[UUID, tuple[str, str | float, str]]] = {}
        self._reported_stages, self._report_due = 0, 0.0
        self._closing, self._is_complete = threading.Event(), False
        self._last_try, self._has_finished = 0.0, False
        self._thread = threading.Thread(target=self._keep_current, name="run-page", daemon=True)
        self._thread.start()

    def show_progress(self, label: str, share: float, status: str) -> None:
        self._bars[label] = share, status
        # The bar is the newest stage's; a copy that runs ahead is named beside it.
        bars = dict(self._bars)
        text = "; ".join(f"{name}: {words or 'started'}" for name, (_, words) in bars.items())
        self._wanted["progress"] = "progress", 100.0 * [*bars.values()][-1][0], escape(text)

    def end_progress(self, label: str) -> None:
        self._bars.pop(label, None)

    def show_markdown(self, key: str, text: str, description: str) -> None:
        self._wanted[key] = "markdown", text, description

    def show_chart(self, key: str, svg: str, description: str) -> None:
        address = f"data:image/svg+xml;base64,{b64encode(svg.encode()).decode()}"
        self._wanted[key] = "image", address, description

    def close(self, patience: float, has_finished: bool) -> bool:
        """Send what is left. Returns whether the server took it in time."""
        self._last_try = time.monotonic() + patience
        self._has_finished = has_finished
        self._closing.set()
        self._thread.join(patience)
        return self._is_complete

    def _keep_current(self) -> None:
        # What did not arrive is sent again from here, without the client's long pauses.
        with temporary_settings({PREFECT_CLIENT_MAX_RETRIES: 0}):
            client = get_client(sync_client=True)
            while not self._closing.wait(_TICK):
                with suppress(Exception):
                    self._look_for_cancel(client)
                    if time.monotonic() > self._report_due:
                        self._draw_report()
                    self._send(client)
            while not self._is_complete and time.monotonic() < self._last_try:
                try:
                    self._draw_outcome()
                    self._send(client)
                    client.hello()  # there may have been nothing to send
                    self._is_complete = True
                except Exception:
                    time.sleep(0.2)

    def _look_for_cancel(self, client: SyncPrefectClient) -> None:
        if self._on_cancel:
            state = client.read_flow_run(self._run).state
            if state and (state.is_cancelling() or state.is_cancelled()):
                on_cancel, self._on_cancel = self._on_cancel, None
                on_cancel()

    def _draw_report(self, always: bool = False) -> None:
        record = self.record
        if record and (always or len(record.stages) > self._reported_stages):
            self._reported_stages = len(record.stages)
            self._report_due = time.monotonic() + _REPORT_INTERVAL
            self.show_markdown("timing", markdown(record), "Each stage's time, rate and limit")
            if record.stages:
                self.show_chart("timeline", timeline_svg(record), "When each stage ran")

    def _draw_outcome(self) -> None:
        if self._has_finished and "progress" in self._wanted:
            self._wanted["progress"] = "progress", 100.0, "Done"
        if self.record and self.record.status != "running":
            self._draw_report(always=True)

    def _send(self, client: SyncPrefectClient) -> None:
        for key, content in dict(self._wanted).items():
            kind, data, description = content
            if key not in self._sent:
                new = ArtifactCreate(
                    key=key, type=kind, data=data, description=description, flow_run_id=self._run
                )
                self._sent[key] = client.create_artifact(new).id, content
            elif self._sent[key][1] != content:
                artifact = self._sent[key][0]
                client.update_artifact(artifact, ArtifactUpdate(data=data, description=description))
                self._sent[key] = artifact, content
