"""A follower: its clock, its logs, what waits in the source, and the waves that it has made."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Self

from common.errors import Refused
from common.text import printable
from ctmap.logs import Log
from report.progress import Watcher
from runtime.folder_checks import refuse_writing_into, source_of
from runtime.following.arrivals import Arrivals
from runtime.following.expiry_scan import ExpiryScan
from runtime.following.logs import FollowedLogs
from runtime.setting_types import parse_duration
from runtime.settings import Settings
from stages import map_server
from storage.source import is_remote

_PERIOD, _PERIOD_WITH_A_UNIT = timedelta(seconds=10), timedelta(hours=1)
_LONGEST_WAIT_FOR_FETCHES = 2  # seconds; a fetch that takes longer goes into the next wave
# Seconds between looks at all the source. Arrivals show neither loose nor remote files.
_DAILY, _WITHOUT_ARRIVALS = 86_400, 60
_BETWEEN_LOOKS_AT_THE_HEAD = 3600  # seconds


def read_period(every: str | None) -> timedelta | None:
    try:
        return None if every is None else parse_duration(every)
    except ValueError:
        raise Refused(f"--every: {every!r} is no length of time. Write it as 10s or 1h.") from None


class Follower:
    def __init__(
        self,
        settings: Settings,
        names: Sequence[str] = (),
        every: timedelta | None = None,
        clock: Callable[[], datetime] = lambda: datetime.now(UTC),
    ) -> None:
        """With no `names` it takes the setting `fetch`. The `clock` decides what has expired."""
        source = source_of(settings)
        if settings.limit_bundles:
            raise Refused("`ingest follow` takes all bundles. Leave the setting limit_bundles out.")
        if is_remote(source) and not settings.store:
            raise Refused("A source on another host needs --store, to copy its bundles to.")
        refuse_writing_into([source], settings)
        default = _PERIOD_WITH_A_UNIT if settings.map_server_unit else _PERIOD
        self.period, self._clock = (every or default).total_seconds(), clock
        has_logs = bool(names or settings.fetch)
        if not (has_logs or is_remote(source) or Path(source).is_dir()):
            raise Refused(f"The source {printable(source)} is no folder. Is its disk mounted?")
        self.logs = FollowedLogs(settings, names, self.period) if has_logs else None
        self._arrivals = None if is_remote(source) else Arrivals(Path(source).absolute())
        self._between_full_looks = (
            _DAILY if self._arrivals and not settings.loose else _WITHOUT_ARRIVALS
        )
        self.expiry = ExpiryScan()
        self._switches: deque[tuple[float, int]] = deque()  # when, and the wave's number
        self._next_fetch = self._next_full_look = self._pause = 0.0
        self._looked_at_head = time.monotonic()  # taking the map over does that too
        self._has_begun = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.expiry.close()
        if self.logs:
            self.logs.close()

    def now(self) -> datetime:
        return self._clock().replace(microsecond=0)

    def start_afresh(self, watcher: Watcher) -> None:
        """At the start, and when the map is not as the follower left it."""
        if self.logs and not self._has_begun:
            self.logs.begin(watcher, self.now())
        self._has_begun, self._next_full_look = True, 0
        self.look_at_all_soon()
        self._switches.clear()

    def fetch_if_due(self) -> None:
        if (began := time.monotonic()) >= self._next_fetch:
            self._next_fetch = began + self.period
            if self.logs:
                self.logs.fetch(self.now(), min(self.period / 2, _LONGEST_WAIT_FOR_FETCHES))

    def rest(self) -> None:
        time.sleep(max(0, self._next_fetch - time.monotonic()))

    def arrivals(self) -> list[Log]:
        """A log that is being fetched from far behind waits, so that it goes in as a large wave."""
        return [log for log in self._look() if not self._waits(log)]

    def is_held_back(self, key: str) -> bool:
        followed = self.logs and self.logs.logs.get(key)
        return bool(followed and followed.is_catching_up)

    def taken(self, logs: Sequence[Log]) -> None:
        for log in logs if self._arrivals else ():
            assert self._arrivals
            self._arrivals.taken(log)

    @property
    def needs_full_look(self) -> bool:
        return time.monotonic() >= self._next_full_look

    def has_looked_at_all(self, has_trouble: bool) -> None:
        """While some folder or bundle cannot be read, it looks again, ever more seldom."""
        self._pause = min(self._between_full_looks, 2 * self._pause if has_trouble else _DAILY)
        self._next_full_look = time.monotonic() + self._pause

    def look_at_all_soon(self) -> None:
        self._pause = _WITHOUT_ARRIVALS / 2
        self._next_full_look = min(self._next_full_look, time.monotonic() + self._pause)

    def should_look_at_head(self) -> bool:
        """True once an hour, so that an idle turn costs no statement."""
        if is_due := time.monotonic() - self._looked_at_head >= _BETWEEN_LOOKS_AT_THE_HEAD:
            self._looked_at_head = time.monotonic()
        return is_due

    def note_switch(self, wave: int) -> None:
        if not self._switches or self._switches[-1][1] != wave:
            self._switches.append((time.monotonic(), wave))

    def wave_past_its_grace(self) -> int | None:
        """The latest wave whose old root no client still works with. Each is given once."""
        wave, limit = None, time.monotonic() - map_server.GRACE_SECONDS
        while self._switches and self._switches[0][0] <= limit:
            wave = self._switches.popleft()[1]
        return wave

    def _look(self) -> list[Log]:
        return self._arrivals.look() if self._arrivals else []

    def _waits(self, log: Log) -> bool:
        """Not longer than until as much waits as came before it: a first load shows early."""
        waiting = sum(bundle.entries for bundle in log.bundles)
        return self.is_held_back(log.key) and bool(log.bundles) and waiting < log.bundles[0].first
