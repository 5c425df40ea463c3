"""Fetching one log into its server folder."""

import errno
import random
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol

from common.text import count_text
from ctlog import publishing
from ctlog.errors import LogError, NotProved
from ctlog.gaps import Wish, lacking
from ctlog.heads import Head
from ctlog.liveness import note_liveness
from ctlog.loglist import LogInfo
from ctlog.publishing import Publisher
from ctlog.reader import LogReader, Span
from ctlog.rows import Piece
from ctlog.store import Store, head_summary
from ctmap.logs import bundle_folders, folders_named, log_in
from ctmap.ranges import Range, count_of, merged

_MOST_UNBOUND = 1000  # in one bundle; more are the fault of the server, not of the entries
_ASKED_AGAIN, _LISTED = 20, 100


class Watcher(Protocol):
    def warn(self, text: str) -> None: ...
    def progress(self, label: str) -> AbstractContextManager[Callable[[int, int, str], None]]: ...


@dataclass
class Fetched:
    """What became of one log. It is filled in on the way, so it is right after an error too."""

    name: str
    url: str | None = None
    folder: str | None = None
    status: Literal["done", "unchanged", "skipped", "failed"] = "unchanged"
    head: dict[str, Any] | None = None
    entries: int = 0
    ranges: list[Range] = field(default_factory=list)
    bundles: list[str] = field(default_factory=list)
    bytes: int = 0
    rejected: int = 0
    rejected_entries: list[dict[str, Any]] = field(default_factory=list)  # the first hundred
    cut_chains: int = 0  # rows that lack issuers which the log names
    error: str | None = None  # or why it is skipped


def folder_for(log: LogInfo, source: Path) -> Path:
    """The folder that the source has for this log, however it is spelled, or else a new one."""
    named = folders_named(sorted(each.name for each in source.iterdir() if each.is_dir()), log.url)
    ours = [name for name in named if (source / name / "proofs").is_dir()]
    return source / next(iter(ours or named), log.folder)


def has_position(folder: Path) -> bool:
    """Whether the folder tells where a fetch goes on."""
    log, state = log_in(folder, loose=False) if folder.is_dir() else None, Store(folder).state
    return bool((log and log.bundles) or (state and (state.bundles or state.publishing)))


def _made(folder: Path) -> Path:
    try:
        folder.mkdir(exist_ok=True)
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
        # exFAT, NTFS and file shares cannot hold the colon, and the log is the same without it.
        folder = folder.with_name(folder.name.replace(":", "", 1))
        folder.mkdir(exist_ok=True)
    return folder


def store_for(log: LogInfo, source: Path) -> Store:
    store = Store(folder := _made(folder_for(log, source)))
    if log.names_itself and not store.state and bundle_folders(folder):
        raise LogError(
            f"It calls itself {log.url}, and {folder} holds bundles of that log. To add to them, "
            "name it in a --log-list, with both of its URLs."
        )
    return store


def fetch_log(
    reader: LogReader,
    source: Path,
    wish: Wish,
    result: Fetched,
    watcher: Watcher,
    need_room: Callable[[Path], None] = lambda folder: None,
) -> None:
    """`need_room` is called before each bundle, and raises if the disk is too full."""
    log = reader.log
    store = store_for(log, source)
    result.folder = store.server_folder.name
    with store.locked(log):
        note_liveness(store.server_folder, log)
        # What a crash left is put in order even if the log is away.
        publisher = Publisher(store, need_room) if store.state else None
        result.head = head_summary(head := store.advance(reader))
        publisher = publisher or Publisher(store, need_room)
        LogFetch(reader, store, publisher, head, result, watcher).take(wish)


