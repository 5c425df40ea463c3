"""`ingest follow`: fetch what is new, take it in with what has expired, and commit, for ever."""

from datetime import datetime
from time import monotonic
from typing import NoReturn

from common.errors import Refused
from ctmap.logs import Log
from db import expiry
from db.intents import Wave
from db.myisam import myisam_tables
from flows.change import change_map
from flows.compact import compact_if_due
from flows.convert import convert_if_due
from flows.ingest import ingest_waves
from flows.recovery import finish_open_work, finish_tree, take_over
from flows.session import Session
from planning.request import Request
from runtime.bundle_faults import report_findings
from runtime.following.clock import expiry_time
from runtime.following.figures import Figures
from runtime.following.follower import Follower
from runtime.following.source import logs_in_source
from runtime.prefect.client import in_flow_run
from runtime.run import Run
from stages.copy import Copies
from tasks.following import (
    delete_unlinked,
    give_way,
    keep_expiries_listed,
    plan_small_wave,
    renew_head,
    take_turn,
)
from tasks.ingesting import parse
from tasks.preparing import plan, prepare_storage, take_lock


def follow(run: Session, follower: Follower) -> NoReturn:
    """It starts here again whenever another command has had the map."""
    in_flow_run.set(False)  # a task run for each step of each wave would fill Prefect's database
    prepare_storage(run)
    follower.start_afresh(run.watcher)
    take_lock(run)
    while not take_turn(run):
        follower.fetch_if_due()
    figures = Figures(run, follower)
    _settle_in(run)
    while True:
        follower.fetch_if_due()
        is_current = False
        if take_turn(run):  # else another command is at work, and the logs are fetched meanwhile
            is_current = _bring_up_to_date(run, follower, figures)
            give_way(run)
        figures.show()
        if is_current:
            follower.rest()
        else:
            follower.expiry.wait(1)


def _bring_up_to_date(run: Session, follower: Follower, figures: Figures) -> bool:
    """Returns False while the scan for what has expired is under way."""
    began, as_of = monotonic(), run.settings.as_of or follower.now()
    take_over(run)
    if expires := _follows_the_clock(run):
        as_of = expiry_time(run.journal, as_of)
        if not keep_expiries_listed(run, follower, as_of):
            return False

    arrivals, is_full_look = follower.arrivals(), follower.needs_full_look
    unreadable = run.record.unreadable_bundles
    wave = None if is_full_look else plan_small_wave(run, arrivals, as_of, expires)
    if not wave:
        _plan_and_ingest(run, follower, arrivals, as_of, expires)
        wave = plan_small_wave(run, (), as_of, expires)
    if wave:
        with run.quietly():
            _commit(run, wave)
    follower.taken(arrivals)
    if run.record.unreadable_bundles > unreadable and not is_full_look:
        follower.look_at_all_soon()
    run.tell_sightings()

    # A client asks for certificates after its proof, so those that expired go in a later turn.
    follower.note_switch(run.journal.state.last_wave)
    if (last_wave := follower.wave_past_its_grace()) is not None:
        with run.quietly():
            delete_unlinked(run, last_wave)
    if follower.should_look_at_head():
        renew_head(run)
    compact_if_due(run, one_only=True)
    figures.note_turn(began, None if is_full_look else [log.key for log in arrivals])
    return True


def _commit(run: Run, wave: Wave) -> None:
    has_expired = wave.expires and expiry.count_due(run.db, wave.as_of, 1)
    if wave.logs or has_expired:
        parsed = parse(run, wave, Copies())
        if has_expired or any(parsed.wave.checksums):
            change_map(run, parsed.wave, parsed)
        else:
            report_findings(run, parsed)
        run.tally.keep_parsed()
        run.workspace.scratch.clear()


def _plan_and_ingest(
    run: Run, follower: Follower, arrivals: list[Log], as_of: datetime, expires: bool
) -> None:
    """As `ingest run` does: with copies, within the free space, and by import where that pays."""
    is_full_look, named = follower.needs_full_look, {log.key for log in arrivals}
    troubles: list[str] = []
    logs = [
        (log, run.settings.store)
        for log in logs_in_source(run.settings, bool(follower.logs), troubles.append)
        if log.key in named or (is_full_look and not follower.is_held_back(log.key))
    ]
    for text in troubles:
        run.note(text)
    if logs:
        run.take(Request(logs, is_scheduled=True, now=as_of, expires=expires))
        ingest_waves(run, waves := plan(run))
        waves.close()
        run.record.idle, run.record.outcome = False, None
    if is_full_look:
        follower.has_looked_at_all(bool(troubles or run.record.unreadable_bundles))
    elif troubles:
        follower.look_at_all_soon()


def _follows_the_clock(run: Run) -> bool:
    """In a map that was built as of a chosen time, nothing expires unasked."""
    return not (run.settings.as_of or run.journal.state.as_of_is_chosen)


def _settle_in(run: Run) -> None:
    if myisam_tables(run.db):
        raise Refused(
            "A MyISAM map cannot be read while it is written, so it cannot follow logs. "
            "Use `ingest serve --every 1d`, or make a map with InnoDB."
        )
    if run.settings.as_of:
        run.journal.set_as_of_chosen(True)
    elif run.journal.state.as_of_is_chosen:
        run.note(
            "The map was built as of a chosen time, so nothing expires. If it should follow the "
            "clock, run `ingest prune` once."
        )
    finish_open_work(run)
    run.tally.keep_parsed()
    finish_tree(run)
    convert_if_due(run, may_wait=True)
