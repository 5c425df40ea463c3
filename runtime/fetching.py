"""A fetch of several logs: choosing them, sharing hosts and workers, and what came of each."""

import shutil
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from contextvars import copy_context
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from threading import Semaphore
from typing import Any, Self

from common.errors import IngestError, Refused
from common.text import count_text, printable, size_text, time_text
from ctlog.errors import LogError
from ctlog.fetching import Fetched, fetch_log, folder_for, has_position
from ctlog.finding import Finder, open_log
from ctlog.gaps import Wish
from ctlog.liveness import note_liveness
from ctlog.loglist import LogInfo
from ctlog.store import FolderBusy
from ctlog.web import Web
from ctmap.ranges import Range, merged
from db import ledger
from db.connection import Database
from report.progress import Watcher
from runtime.database import map_if_any
from runtime.folder_checks import source_of
from runtime.settings import Settings
from storage.source import is_remote

ALL = "all"  # in the setting `fetch`
_LOGS_AT_ONCE = 4


@dataclass(frozen=True)
class Order:
    """With no names and no `all_logs`, the setting `fetch` names the logs."""

    names: Sequence[str] = ()
    all_logs: bool = False
    wish: Wish = Wish()  # noqa: RUF009
    key: Path | None = None
    is_scheduled: bool = False  # nobody is there to correct a name, or to look at a new folder


class Fetch:
    def __init__(self, settings: Settings, order: Order, watcher: Watcher) -> None:
        """Refuses what is wrong before any log is asked."""
        self._settings, self._order, self.watcher = settings, order, watcher
        self._names, self._patterns = names_in(order, settings)
        self.source = folder_to_fill(settings, order)
        self.results: list[Fetched] = []
        self._logs: dict[str, tuple[LogInfo, Fetched]] = {}
        self._in_map: dict[str, tuple[Range, ...]] = {}
        self._began, self._exit = time.monotonic(), ExitStack()

    def __enter__(self) -> Self:
        settings = self._settings
        self._web = Web(settings.contact, settings.fetch_connections, say=self._say)
        self._cores = Semaphore(settings.parse_processes)
        self._exit.enter_context(self._web)
        return self

    def __exit__(self, *_: object) -> None:
        self._exit.close()

    def choose_logs(self) -> None:
        settings = self._settings
        finder = Finder(self._web, settings.log_list, self._order.key, self.watcher.warn)
        if not (self._order.is_scheduled or self._patterns):
            finder.refuse_unless_any(self._names)
        for name in self._names:
            try:
                self._choose(finder.named(name))
            except IngestError as error:
                self.results.append(result := Fetched(printable(name)))
                self._fail(result, str(error))
        for log in (log for pattern in self._patterns for log in finder.matching(pattern)):
            if reason := why_left_out(log, settings.as_of or datetime.now(UTC)):
                self.results.append(Fetched(log.name, log.url, status="skipped", error=reason))
                with suppress(OSError):  # a log that we fetched earlier may have been retired
                    note_liveness(folder_for(log, self.source), log)
            else:
                self._choose(log)
        if not self.results:
            raise Refused("The log list has no log that can be read.")
        if self._logs and not self.source.is_dir():
            self._say(f"Creating the source {self.source}.")
            try:
                self.source.mkdir(parents=True)
            except OSError as error:
                raise Refused(f"Cannot create {self.source}: {error.strerror}.") from None
        self._ask_the_map()

    def each_log(self, step: Callable[["Fetch", str], object]) -> None:
        """Call `step`, which calls `take`, for a few logs at a time."""

        def apart(url: str) -> None:
            try:
                step(self, url)
            except IngestError as error:
                self._fail(self._logs[url][1], str(error))

        with ThreadPoolExecutor(_LOGS_AT_ONCE, "log") as threads:
            try:
                calls = [threads.submit(copy_context().run, apart, url) for url in self._logs]
                while wait(calls, 0.2).not_done:
                    pass  # a signal that reaches another thread does not end a wait
            except BaseException:
                threads.shutdown(wait=False, cancel_futures=True)
                self._web.close()
                raise
        for call in calls:
            call.result()  # even a fault of ours lets the other logs finish

    def take(self, url: str) -> None:
        log, result = self._logs[url]
        try:
            reader = open_log(log, self._web, self._cores)
            wish = replace(self._order.wish, in_map=self._in_map.get(url, ()))
            check = partial(need_room, self._settings)
            fetch_log(reader, self.source, wish, result, self.watcher, check)
        except FolderBusy as busy:
            if not self._order.is_scheduled:
                raise
            result.status, result.error = "skipped", str(busy)
        except OSError as error:
            place = error.filename or self.source
            raise LogError(f"Cannot use {place}: {error.strerror}.") from None

    def name_of(self, url: str) -> str:
        return self._logs[url][0].name

    @property
    def error(self) -> str | None:
        failed = [f"{each.name}: {each.error}" for each in self.results if each.status == "failed"]
        more = [f"{len(failed) - 3} more logs failed."] if len(failed) > 3 else []
        return " ".join([*failed[:3], *more]) or None

    @property
    def outcome(self) -> str:
        fetched = [each for each in self.results if each.entries]
        if not fetched:
            return "Nothing was fetched." if self.error else "Nothing new."
        entries, size = (sum(getattr(e, name) for e in fetched) for name in ("entries", "bytes"))
        return (
            f"Fetched and proved {entries:,} {'entry' if entries == 1 else 'entries'} of "
            f"{count_text(len(fetched), 'log')} ({size_text(size)})."
        )

    def as_json(self) -> dict[str, Any]:
        return {
            "command": "fetch",
            "status": "failed" if self.error else "done",
            "error": self.error,
            "source": str(self.source),
            "seconds": round(time.monotonic() - self._began, 3),
            "entries": sum(each.entries for each in self.results),
            "rejected": sum(each.rejected for each in self.results),
            "logs": [asdict(each) for each in self.results],
        }

    def _choose(self, log: LogInfo) -> None:
        if log.url not in self._logs:
            if log.names_itself:
                self._say(f"{log.monitoring_url} calls itself {log.url}, which names its folder.")
            self._logs[log.url] = log, Fetched(log.name, log.url)
            self.results.append(self._logs[log.url][1])

    def _ask_the_map(self) -> None:
        """After a restore, or with a new source, only the map knows how far a log was read."""
        if self._order.wish.first is not None or self._order.wish.gaps:
            return
        new = []
        for log, _ in self._logs.values():
            with suppress(OSError, LogError):  # the log's own fetch reports it
                new += [] if has_position(folder_for(log, self.source)) else [log]
        if not new:
            return
        try:
            with map_if_any(self._settings, self.watcher) as db:
                for log in new:
                    if db and (held := held_in_map(db, log)):
                        self._in_map[log.url] = held
                        self._say(
                            f"{log.name}: the map has it up to entry {held[-1][1]:,}, so the fetch "
                            "goes on from there. --gaps also fetches what the source lacks."
                        )
        except IngestError as error:
            self.watcher.warn(
                f"The map cannot say where to go on, so new folders start at 0. {error}"
            )

    def _fail(self, result: Fetched, error: str) -> None:
        result.status, result.error = "failed", error
        if len(self.results) > 1 and not self._web.is_closed:  # the others may take days
            self.watcher.warn(f"{result.name} failed: {error}")

    def _say(self, text: str) -> None:
        self.watcher.say(text)


