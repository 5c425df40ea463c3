"""Which of a log's indexes are in the map, and telling the map server where to go on fetching."""

import json
import os
from collections.abc import Iterable

from sqlalchemy import func, select, update
from sqlalchemy.dialects.mysql import insert

from ctmap.ids import digest
from ctmap.logs import log_key, log_url
from ctmap.ranges import Range, merged, unbroken_size
from db.connection import Database
from db.schema import tables

_LOGS, _STATUS = tables.ingest_logs, tables.ctlog_server_last_status


def packed(ranges: Iterable[Range]) -> bytes:
    return json.dumps(list(ranges), separators=(",", ":")).encode()


def unpacked(stored: bytes) -> list[Range]:
    return [(first, last) for first, last in json.loads(stored)]


def read_coverage(db: Database, folder: str) -> list[Range] | None:
    """The sum of the log's ledger entries, kept so that a wave need not read them all."""
    stored = db.value(select(_LOGS.c.covered).where(_LOGS.c.log == os.fsencode(log_key(folder))))
    return None if stored is None else unpacked(stored)


def write_coverage(db: Database, folder: str, ranges: Iterable[Range], ours_up_to: int = 0) -> None:
    """Also raises the map server's size, or lowers one that is at most `ours_up_to` and ours.

    The map server stores a tree head (`sth`) with each size of its own.
    """
    ranges = merged(ranges)
    covered, size = packed(ranges), unbroken_size(ranges)
    row = insert(_LOGS).values(log=os.fsencode(log_key(folder)), covered=covered)
    db.write(row.on_duplicate_key_update(covered=row.inserted.covered))
    for url_hash in url_hashes(folder):
        here = _STATUS.c.url_hash == url_hash
        found = db.rows(select(func.ifnull(_STATUS.c.size, 0), _STATUS.c.sth).where(here))
        stored, sth = found[0] if found else (0, None)
        if size > stored:
            row = insert(_STATUS).values(url_hash=url_hash, size=size)
            db.write(row.on_duplicate_key_update(size=size, sth=None))
        elif sth is None and size < stored <= ours_up_to:
            db.write(update(_STATUS).where(here).values(size=size))


def url_hashes(folder: str) -> list[bytes]:
    """The map server's configuration may spell the URL with a final / or without."""
    url = log_url(folder)
    return [digest(os.fsencode(url.rstrip("/") + end)) for end in ("", "/")] if url else []
