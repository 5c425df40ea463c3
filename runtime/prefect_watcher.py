"""Showing a command's messages and progress in the flow run that it is part of."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from prefect import get_run_logger
from prefect.exceptions import MissingContextError

from ctmap.text import printable
from report.progress import Show, Watcher, progress_text
from runtime.run_page import RunPage


def log(level: int, text: str) -> None:
    get_run_logger().log(level, printable(text))


class PrefectWatcher(Watcher):
    def __init__(self, page: RunPage, inner: Watcher) -> None:
        self.page, self._inner, self._flow_logger = page, inner, get_run_logger()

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
        began = time.monotonic()
        with self._inner.progress(label) as show_inner:

            def show(done: int, total: int, unit: str) -> None:
                show_inner(done, total, unit)
                status = progress_text(done, total, unit, time.monotonic() - began)
                self.page.show_progress(label, min(1, done / total) if total else 0, status)

            self.page.show_progress(label, 0, "")
            try:
                yield show
            finally:
                self.page.end_progress(label)
