"""The daily scan for certificates that expire soon. It runs beside the waves, without the lock."""

import secrets
import threading
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial

from ctmap.ids import SHARDS
from db import expiry
from db.connection import Database
from db.journal import Journal
from db.keys import has_rows, key_ranges
from db.setup import estimated_rows
from db.target import Target
from stages.retries import repeat_job

_LOOKS_AHEAD, _RENEWED_BEFORE_ITS_END = timedelta(hours=36), timedelta(hours=12)
_CONNECTIONS = 4


class ExpiryScan:
    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(_CONNECTIONS, "expiry")
        self._jobs: list[Future[None]] = []
        self._stop, self._name = threading.Event(), ""

    def keep_listed(self, journal: Journal, now: datetime) -> bool:
        """Returns whether the list holds all that has expired by now."""
        if self._jobs and journal.state.expiry_scan != self._name:
            self._give_up()
        if self._jobs and all(job.done() for job in self._jobs):
            jobs, self._jobs = self._jobs, []
            for job in jobs:
                job.result()
            journal.end_expiry_scan()
        listed = journal.state.expiry_listed_until
        if not self._jobs and not (listed and now + _RENEWED_BEFORE_ITS_END < listed):
            self._begin(journal, now + _LOOKS_AHEAD)
        listed = journal.state.expiry_listed_until
        return bool(listed and now <= listed)

    def wait(self, seconds: float) -> None:
        wait(self._jobs, seconds)

    def close(self) -> None:
        self._give_up()
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _give_up(self) -> None:
        self._stop.set()
        self._jobs, self._stop = [], threading.Event()

    def _begin(self, journal: Journal, until: datetime) -> None:
        db, self._name = journal.db, secrets.token_hex(8)
        # From here on, each wave lists what the scan could miss.
        journal.begin_expiry_scan(self._name, until)
        if not has_rows(db, "certs"):
            journal.end_expiry_scan()
            return
        assert journal.state.expiry_listing_until
        rules = estimated_rows(db, "certs"), journal.state.expiry_listing_until, self._stop
        self._jobs = [
            self._threads.submit(_scan, db.target, range(first, SHARDS, _CONNECTIONS), *rules)
            for first in range(_CONNECTIONS)
        ]


def _scan(target: Target, shards: range, rows: int, until: datetime, stop: threading.Event) -> None:
    with Database(replace(target, lock=None)) as db:
        for keys in (keys for shard in shards for keys in key_ranges(shard, rows)):
            if stop.is_set():
                return
            repeat_job(partial(expiry.list_stored, db, keys, until))
        db.make_durable()  # before the journal vouches for the list
