"""Fetching one log again and again, at a cost that goes by what it has added."""

from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from time import monotonic

from ctlog.fetching import Fetched, LogFetch, Watcher, store_for
from ctlog.gaps import Wish
from ctlog.liveness import note_liveness
from ctlog.publishing import Publisher
from ctlog.reader import LogReader
from ctlog.store import State
from ctmap.ranges import Range

BACKLOG = 20_000  # entries
_SAVES_A_QUIET_LOG_AFTER = timedelta(minutes=1)
_SECONDS_BETWEEN_TRIES_FOR_UNBOUND = 300


class Tail:
    """One thread fetches. Others may read `size` and `is_catching_up`."""

    def __init__(
        self, near: LogReader, far: LogReader, source: Path, need_room: Callable[[Path], None]
    ) -> None:
        """`far` reads a backlog. `near` has connections of its own, which no other log holds up."""
        self.log, self.size, self.is_catching_up = near.log, 0, False
        self._near, self._far, self._source, self._need_room = near, far, source, need_room
        self._left: tuple[int, str | None] | None = None  # the store after our last whole fetch
        self._asks_again_at = 0.0

    @property
    def is_whole(self) -> bool:
        """Whether the last fetch has reached its head."""
        return self._left is not None

    def fetch(self, watcher: Watcher, in_map: Callable[[], tuple[Range, ...]]) -> None:
        """Up to the log's present head. `in_map` is asked where to begin in an empty folder."""
        left, self._left = self._left, None
        if not left:
            self._store = store_for(self.log, self._source)
        store, result = self._store, Fetched(self.log.name, self.log.url)
        with store.locked(self.log):
            reached = left[0] if left and store.state and left == _position(store.state) else None
            if store.state and store.state.unbound and monotonic() > self._asks_again_at:
                reached = None  # only a whole fetch asks for those entries again
            publisher = None
            if reached is None:
                self._asks_again_at = monotonic() + _SECONDS_BETWEEN_TRIES_FOR_UNBOUND
                note_liveness(store.server_folder, self.log)
                publisher = Publisher(store, self._need_room) if store.state else None
            head = store.advance(self._near, _SAVES_A_QUIET_LOG_AFTER)
            assert store.state
            self.size = head.size
            if reached != head.size:
                wish = Wish(reached=reached, in_map=() if store.state.bundles else in_map())
                held = [*store.state.fetched, *wish.in_map] if reached is None else []
                behind = head.size - max((last + 1 for _, last in held), default=reached or 0)
                self.is_catching_up = behind >= BACKLOG
                reader = self._far if self.is_catching_up else self._near
                publisher = publisher or Publisher(store, self._need_room)
                try:
                    LogFetch(reader, store, publisher, head, result, watcher).take(wish)
                finally:
                    self.is_catching_up = False
            self._left = _position(store.state)


def _position(state: State) -> tuple[int, str | None]:
    return state.head.size, next(reversed(state.bundles), None)
