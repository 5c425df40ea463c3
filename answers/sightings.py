"""What was seen for a watched domain, as `ingest lookup --since` gives it."""

import os
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from common.errors import Refused
from common.text import printable, time_text
from ctmap.certificate import read_fields
from ctmap.description import describe, pem
from ctmap.logs import short_name
from ctmap.watchlist import concerns, domain_from, is_watched
from db.connection import Database
from db.sightings import Sighting, seen_since

ALL = "*"


def sightings(
    db: Database, name: str, since: datetime, watch: Sequence[str], with_pem: bool = False
) -> dict[str, Any]:
    """For a domain and the names below it, or for `ALL` that are watched. The oldest come first."""
    try:
        domain = None if name == ALL else domain_from(name).encode()
    except ValueError as error:
        raise Refused(f"{error}.") from None
    found = [
        each
        for each in seen_since(db, since)
        if not domain or any(concerns(n, domain) for n in read_fields([each.der]).names)
    ]
    shown = domain.decode() if domain else ALL
    watched = is_watched(domain, set(watch)) if domain else bool(watch)
    if not (watched or found):
        raise Refused(
            f"The setting watch does not cover {shown}, so nothing is kept for --since. Add the "
            "domain there. Without --since, `ingest lookup` shows what the map holds now."
        )
    found.sort(key=lambda each: (each.seen, each.log, each.log_index))
    listed = [described(each) | ({"pem": pem(each.der)} if with_pem else {}) for each in found]
    return {"name": shown, "since": time_text(since), "watched": watched, "sightings": listed}


def described(sighting: Sighting) -> dict[str, Any]:
    return describe(sighting.der) | {
        "seen": time_text(sighting.seen.replace(tzinfo=UTC)),
        "domain": sighting.domain.decode(),
        "log": printable(short_name(os.fsdecode(sighting.log))),
        "log_index": sighting.log_index,
    }
