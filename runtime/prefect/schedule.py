"""When `ingest serve` picks up new bundles."""

import asyncio
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING

import humanize

from common.errors import Refused
from runtime.setting_types import parse_duration

if TYPE_CHECKING:
    import prefect.schedules

_SHORTEST, _LONGEST = 5, 366 * 86_400


@dataclass(frozen=True)
class Schedule:
    interval: timedelta | None = None
    cron: str | None = None

    def __str__(self) -> str:
        if self.interval:
            return f"every {humanize.precisedelta(self.interval)}"
        return f"at {self.cron} (UTC)"

    def for_prefect(self) -> "prefect.schedules.Schedule":
        from prefect.schedules import Cron, Interval

        if self.interval:
            return Interval(self.interval)
        from prefect.server.schemas.schedules import CronSchedule

        try:
            times = CronSchedule(cron=str(self.cron))
        except ValueError:
            raise _bad_cron(self.cron) from None
        try:
            asyncio.run(times.get_dates(n=1))[0]  # as the server's scheduler will
        except (ValueError, IndexError):
            raise Refused(
                f"--cron: {self.cron!r} never comes: none of its months has such a day."
            ) from None
        return Cron(times.cron)


def read_schedule(every: str | None, cron: str | None) -> Schedule | None:
    if every is not None and cron is not None:
        raise Refused("Give --every or --cron, not both.")
    if cron is not None:
        if len(cron.split()) != 5:
            raise _bad_cron(cron)
        return Schedule(cron=cron)
    if every is None:
        return None
    try:
        seconds = parse_duration(every).total_seconds()
    except ValueError:
        seconds = 0
    if not _SHORTEST <= seconds <= _LONGEST:
        raise Refused(
            f"--every: {every!r} is not a time from {_SHORTEST}s to 366d. "
            "Write it as 30s, 15m, 6h or 1d."
        )
    return Schedule(interval=timedelta(seconds=seconds))


def _bad_cron(cron: str | None) -> Refused:
    return Refused(
        f"--cron: {cron!r} is not a schedule. Give minute, hour, day, month and weekday, "
        "as in '0 3 * * *'."
    )
