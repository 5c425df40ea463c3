"""Telling the receivers of the sightings that they have not heard of.

A receiver's place in the table moves after it has taken a message. So a kill or an absent receiver
loses none, and at worst one message comes twice.
"""

import time
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256

from apprise import Apprise

from common.errors import IngestError
from ctmap.watchlist import Watchlist
from db import sightings
from db.connection import Database
from health import alerts, sighting_texts
from runtime.settings import Settings

MESSAGES_AT_ONCE, MESSAGES_IN_AN_HOUR = 10, 30  # of single certificates. More make a summary
SECONDS_BETWEEN_SUMMARIES = 600
SECONDS_BETWEEN_TRIES = 60
_SECONDS_FOR_A_TURN = 5


@dataclass
class _Pace:
    """What one receiver was sent lately."""

    singles: list[float] = field(default_factory=list)
    next_summary: float = 0
    next_try: float = 0


class Messenger:
    """A new one sends all that waits. One that is used again holds back what would be a flood."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._paces: dict[bytes, _Pace] = defaultdict(_Pace)

    @cached_property
    def _watchlist(self) -> Watchlist:
        return Watchlist(self._settings.watch)

    def tell(self, db: Database, now: float | None = None) -> None:
        """Takes a connection of its own, which the caller closes."""
        now = now or time.monotonic()
        if not (sightings.has_table(db) and sightings.take_turn_to_tell(db, _SECONDS_FOR_A_TURN)):
            return
        receivers, stored = _by_key(alerts.receivers(self._settings)), sightings.read_told(db)
        # A receiver that is new, or whose URL was corrected, begins where the slowest one stood.
        told = {key: stored.get(key, min(stored.values(), default=0)) for key in receivers}
        if told != stored:
            sightings.write_told(db, told)
        absent = 0
        for key, receiver in receivers.items():
            pace = self._paces[key]
            if now >= pace.next_try and not self._tell_one(db, key, receiver, told, now):
                pace.next_try = now + SECONDS_BETWEEN_TRIES
                absent += 1
        if absent:
            raise IngestError(
                f"{absent} of the {len(receivers)} receivers in the setting notify did not take "
                "the message. It is kept, and sent later. `ingest doctor --notify` tries them."
            )

    def _tell_one(
        self, db: Database, key: bytes, receiver: Apprise, told: dict[bytes, int], now: float
    ) -> bool:
        """False if the receiver did not take a message."""
        pace = self._paces[key]
        pace.singles = [at for at in pace.singles if now - at < 3600]
        allowed = min(MESSAGES_AT_ONCE, MESSAGES_IN_AN_HOUR - len(pace.singles))
        waiting = sightings.first_after(db, told[key], allowed + 1)
        is_first_load = len(waiting) > 1 and waiting[0].of_first_load
        if is_flood := is_first_load or len(waiting) > allowed:
            if now < pace.next_summary:
                return True
            last = sightings.last_number(db)
            untold = sightings.between(db, told[key], last)
            messages = [(last, sighting_texts.of_many(untold, self._watchlist))]
        else:
            messages = [(s.number, sighting_texts.of_one(s, self._watchlist)) for s in waiting]
        db.commit()  # no transaction stays open while a receiver takes its time
        for number, (title, body) in messages:
            if not alerts.deliver(receiver, title, body):
                return False
            told[key] = number
            sightings.write_told(db, told)
            if is_flood:
                pace.next_summary = now + SECONDS_BETWEEN_SUMMARIES
            else:
                pace.singles.append(now)
        return True


def _by_key(receivers: Apprise) -> dict[bytes, Apprise]:
    """A key is made from the URL without its secrets, since backups hold it."""
    found = {}
    for receiver in receivers:
        alone = Apprise(receiver)
        key = sha256(alone.urls(privacy=True)[0].encode()).digest()
        while key in found:  # two URLs can differ only in their secrets
            key = sha256(key).digest()
        found[key] = alone
    return found
