"""A wave of the few bundles that have just come, planned without reading the whole ledger."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from ctmap.grown import may_outgrow
from ctmap.logs import Log
from db import ledger
from db.intents import Wave
from planning.disk_forecast import mysql_disk
from planning.facts import disk_at
from planning.pending import backlog_of
from report.progress import Watcher
from runtime.run import Run

_LARGEST = 20 * 10**6  # bytes of bundles
_ROOM_FOR_A_BYTE = 50  # each row can split a page in each table


def small_wave(run: Run, arrivals: Sequence[Log], as_of: datetime, expires: bool) -> Wave | None:
    """None if the arrivals need the planner: they are large, odd, or may not fit the disks."""
    logs = []
    for log in arrivals:
        entries = ledger.entries_beginning_like(run.db, log.folder, log.bundles)
        # The map can have a longer one already, since a look at the whole source sees further.
        # And a bundle lies beside its longer successor for a moment.
        known = (each.bundle for each in entries.values())
        longest = {each.first: each for each in sorted([*known, *log.bundles])}
        new = (each for each in log.bundles if not may_outgrow(longest[each.first], each))
        backlog = backlog_of(replace(log, bundles=tuple(new)), None, entries, as_of, 0, Watcher())
        is_known = (bundle.name in entries for bundle in backlog.pending)
        if log.foreign or backlog.touched or backlog.regrown or any(is_known):
            return None
        logs += [replace(log, bundles=tuple(backlog.pending))] if backlog.pending else []
    number = run.journal.state.last_wave + 1
    wave = Wave(
        number=number,
        logs=logs,
        as_of=as_of,
        overwrite=run.settings.on_duplicate == "overwrite",
        first_of_request=number,
        expires=expires,
        is_small_news=True,
    )
    return wave if not logs or _fits(run, wave.new_size) else None


def _fits(run: Run, size: int) -> bool:
    settings = run.settings
    if size >= min(_LARGEST, settings.pieces_from):
        return False
    places = settings.scratch_folder, mysql_disk(run.db, settings.mysql_folder)
    needed = settings.keep_free + size * _ROOM_FOR_A_BYTE
    return all(disk_at(place).free >= needed for place in places if place and place.is_dir())
