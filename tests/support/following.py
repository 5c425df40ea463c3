"""`ingest follow` in this process, a turn at a time, with a clock that the test moves."""

import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from unittest import mock

from flows.follow import follow
from runtime.following.follower import Follower
from tests.support.log_entries import entry_for

START = datetime(2025, 1, 1, tzinfo=UTC)
HOUR = timedelta(hours=1)


def lasting(hours_of):
    """Entries for a log. Each pair of them shares a name, and expires `hours_of(index)` on."""

    def entry(index):
        end = (START + hours_of(index) * HOUR).strftime("%y%m%d%H%M%SZ").encode()
        names = [b"n%d.example.com" % index, b"*.Pair%d.example.org" % (index // 2)]
        return entry_for(names, ("certificate", "precertificate")[index % 2], not_after=end)

    return entry


class Stepped(Follower):
    """After each turn its `script` goes on to its next yield. At the script's end it stops."""

    hours = turns = 0

    def now(self):
        return START + self.hours * HOUR

    def rest(self):
        self.run.save()
        self._next_fetch, self.turns = 0, self.turns + 1
        assert self.turns < 300, self.run.record.following.logs
        time.sleep(0.02)  # a script may be waiting for a fetch
        if next(self.script, self) is self:
            raise KeyboardInterrupt


def run_follower(map_, script, *names, hours=0, grace=0, processes=False, **settings):
    """`script(follower)` is a generator, which begins after the first turn. Gives the record."""
    settings = {"as_of": None, "pieces_from": 10**8} | settings
    with (
        mock.patch("stages.map_server.GRACE_SECONDS", grace),
        Stepped(map_.settings(**settings), names, timedelta(seconds=4)) as follower,
        suppress(KeyboardInterrupt),
        map_.running("follow", processes=processes, **settings) as run,
    ):
        follower.run, follower.hours, follower.script = run, hours, script(follower)
        run.run(follow, follower)
    return run.record
