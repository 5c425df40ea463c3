"""How hard one host may be asked."""

import random
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

import httpx

_LONGEST_BACKOFF = 30  # in shortest waits


class Host:
    """Its limit is halved when it says 429, and grows back slowly."""

    def __init__(self, most: int, shortest_wait: float, sleep: Callable[[float], None]) -> None:
        self.limit: float = most
        self._most, self._shortest_wait, self._sleep = most, shortest_wait, sleep
        self._active = self._refusals = self._slowdowns = 0
        self._not_before = 0.0
        self._changed = threading.Condition()

    @contextmanager
    def turn(self) -> Iterator[Callable[[float], None]]:
        """Wait until a request may go. Gives what to call if the host then asks for a pause."""
        slowdowns = self._wait()
        try:
            yield lambda seconds: self._slow_down(seconds, slowdowns)
            with self._changed:
                self.limit, self._refusals = min(self._most, self.limit + 0.25 / self.limit), 0
        finally:
            with self._changed:
                self._active -= 1
                self._changed.notify(2)  # the limit may have grown too

    def _wait(self) -> int:
        slept_until = 0.0
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._active < int(self.limit))
                until = self._not_before
                if until == slept_until or until <= time.monotonic():
                    self._active += 1
                    return self._slowdowns
                self._changed.notify_all()  # this thread leaves its turn to another
            self._sleep(until - time.monotonic() + random.uniform(0, self._shortest_wait))
            slept_until = until

    def _slow_down(self, seconds: float, slowdowns: int) -> None:
        with self._changed:
            if slowdowns == self._slowdowns:  # requests that went together count once
                self.limit = max(1, self.limit / 2)
                self._slowdowns, self._refusals = slowdowns + 1, self._refusals + 1
            least = self._shortest_wait * min(_LONGEST_BACKOFF, 2 ** min(self._refusals - 1, 10))
            wait = max(seconds, least, self._shortest_wait)
            self._not_before = max(self._not_before, time.monotonic() + wait)


def seconds_to_wait(headers: httpx.Headers) -> float:
    """By the longest `Retry-After`. A date counts from the server's own clock."""
    now = _date(next(iter(headers.get_list("Date")), "")) or datetime.now(UTC)

    def seconds(text: str) -> float:
        if number := re.match(r"[0-9]+(\.[0-9]+)?(?=\s*(,|$))", text):  # a proxy may join several
            return float(number[0])
        return ((_date(text) or now) - now).total_seconds()

    return max([0, *(seconds(text.strip()) for text in headers.get_list("Retry-After"))])


def _date(text: str) -> datetime | None:
    with suppress(ValueError, OverflowError):
        moment = parsedate_to_datetime(text)
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return None
