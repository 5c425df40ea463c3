"""Copying a wave's bundles, and the next wave's while this one is ingested."""

import contextvars
import threading
from concurrent.futures import Future, ThreadPoolExecutor

from ctmap.logs import Bundle
from planning.space import PlannedWave
from stages.copy import copy
from stages.stage import Context


class Copier:
    def __init__(self, context: Context, streams: int | None) -> None:
        self._context, self._streams = context, streams
        self._thread, self._stop = ThreadPoolExecutor(1, "prefetch"), threading.Event()
        self._ahead: Future[None] | None = None
        self._outcomes: dict[tuple[str, Bundle], str | None] = {}  # why a copy failed

    def __enter__(self) -> "Copier":
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.shutdown()

    def copy(self, wave: PlannedWave, number: int) -> dict[str, str]:
        """Have the wave's copies in place. Gives the bundles that failed, with the reason."""
        self.start(wave, number)
        self.wait()
        outcomes = ((b, self._outcomes.get((wave.backlog.log.location, b))) for b in wave.bundles)
        return {bundle.name: reason for bundle, reason in outcomes if reason}

    def start(self, wave: PlannedWave, number: int) -> None:
        # With the caller's variables, the copy is a task of the same flow run.
        self._ahead = self._thread.submit(contextvars.copy_context().run, self._copy, wave, number)

    def wait(self) -> None:
        if ahead := self._ahead:
            self._ahead = None
            ahead.result()

    def _copy(self, wave: PlannedWave, number: int) -> None:
        log, store = wave.backlog.log, wave.backlog.store
        bundles = [each for each in wave.bundles if (log.location, each) not in self._outcomes]
        if store and bundles:
            about = self._context.about(log.name, number)
            failed = copy(about, log, bundles, store, self._streams, self._stop)
            self._outcomes |= {(log.location, each): failed.get(each.name) for each in bundles}
            wave.backlog.uncopied.difference_update(bundles)
