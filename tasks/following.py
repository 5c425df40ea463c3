"""The steps that only `ingest follow` has."""

from collections.abc import Sequence
from datetime import datetime

import stages.expiry
from ctmap.logs import Log
from db import expiry
from db.intents import Wave
from runtime.following.follower import Follower
from runtime.following.small_wave import small_wave
from runtime.run import Run
from stages import heads
from tasks.base import task


@task("take turn")
def take_turn(run: Run) -> bool:
    with run.step():
        return run.take_turn()


@task("give way")
def give_way(run: Run) -> None:
    with run.step():
        run.give_way()


@task("list expiries")
def keep_expiries_listed(run: Run, follower: Follower, now: datetime) -> bool:
    with run.step():
        return follower.expiry.keep_listed(run.journal, now)


@task("plan")
def plan_small_wave(
    run: Run, arrivals: Sequence[Log], as_of: datetime, expires: bool
) -> Wave | None:
    with run.step():
        return small_wave(run, arrivals, as_of, expires)


@task("renew the head")
def renew_head(run: Run) -> None:
    with run.step():
        heads.catch_up(run.journal, run.places)


@task("delete expired")
def delete_unlinked(run: Run, last_wave: int) -> None:
    with run.step():
        has_work = run.journal.state.surveyed and expiry.count_unlinked(run.db, last_wave, 1)
    if has_work:
        with run.stage("delete expired") as stage:
            stages.expiry.delete_unlinked(stage, last_wave)
