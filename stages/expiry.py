"""Expiry within a wave: its root is the map as of its own time, with no scan of the map."""

from collections.abc import Sequence

from ctmap.ids import first_of_each
from ctmap.parse import CERTIFICATE
from ctmap.sorted_runs import SortedRun
from db import expiry, stamps
from db.connection import Database
from db.intents import Wave
from db.journal import MapState
from stages.job import advance
from stages.parse import ParsedWave
from stages.parts import Part
from stages.stage import Stage


def brings_short_lived(state: MapState, parsed: ParsedWave) -> bool:
    """Whether some of the wave's certificates belong on the list of those that expire soon."""
    until = state.expiry_listing_until
    expiries = (each.earliest_expiry for each in parsed.results)
    return bool(until and any(each is not None and each < until.timestamp() for each in expiries))


def expire(stage: Stage, state: MapState, parsed: ParsedWave) -> None:
    """Before the load, which frees the wave's certificates."""
    wave = parsed.wave
    if state.expiry_listing_until and brings_short_lived(state, parsed):
        times = (int(each.timestamp()) for each in (wave.as_of, state.expiry_listing_until))
        stage.each_part(_list_short_lived, parsed.certificates, *times)
    if wave.expires:
        _unlink_due(stage, wave, state.link_looked_up)


def delete_unlinked(stage: Stage, last_wave: int) -> None:
    count = expiry.count_unlinked(stage.db, last_wave, stage.few + 1)
    stage.over_all_keys(expiry.delete_unlinked, count, last_wave)


def _list_short_lived(
    db: Database, part: Part, runs: Sequence[SortedRun], as_of: int, until: int
) -> None:
    for piece in part.merge(runs, CERTIFICATE, with_blobs=False, split_prefixes=True):
        records = piece.records[first_of_each(piece.records["key"])]
        expiry.list_new(db, records[(as_of <= records["expiry"]) & (records["expiry"] < until)])
        db.commit()
        advance(0)


def _unlink_due(stage: Stage, wave: Wave, link_looked_up: bool) -> None:
    db = stage.db
    if latest := expiry.latest_due(db, wave.as_of):
        stamps.stamp_later(db, latest)
        db.commit()  # before a link goes
        count = expiry.count_due(db, wave.as_of, stage.few + 1)
        rules = wave.as_of, wave.number, link_looked_up
        stage.meter.record.rows = sum(stage.over_all_keys(expiry.unlink_due, count, *rules))