class LogFetch:
    """One fetch up to one head. The store is locked."""

    def __init__(
        self,
        reader: LogReader,
        store: Store,
        publisher: Publisher,
        head: Head,
        result: Fetched,
        watcher: Watcher,
    ) -> None:
        assert store.state
        self._reader, self._store, self._state = reader, store, store.state
        self._publisher, self._head, self._result, self._watcher = publisher, head, result, watcher
        self._unbound: list[str] = []
        self._warned: set[object] = set()

    def take(self, wish: Wish) -> None:
        try:
            if wish.reached is None:
                unbound = self._state.unbound  # a random few, so that each gets its turn
                count = len(unbound) if wish.gaps else min(len(unbound), _ASKED_AGAIN)
                self._ask_again(sorted(random.sample(unbound, count)))
            if ranges := self._lacking(wish):
                if not self._reader.has_chains:
                    self._warn("The archive has no issuer/ folder, so its rows have no chains.")
                with self._watcher.progress(f"fetch {self._result.name}") as show:
                    total = self._result.entries + count_of(ranges)
                    for first, last in ranges:
                        self._take_range(first, last, lambda done: show(done, total, "entries"))
        finally:
            self._publisher.discard()
        if self._unbound:
            raise NotProved(
                f"{count_text(len(self._unbound), 'row')} could not be bound to what the log "
                f"signed, such as {self._unbound[0]}. Each is written as a rejected row, and the "
                "next fetch asks for it again."
            )

    def _lacking(self, wish: Wish) -> list[Range]:
        if wish.reached is not None:
            return merged([(wish.reached, self._head.size - 1)])
        folder = self._store.server_folder
        log = log_in(folder, loose=False)
        if wish.first is not None and wish.first >= self._head.size:
            self._warn(f"--first is past the log's end: it has {self._head.size:,} entries.")
        with self._reading(wish) as show:
            return lacking(folder, log.bundles if log else (), self._state, wish, self._warn, show)

    @contextmanager
    def _reading(self, wish: Wish) -> Iterator[Callable[[int, int], None]]:
        if wish.gaps:
            with self._watcher.progress(f"find gaps in {self._result.name}") as show:
                yield lambda done, total: show(done, total, "bundles")
        else:
            yield lambda done, total: None

    def _take_range(self, first: int, last: int, show: Callable[[int], None]) -> None:
        before = self._result.entries - first + 1

        def take(piece: Piece) -> None:
            self._publisher.write(piece.packed)
            show(before + piece.last)

        def begin(index: int) -> Callable[[Piece], None]:
            self._publisher.begin(index, expected=last - index + 1)
            return take

        every = publishing.BUNDLE_ENTRIES
        with closing(self._reader.spans(self._head, first, last, every, begin)) as spans:
            for span in spans:
                self._publish(span)

    def _ask_again(self, indexes: list[int]) -> None:
        """An entry that can be bound now gets a bundle of its own."""

        def begin(index: int) -> Callable[[Piece], None]:
            self._publisher.begin(index)
            return lambda piece: self._publisher.write(piece.packed)

        # After a crash, one can be listed whose bundle never appeared. It comes in its turn.
        for index in self._state.in_bundles(indexes):
            (span,) = self._reader.spans(self._head, index, index, 1, begin)
            if not span.faults:
                self._publish(span)
        if left := self._state.in_bundles(self._state.unbound):
            self._warn(f"{count_text(len(left), 'row')} still cannot be bound, as at {left[0]:,}.")

    def _publish(self, span: Span) -> None:
        state, result = self._state, self._result
        unbound = {
            n: f"entry {n:,}: {each.reason}" for n, each in span.faults.items() if each.may_pass
        }
        if len(unbound) > _MOST_UNBOUND:
            raise NotProved(
                f"{len(unbound):,} entries of one bundle cannot be bound to what the log signed, "
                f"such as {unbound[min(unbound)]}."
            )
        # Stored with the bundle. Until that is in place, those that have passed stay listed too.
        state.unbound = sorted({*state.unbound, *unbound})
        name, replaced, added = self._publisher.publish(span.last)
        if passed := {n for n in state.unbound if span.first <= n <= span.last} - unbound.keys():
            state.unbound = [n for n in state.unbound if n not in passed]
            self._store.save()
        self._unbound += unbound.values()
        result.status, result.entries = "done", result.entries + span.last - span.first + 1
        result.ranges = merged([*result.ranges, (span.first, span.last)])
        result.bundles = [*(each for each in result.bundles if each != replaced), name]
        result.bytes += added
        result.rejected += len(span.faults)
        for index, fault in list(span.faults.items())[: _LISTED - len(result.rejected_entries)]:
            result.rejected_entries.append({"index": index, "reason": fault.reason})
            self._warn(f"Entry {index:,} becomes a rejected row: {fault.reason}.")
        result.cut_chains += len(span.cut_chains)
        if span.cut_chains and self._reader.has_chains:
            self._warn(
                f"The log gives no whole chain for {count_text(len(span.cut_chains), 'row')}, such "
                f"as entry {min(span.cut_chains):,}. Each is kept, with the issuers that it gave."
            )
        for chain, index in span.broken_chains.items():
            if chain not in self._warned and len(self._warned) < 10:
                self._warned.add(chain)
                self._warn(f"A signature in the chain of entry {index:,} is wrong. It is kept.")

    def _warn(self, text: str) -> None:
        self._watcher.warn(f"{self._result.name}: {text}")
