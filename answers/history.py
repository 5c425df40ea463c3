"""Which root was served when, and what it held."""

from datetime import UTC, datetime
from typing import Any

from common.errors import IngestError
from common.text import time_text
from ctmap.logs import short_name
from ctmap.map_head import CoveredLog, MapHead, parse_logs
from ctmap.ranges import count_of, without
from db import heads
from db.connection import Database

NO_HEADS = "The map has no heads yet. The next `ingest run` gives its root one."


def latest_heads(db: Database, count: int) -> list[dict[str, Any]]:
    """Newest first."""
    if not heads.has_history(db):
        return []
    last = heads.last_number(db)
    numbers = range(max(1, last - count + 1), last + 1)
    return [_described(db, head) for head in heads.read_heads(db, numbers)]


def head_at(db: Database, moment: datetime) -> dict[str, Any]:
    if not heads.has_history(db):
        raise IngestError(NO_HEADS)
    if not (number := heads.number_at(db, moment)):
        began = time_text(heads.read_heads(db, [1])[0].time)
        raise IngestError(f"No head was served at {time_text(moment)}: the first is of {began}.")
    return numbered_head(db, number)


def numbered_head(db: Database, number: int) -> dict[str, Any]:
    if not heads.has_history(db):
        raise IngestError(NO_HEADS)
    if number > (last := heads.last_number(db)):
        raise IngestError(f"There is no head {number}: the latest is head {last}.")
    *following, head = heads.read_heads(db, [number, min(number + 1, last)])
    return _described(db, head) | {"until": time_text(following[0].time) if following else None}


def _described(db: Database, head: MapHead) -> dict[str, Any]:
    logs = [_described_log(log) for log in parse_logs(heads.text_of(heads.read_logs(db, head)))]
    return {
        "number": head.number,
        "hash": head.hash.hex(),
        "time": time_text(head.time),
        "since": time_text(head.since),
        "root": head.root.hex() if head.root else None,
        "as_of": time_text(head.as_of),
        "link_looked_up": head.link_looked_up,
        "covered": sum(log["covered"] for log in logs),
        "logs": logs,
    }


def _described_log(log: CoveredLog) -> dict[str, Any]:
    signed = log.signed
    return {
        "name": short_name(log.name),
        "folder": log.name,
        "url": log.url,
        "log_id": log.log_id.hex() if log.log_id else None,
        "covered": count_of(log.covered),
        "covered_ranges": log.covered,
        "proved": count_of(log.proved),
        "proved_ranges": log.proved,
        "size": signed.size if signed else None,
        "lacking": count_of(without([(0, signed.size - 1)], log.covered)) if signed else None,
        "signed": signed and time_text(datetime.fromtimestamp(signed.timestamp // 1000, UTC)),
    }