def need_room(settings: Settings, folder: Path) -> None:
    if (free := shutil.disk_usage(folder).free) < settings.keep_free:
        raise LogError(
            f"Stopped before the disk of {folder} fills: {size_text(free)} are left, and "
            f"keep_free is {size_text(settings.keep_free)}. Make room, and fetch again."
        )


def held_in_map(db: Database, log: LogInfo) -> tuple[Range, ...]:
    entries = ledger.entries(db, log.folder).values()
    return tuple(merged(each for entry in entries if entry.trusted for each in entry.ranges))


def names_in(order: Order, settings: Settings) -> tuple[list[str], list[str]]:
    """The names of single logs, and the patterns that stand for several of the list."""
    first, last = order.wish.first, order.wish.last
    if order.names and order.all_logs:
        raise Refused("Name logs or give --all, not both.")
    if first is not None and last is not None and first > last:
        raise Refused(f"--first is {first:,}, which is after --last.")
    if order.key and len(order.names) != 1:
        raise Refused("--key is one log's key. Name that log alone, by its URL or its archive.")
    if not (given := [ALL] if order.all_logs else order.names or settings.fetch):
        raise Refused("Name a log, or give --all, or put the logs' names in the setting fetch.")
    names = ["*" if name == ALL else name for name in given]
    return [name for name in names if "*" not in name], [name for name in names if "*" in name]


def folder_to_fill(settings: Settings, order: Order) -> Path:
    if is_remote(place := source_of(settings)):
        raise Refused("A fetch writes into the source, so that must be on this machine.")
    source = Path(place).absolute()
    if order.is_scheduled and not source.is_dir():
        raise Refused(
            f"The source {source} does not exist. If its disk is mounted, create the folder: "
            "a schedule never does, so that it cannot fill the wrong disk."
        )
    if (source / "bundled").is_dir():
        raise Refused(f"{source} is itself a server folder. Give its parent as --source.")
    return source


def why_left_out(log: LogInfo, as_of: datetime) -> str | None:
    if log.ends and log.ends <= as_of:
        return f"Its certificates expired before {time_text(as_of)}."
    if log.is_test:
        return "It is a test log. To fetch it all the same, name it."
    if log.state in ("retired", "rejected"):
        return f"It is {log.state}. To fetch it all the same, name it."
    return None
