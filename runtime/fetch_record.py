"""How a fetch ended. Runs go on succeeding after fetches stop, so it must be heard of itself."""

from collections.abc import Iterator
from contextlib import contextmanager

from report.progress import Watcher
from report.record import RunRecord
from runtime.health import FETCHES
from runtime.monitor import after_run
from runtime.recorder import Recorder
from runtime.settings import Settings


class _FetchRecorder(Recorder):
    records = FETCHES  # apart from the runs, which `ingest report` compares


@contextmanager
def recorded_fetch(settings: Settings, watcher: Watcher) -> Iterator[RunRecord]:
    """It has failed if it raises, or if the record is given an error."""
    recorder = _FetchRecorder("fetch", settings, watcher)
    recorder.save()
    try:
        yield recorder.record
    except BaseException as error:
        recorder.end(error)
        raise
    finally:
        recorder.end()
        after_run(settings, recorder.record, watcher.warn)
