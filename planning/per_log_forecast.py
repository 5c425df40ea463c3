"""The space and time that a plan's waves take, for each log. Dry runs and reports both show it."""

from collections.abc import Sequence
from dataclasses import dataclass

from planning.pending import Backlog
from planning.waves import PlannedWave

# Until a run or a measurement is stored: two cores on the reference workload, and a USB disk.
_SECONDS_PER_BYTE, _COPY_SPEED = 72e-9, 200e6
_PARSE_SHARE = 0.1  # of a first wave's time; it is spent beside the copy


@dataclass(frozen=True)
class Pace:
    """What this machine has been measured at."""

    seconds_per_byte: float | None = None  # of a wave's work
    copy_speed: float | None = None  # bytes a second


@dataclass
class LogForecast:
    database_bytes: int = 0
    seconds: float = 0
    waves: int = 0  # that it has a part in


def forecast(
    backlogs: Sequence[Backlog], waves: Sequence[PlannedWave], pace: Pace
) -> list[LogForecast]:
    """One for each backlog. The logs of a wave share its costs by what they bring to it."""
    found = {id(backlog): LogForecast() for backlog in backlogs}
    per_byte, speed = pace.seconds_per_byte or _SECONDS_PER_BYTE, pace.copy_speed or _COPY_SPEED
    for wave in waves:
        packed, work = sum(e.packed for e in wave.loads), sum(e.work for e in wave.loads)
        for (backlog, _), load in zip(wave.portions, wave.loads, strict=True):
            log, even = found[id(backlog)], 1 / len(wave.loads)
            ingesting = wave.work * per_byte * (load.work / work if work else even)
            parsing = min(ingesting, load.work * per_byte * _PARSE_SHARE)
            log.seconds += ingesting + max(0, load.copies / speed - parsing)
            log.database_bytes += round(
                wave.need["database"] * (load.packed / packed if packed else even)
            )
            log.waves += 1
    return list(found.values())
