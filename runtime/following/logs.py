"""The followed logs: which they are, and a fetch for each that waits for no other."""

import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, ExitStack, suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from threading import Semaphore

from common.errors import IngestError
from common.text import printable
from ctlog.fetching import folder_for
from ctlog.finding import Finder, open_log
from ctlog.liveness import note_liveness
from ctlog.loglist import LogInfo
from ctlog.tailing import Tail
from ctlog.web import Web
from ctmap.logs import log_key
from ctmap.ranges import Range
from report.progress import Show, Watcher
from runtime.database import explained, map_if_any
from runtime.fetching import Order, folder_to_fill, held_in_map, names_in, need_room, why_left_out
from runtime.settings import Settings

_LIST_IS_READ_AGAIN = timedelta(hours=1)
_LONGEST_PAUSE = 300  # seconds, after a log has failed again and again
_SECONDS_BETWEEN_WARNINGS = 600
_OWN_CONNECTIONS = 2
_MOST_THREADS = 1000


class Followed:
    """One log. It also is its fetch's watcher, which must not fill a log file over the years."""

    def __init__(self, log: LogInfo, watcher: Watcher) -> None:
        self.log, self._watcher = log, watcher
        self.tail: Tail | None = None
        self.job: Future[None] | None = None
        self.heads: deque[tuple[datetime, int]] = deque(maxlen=64)  # when asked, and the size
        self.error: str | None = None
        self.failures, self.next_try, self._next_warning = 0, 0.0, 0.0
        self.connections = ExitStack()

    @property
    def is_catching_up(self) -> bool:
        return bool(self.tail and self.tail.is_catching_up)

    @property
    def is_finished(self) -> bool:
        """A log that takes no more entries is fetched to its end once."""
        return bool(self.log.is_closed and self.tail and self.tail.is_whole)

    def warn(self, text: str) -> None:
        if time.monotonic() >= self._next_warning:
            self._next_warning = time.monotonic() + _SECONDS_BETWEEN_WARNINGS
            self._watcher.warn(text)

    def progress(self, label: str) -> AbstractContextManager[Show]:
        return (self._watcher if self.is_catching_up else Watcher()).progress(label)


class FollowedLogs:
    def __init__(self, settings: Settings, names: Sequence[str], period: float) -> None:
        """Refuses what is wrong before any log is asked."""
        self._settings, self._period, self._watcher = settings, period, Watcher()
        self._names, self._patterns = names_in(Order(names), settings)
        self._source = folder_to_fill(settings, Order())
        self.logs: dict[str, Followed] = {}  # by their keys
        self.unknown: dict[str, str] = {}  # names that stand for no log, with the reason
        self._listing: Future[list[LogInfo]] | None = None
        self._listed_at = datetime.min.replace(tzinfo=UTC)
        self._threads = ThreadPoolExecutor(_MOST_THREADS, "log")
        self._cores = Semaphore(settings.parse_processes)
        self._web = Web(settings.contact, settings.fetch_connections, say=self._say).__enter__()

    def begin(self, watcher: Watcher, now: datetime) -> None:
        """Names that all stand for no log are refused. A list that is away is read later."""
        self._watcher = watcher
        finder = Finder(self._web, self._settings.log_list, None, watcher.warn)
        if not self._patterns:
            finder.refuse_unless_any(self._names)
        if not self._source.is_dir():
            watcher.say(f"Creating the source {self._source}.")
            self._source.mkdir(parents=True)
        self._listing, self._listed_at = self._threads.submit(self._choose, finder, now), now
        wait([self._listing])

    def fetch(self, now: datetime, patience: float) -> None:
        """Ask each log that is not busy or resting. Those that take longer go on by themselves."""
        self._keep_list_current(now)
        started = []
        for each in self.logs.values():
            if each.job and each.job.done():
                job, each.job = each.job, None
                job.result()  # a fault of ours
            if not (each.job or each.is_finished) and time.monotonic() >= each.next_try:
                each.job = self._threads.submit(self._fetch, each)
                started.append(each.job)
        wait(started, patience)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._web.close()
        for each in self.logs.values():
            each.connections.close()

    def _keep_list_current(self, now: datetime) -> None:
        pause = timedelta(minutes=1) if self.unknown else _LIST_IS_READ_AGAIN
        if not self._listing and now - self._listed_at > pause:
            finder = Finder(self._web, self._settings.log_list)
            self._listing, self._listed_at = self._threads.submit(self._choose, finder, now), now
        if self._listing and self._listing.done():
            listing, self._listing = self._listing, None
            self._take_up({log_key(log.folder): log for log in listing.result()})

    def _choose(self, finder: Finder, now: datetime) -> list[LogInfo]:
        """While a name cannot be looked up, the logs that are followed stay so."""
        as_of, chosen, unknown = self._settings.as_of or now, list[LogInfo](), {}
        for name in (*self._names, *self._patterns):
            try:
                chosen += self._open_logs(finder, name, as_of)
            except IngestError as error:
                unknown[name] = str(error)
                if name not in self.unknown:
                    self._watcher.warn(f"{printable(name)} is not followed for now: {error}")
        self.unknown = unknown
        kept = [each.log for each in list(self.logs.values()) if unknown]
        return [log for log in (*kept, *chosen) if not (log.ends and log.ends <= as_of)]

    def _open_logs(self, finder: Finder, name: str, as_of: datetime) -> Iterator[LogInfo]:
        if name in self._names:
            yield finder.named(name)
            return
        for log in finder.matching(name):
            if not why_left_out(log, as_of):
                yield log
            else:
                with suppress(OSError):  # a log that we fetched earlier may have been retired
                    note_liveness(folder_for(log, self._source), log)

    def _take_up(self, listed: dict[str, LogInfo]) -> None:
        for key, each in list(self.logs.items()):
            if listed.get(key) != each.log:
                self.logs.pop(key).connections.close()
                if key not in listed:
                    self._say(f"{each.log.name} is closed, and no longer followed.")
        if new := [log for key, log in listed.items() if key not in self.logs]:
            self._say(f"Following {', '.join(log.name for log in new)}.")
            self.logs |= {log_key(log.folder): Followed(log, self._watcher) for log in new}

    def _fetch(self, each: Followed) -> None:
        asked = datetime.now(UTC)
        try:
            with explained():
                each.tail = each.tail or self._new_tail(each)
                each.tail.fetch(each, partial(self._in_map, each.log))
        except IngestError as error:
            self._fail(each, str(error))
        else:
            each.heads.append((asked, each.tail.size))
            each.error, each.failures = None, 0

    def _new_tail(self, each: Followed) -> Tail:
        each.connections.close()
        own = each.connections.enter_context(Web(self._settings.contact, _OWN_CONNECTIONS))
        readers = open_log(each.log, own), open_log(each.log, self._web, self._cores)
        return Tail(*readers, self._source, partial(need_room, self._settings))

    def _in_map(self, log: LogInfo) -> tuple[Range, ...]:
        with map_if_any(self._settings, Watcher()) as db:
            return held_in_map(db, log) if db else ()

    def _fail(self, each: Followed, error: str) -> None:
        each.error, each.failures = error, min(each.failures + 1, 20)
        each.next_try = time.monotonic() + min(_LONGEST_PAUSE, self._period * 2**each.failures / 4)
        if not self._web.is_closed:
            each.warn(f"{each.log.name} failed, and is asked again: {error}")

    def _say(self, text: str) -> None:
        self._watcher.say(text)
