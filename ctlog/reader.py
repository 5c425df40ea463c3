"""What reading a log is like in both protocols: in parallel, in order, and proved."""

import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, field
from threading import Semaphore
from typing import Any, TypeVar

from ctlog.chains import Doubt
from ctlog.entries import Context
from ctlog.errors import Conflict, LogError, Mismatch, NotProved
from ctlog.heads import Head
from ctlog.loglist import LogInfo
from ctlog.merkle import Place, is_included
from ctlog.rows import Fault, Piece, Row
from ctlog.web import Web

T = TypeVar("T")

SMALL_REPLY = 1 << 20  # a head, a proof or a tile of hashes
SECONDS_FOR_A_SPAN = 120  # of a slow log, a stop loses no more
STRETCH_BYTES = 8 << 20
_ROWS_AT_ONCE, _TRIES_FOR_A_SPAN, _MOST_DOUBTS = 8192, 3, 10_000


@dataclass
class Span:
    """Consecutive entries that are proved together."""

    first: int
    last: int
    nodes: dict[Place, bytes] = field(default_factory=dict)
    ends: tuple[bytes, bytes] = b"", b""
    faults: dict[int, Fault] = field(default_factory=dict)
    broken_chains: dict[bytes, int] = field(default_factory=dict)  # each with an index
    cut_chains: set[int] = field(default_factory=set)

    def add(self, piece: Piece) -> None:
        self.last, self.ends = piece.last, (self.ends[0] or piece.ends[0], piece.ends[1])
        self.nodes.update(piece.nodes)
        self.faults |= piece.faults
        self.cut_chains |= piece.cut_chains
        self.broken_chains |= {n: at for n, (kind, at) in piece.doubts.items() if kind == "broken"}


class LogReader(ABC):
    def __init__(self, log: LogInfo, web: Web, cores: Semaphore | None = None) -> None:
        """So many replies as there are `cores` are read at once. Each takes much memory."""
        self.log, self._web, self._cores = log, web, cores or Semaphore()
        self._context = Context(log.url)
        self._doubted: dict[bytes, tuple[Doubt, int]] = {}

    @property
    def has_chains(self) -> bool:
        return self._context.has_issuers

    @abstractmethod
    def head(self) -> Head:
        """The log's present head, with its signature verified."""

    @abstractmethod
    def _root_at(self, older: Head, newer: Head) -> bytes:
        """The root that the newer head's tree had at the older one's size."""

    @abstractmethod
    def _stretch_end(self, first: int) -> int:
        """The last index that one thread takes on, if it begins at `first`."""

    @abstractmethod
    def _piece(self, head: Head, first: int, last: int) -> Piece:
        """One reply's worth, from `first` on."""

    @abstractmethod
    def _prove(self, head: Head, span: Span) -> None:
        """Raises NotProved unless the span's leaves lead to the head's root."""

    @abstractmethod
    def _leaf(self, head: Head, index: int) -> bytes:
        """One try for the bytes that the tree hashes at this index."""

    @abstractmethod
    def _audit_path(self, head: Head, index: int, leaf: bytes) -> list[bytes]:
        """From the bottom up."""

    def inclusion(self, head: Head, index: int) -> tuple[bytes, list[bytes]]:
        """An entry's leaf, and the audit path that shows others that the head covers it."""

        def attempt() -> tuple[bytes, list[bytes]]:
            path = self._audit_path(head, index, leaf := self._leaf(head, index))
            if not is_included(leaf, index, path, head.size, head.root):
                raise Mismatch("it does not lead to the signed root")
            return leaf, path

        return self._web.patiently(f"Cannot prove entry {index:,}", attempt)

    def check_consistent(self, older: Head, newer: Head) -> None:
        """Raises Conflict, or NotProved if the log shows neither that nor the opposite."""
        if older.size:
            root = newer.root if older.size == newer.size else self._root_at(older, newer)
            if root != older.root:
                raise Conflict(
                    f"The log has signed two histories: its heads of size {older.size:,} and "
                    f"{newer.size:,} conflict."
                )

    def rows(self, head: Head, first: int, last: int) -> Iterator[Row]:
        pieces: list[Piece] = []

        def begin(_: int) -> Callable[[Piece], None]:
            pieces.clear()
            return pieces.append

        for _ in self.spans(head, first, last, _ROWS_AT_ONCE, begin):
            for piece in pieces:
                yield from piece.rows()

    def spans(
        self,
        head: Head,
        first: int,
        last: int,
        every: int,
        begin: Callable[[int], Callable[[Piece], None]],
    ) -> Generator[Span, None, None]:
        """Proved spans, which end before each multiple of `every` at the latest.

        `begin(first)` gives what takes a span's pieces. They count only once the span is
        yielded: if it is called again before that, they were not the log's own.
        """
        failures = 0
        while first <= last:
            with closing(self._pieces(head, first, last, every)) as pieces:
                while first <= last:
                    span, take = Span(first, first - 1), begin(first)
                    end, due = (
                        min(last, _end_of(first, every)),
                        time.monotonic() + SECONDS_FOR_A_SPAN,
                    )
                    try:
                        for piece in pieces:
                            take(piece)
                            span.add(piece)
                            if span.last == end or time.monotonic() >= due:
                                break
                    except LogError:
                        with suppress(LogError):  # what has arrived need not be fetched again
                            if span.last >= first:
                                self._prove(head, span)
                                yield span
                        raise
                    try:
                        self._prove(head, span)
                    except NotProved:
                        if (failures := failures + 1) == _TRIES_FOR_A_SPAN:
                            raise
                        break
                    yield span
                    first, failures = span.last + 1, 0

    def _pieces(
        self, head: Head, first: int, last: int, every: int
    ) -> Generator[Piece, None, None]:
        """Threads run ahead by a fixed number of stretches, so that memory is flat."""
        ahead, waiting = 2 * self._web.connections, deque[tuple[Future[list[Piece]], int]]()
        threads = ThreadPoolExecutor(ahead, "fetch")
        try:
            while waiting or first <= last:
                while first <= last and len(waiting) < ahead:
                    end = min(last, self._stretch_end(first), _end_of(first, every))
                    waiting.append((threads.submit(self._stretch, head, first, end), end))
                    first = end + 1
                future, end = waiting.popleft()
                if (rest := future.result()[-1].last + 1) <= end:
                    waiting.appendleft((threads.submit(self._stretch, head, rest, end), end))
                yield from future.result()
        finally:
            threads.shutdown(wait=False, cancel_futures=True)

    def _stretch(self, head: Head, first: int, last: int) -> list[Piece]:
        """It ends early if the entries are huge."""
        pieces, size = [], 0
        while first <= last and size < STRETCH_BYTES:
            piece = self._piece(head, first, last)
            if self._is_worth_asking_again(piece):
                piece = self._piece(head, first, piece.last)
            pieces.append(piece)
            first, size = piece.last + 1, size + len(piece.packed)
        return pieces

    def _is_worth_asking_again(self, piece: Piece) -> bool:
        """No proof covers chains and precertificates, so a fault there may be this reply's."""
        is_new = not piece.doubts.keys() <= self._doubted.keys()
        if is_new and len(self._doubted) < _MOST_DOUBTS:
            self._doubted |= piece.doubts
        return is_new or any(fault.may_pass for fault in piece.faults.values())

    def _work(self, job: Callable[..., T], *arguments: Any) -> T:
        with self._cores:
            return job(self._context, *arguments)


def _end_of(index: int, every: int) -> int:
    return index - index % every + every - 1
