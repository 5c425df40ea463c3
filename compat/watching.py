"""`Watcher.as_task`, through which the first release passed each stage."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

import psutil

from db.journal import Wave
from report.progress import Watcher
from report.record import OVERHEAD
from runtime.recorder import step_label
from runtime.run import Run
from stages.meter import Meter


class RunWithTaskHook(Run):
    """A stage is a block now, so the hook gets a stand-in that begins and ends with it."""

    @contextmanager
    def timed(
        self, name: str, wave: Wave | None = None, mysql: psutil.Process | None = None
    ) -> Iterator[Meter]:
        if name in OVERHEAD or type(self.watcher).as_task is Watcher.as_task:
            with super().timed(name, wave, mysql) as meter:
                yield meter
            return
        may_begin, ended = Event(), Future[None]()

        def stand_in() -> None:
            may_begin.set()
            ended.result()

        with ThreadPoolExecutor(1) as thread:
            hook = thread.submit(self.watcher.as_task, name, step_label(name, wave), stand_in)
            hook.add_done_callback(lambda _: may_begin.set())
            try:
                may_begin.wait()
                with super().timed(name, wave, mysql) as meter:
                    yield meter
            except BaseException as error:
                ended.set_exception(error)
                raise
            ended.set_result(None)
            hook.result()
