"""Showing a command's messages and progress in the flow run that it is part of."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from prefect import State, get_run_logger
from prefect.exceptions import MissingContextError
from prefect.runtime import flow_run

from common.errors import IngestError
from common.text import printable
from report.progress import Show, Watcher, finished_text, progress_text
from runtime.prefect.run_page import RunPage

_SECONDS_BETWEEN_LINES = 10
# Prefect's lines about each task. A run gives the reason for a retry in its own words.
_CHATTER = (
    "Finished in state",
    "Crash detected",
    "Running hook",
    "Hook ",
    "Task run failed with %s",
)

_ended_runs: set[str] = set()


def log(level: int, text: str) -> None:
    get_run_logger().log(level, printable(text))


def last_word(state: State[Any]) -> State[Any]:
    """End the run's log with the message of its final state."""
    log(logging.ERROR if state.is_failed() else logging.INFO, state.message or str(state.name))
    _ended_runs.add(str(flow_run.id))
    return state


def _is_news(line: logging.LogRecord) -> bool:
    """Prefect would follow a refusal or a Cancel with tracebacks. Real faults keep theirs."""
    if str(getattr(line, "flow_run_id", None)) in _ended_runs:
        return False
    if line.exc_info and isinstance(line.exc_info[1], IngestError):
        return False
    return not (line.name == "prefect.task_runs" and str(line.msg).startswith(_CHATTER))


for _logger in ("prefect.flow_runs", "prefect.task_runs"):
    logging.getLogger(_logger).addFilter(_is_news)


class PrefectWatcher(Watcher):
    def __init__(self, page: RunPage, inner: Watcher) -> None:
        self.page, self._inner, self._flow_logger = page, inner, get_run_logger()
        page.warn = self.warn

    def say(self, text: str) -> None:
        self._inner.say(text)
        self._log(logging.INFO, text)

    def warn(self, text: str) -> None:
        self._inner.warn(text)
        self._log(logging.WARNING, text)

    def _log(self, level: int, text: str) -> None:
        try:
            log(level, text)
        except MissingContextError:  # a thread that a stage started
            self._flow_logger.log(level, printable(text))

    @contextmanager
    def progress(self, label: str) -> Iterator[Show]:
        began = logged = time.monotonic()
        last, finished = (0, ""), None
        with self._inner.progress(label) as show_inner:

            def show(done: int, total: int, unit: str) -> None:
                nonlocal logged, last
                last = done, unit
                show_inner(done, total, unit)
                status = progress_text(done, total, unit, time.monotonic() - began)
                self.page.show_progress(label, min(1, done / total) if total else 0, status)
                if status and time.monotonic() > logged + _SECONDS_BETWEEN_LINES:
                    logged = time.monotonic()
                    self._log(logging.INFO, f"{label}: {status}")

            self._log(logging.INFO, f"{label}: started")
            self.page.show_progress(label, 0, "")
            try:
                yield show
                finished = finished_text(*last, time.monotonic() - began)
            finally:
                self.page.end_progress(label, finished)
        self._log(logging.INFO, f"{label}: {finished}")
