"""When the disks will be full, at the rate of the last two weeks."""

import os
import shutil
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from common.text import size_text, time_text
from db.connection import Database
from db.server.process import data_folder
from db.space_notes import DiskUse, disk_history
from planning.compactness import MapFiles
from planning.settings import PlanSettings

_FARTHEST = 36_500  # days


def mysql_disk(db: Database, mysql_folder: Path | None) -> Path | None:
    """MySQL's data folder, if this machine sees it. A server in a container can name another's."""
    seen = mysql_folder or data_folder(db)
    return seen if seen and os.path.isdir(seen) else None  # noqa: PTH112


def disk_use(
    db: Database, settings: PlanSettings, files: MapFiles, bundles: Path | None
) -> dict[str, DiskUse]:
    """The map counts at the most that it may take, with room to rebuild its largest file.

    Its files stand still while their pages fill, and then leap, so their own size gives no rate.
    """
    largest = max(each.if_rebuilt for each in files.files.values())
    places = {"database": mysql_disk(db, settings.mysql_folder), "bundles": bundles}
    uses, devices = {}, set()
    for role, place in places.items():
        if place and place.is_dir() and (device := place.stat().st_dev) not in devices:
            devices.add(device)
            claimed = files.due_at - files.size + largest if role == "database" else 0
            disk = shutil.disk_usage(place)
            uses[role] = DiskUse(disk.used + claimed, disk.free - claimed - settings.keep_free)
    return uses


def disks_filling(db: Database) -> list[dict[str, Any]]:
    """For each disk that has been seen on two days. `full_at` is None if it does not fill."""
    found = []
    for role, notes in disk_history(db).items():
        (began, first), (ended, last) = notes[0], notes[-1]
        if ended > began:
            rate = (last.taken - first.taken) / ((ended - began) / timedelta(days=1))
            full_at = _full_at(ended, last.left, rate)
            found.append(
                {
                    "use": role,
                    "noted": time_text(ended),
                    "room_bytes": last.left,
                    "bytes_a_day": round(rate),
                    "full_at": full_at and time_text(full_at),
                    "text": f"The disk of the {role} {_outlook(last.left, rate, full_at)}.",
                }
            )
    return found


def _full_at(now: datetime, left: int, rate: float) -> datetime | None:
    if left <= 0:
        return now
    return now + timedelta(days=left / rate) if left < rate * _FARTHEST else None


def _outlook(left: int, rate: float, full_at: datetime | None) -> str:
    if left <= 0:
        return f"lacks {size_text(-left)} for the map to grow and be compacted"
    room = f"has room for {size_text(left)} more"
    if not full_at:
        return f"{room}, and is not filling"
    return f"{room}. At {size_text(rate)} a day it will be full on {full_at.date()}"
