"""Showing a command's messages, progress and stages in the flow run that it is part of."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Generic, TypeVar

from prefect import get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.exceptions import MissingContextError

from ctmap.text import printable
from report.progress import Show, Watcher, progress_text
from runtime.run_page import RunPage

T = TypeVar("T")


class Outcome(Generic[T]):
    """What some work gave or raised, kept apart from whatever befalls Prefect around it."""

    def __init__(self, work: Callable[[], T]) -> None:
        self._work, self.has_begun = work, False
        self.error: BaseException | None = None

    def produce(self) -> None:
        self.has_begun = True
        try:
            self._result = self._work()
        except BaseException as error:
            self.error = error
            raise

    def result(self) -> T:
        if self.error:
            raise self.error
        return self._result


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

    def as_task(self, name: str, label: str, work: Callable[[], T]) -> T:
        # The result stays out of Prefect's hands: it would walk and copy all of it.
        outcome = Outcome(work)

        @task(
            name=name,
            task_run_name=lambda: printable(label),
            cache_policy=NO_CACHE,
            persist_result=False,
            retries=0,
        )
        def run_stage() -> None:
            outcome.produce()

        with suppress(Exception):
            run_stage()
        return outcome.result() if outcome.has_begun else work()
