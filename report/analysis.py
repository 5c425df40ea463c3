"""What a run's figures mean: rates, what bound each stage, and what the rest will take."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from report.record import OVERHEAD, RunRecord, StageRecord

Resource = Literal["source disk", "array", "our CPU", "MySQL"]

BUSY = 0.5  # the share of its limit from which a resource counts as the bound
SHORTEST = 0.1  # seconds, for a stage to be judged
SIZEABLE_BYTES = 10**7  # below this, fixed costs hide the rate
_INGESTING = ("parse", "load", "coalesce", "tree", "commit")
_WITHOUT_MYSQL = ("copy", "parse")


@dataclass(frozen=True)
class StageTotal:
    """A stage, summed over its waves. A share is None where its limit is not known."""

    name: str
    server: str | None
    seconds: float
    cpu_seconds: float
    mysql_cpu_seconds: float | None
    peak_memory: int
    rows: int
    bytes: int
    rows_per_second: float | None
    bytes_per_second: float | None
    shares: dict[Resource, float | None]
    disk_share: float | None  # of the busier disk
    bound: Resource | None
    running: bool = False


@dataclass(frozen=True)
class Change:
    """One stage in two runs."""

    name: str
    before: StageTotal | None
    after: StageTotal | None
    speedup: float | None  # above 1 when `after` is faster, for the same amount of work


@dataclass(frozen=True)
class Projection:
    """A log that remains."""

    name: str
    bundles: int
    bytes: int  # also the space that its copies take
    seconds: float | None
    database_bytes: int | None


def by_log_and_stage(record: RunRecord) -> list[StageTotal]:
    """Logs in the order taken, each with its stages."""
    totals = _totals(record, lambda stage: stage.server)
    logs = list(dict.fromkeys(total.server for total in totals))
    return sorted(totals, key=lambda total: logs.index(total.server))


def by_stage(record: RunRecord) -> list[StageTotal]:
    """All logs together."""
    return _totals(record, lambda stage: None)


def seconds_between_stages(record: RunRecord) -> float:
    return max(0, record.seconds - _wall_seconds(record.stages))


def compare(before: RunRecord, after: RunRecord) -> list[Change]:
    old, new = ({total.name: total for total in by_stage(run)} for run in (before, after))
    pairs = ((name, old.get(name), new.get(name)) for name in old | new)
    return [Change(name, a, b, _speedup(a, b) if a and b else None) for name, a, b in pairs]


def project(record: RunRecord) -> list[Projection]:
    """The planner's forecasts. A record without them gets a straight line, if it committed."""
    if all(log.seconds is not None for log in record.remaining):
        return [Projection(**log.model_dump()) for log in record.remaining]
    size, seconds = _committed(record)
    copies = [stage for stage in record.stages if stage.name == "copy" and stage.bytes]
    copy_pace = _ratio(_wall_seconds(copies), sum(stage.bytes for stage in copies)) or 0
    # Copying runs beside ingesting, so the slower of the two sets the pace.
    pace = max(seconds / size, copy_pace) if size else None
    growth = _ratio(record.database_growth, size)
    return [
        Projection(
            log.name,
            log.bundles,
            log.bytes,
            None if pace is None else log.bytes * pace,
            None if growth is None else max(0, round(log.bytes * growth)),
        )
        for log in record.remaining
    ]


def seconds_per_byte(records: Sequence[RunRecord]) -> float | None:
    """Wall seconds from parse to commit for a byte of live bundles in an empty map.

    It is that of the latest sizeable run whose rows had mostly not expired, without its copying.
    """
    for record in reversed(records):
        size, seconds = _committed(record)
        if size >= SIZEABLE_BYTES and seconds and record.expired * 2 <= record.rows:
            return seconds / (size * record.work_per_byte)
    return None


def copy_speed(records: Sequence[RunRecord]) -> float | None:
    """Bytes a second, in the latest run that copied enough to tell."""
    for record in reversed(records):
        copies = [stage for stage in record.stages if stage.name == "copy" and stage.bytes]
        if (size := sum(stage.bytes for stage in copies)) >= 10 * SIZEABLE_BYTES:
            return _ratio(size, _wall_seconds(copies))
    return None


def _totals(record: RunRecord, log_of: Callable[[StageRecord], str | None]) -> list[StageTotal]:
    groups: dict[tuple[str | None, str], list[StageRecord]] = {}
    for stage in sorted(record.stages, key=lambda stage: stage.start):
        groups.setdefault((log_of(stage), stage.name), []).append(stage)
    return [_total(record, server, stages) for (server, _), stages in groups.items()]


def _total(record: RunRecord, server: str | None, stages: Sequence[StageRecord]) -> StageTotal:
    name, seconds = stages[0].name, sum(stage.seconds for stage in stages)
    rows, size = sum(stage.rows for stage in stages), sum(stage.bytes for stage in stages)
    ours = sum(stage.cpu_seconds for stage in stages)
    mysql = _known_sum(stage.mysql_cpu_seconds for stage in stages)
    # One worker can keep one core busy, however many the machine has.
    core_seconds = sum(s.seconds * max(1, min(s.workers, record.cores)) for s in stages)
    copied = {stage.server for stage in record.stages if stage.name == "copy"}
    disks = [_disk_seconds(record, stage, stage.server in copied) for stage in stages]
    source = _ratio(_known_sum(source for source, _ in disks), seconds)
    array = _ratio(_known_sum(array for _, array in disks), seconds)
    shares: dict[Resource, float | None] = {
        "source disk": source,
        "array": array,
        "our CPU": _ratio(ours, core_seconds),
        # What MySQL does during a copy, it does for the stage beside it.
        "MySQL": None if name in _WITHOUT_MYSQL else _ratio(mysql, core_seconds),
    }
    running = any(stage.running for stage in stages)
    return StageTotal(
        name=name,
        server=server,
        seconds=seconds,
        cpu_seconds=ours,
        mysql_cpu_seconds=mysql,
        peak_memory=max(stage.peak_memory for stage in stages),
        rows=rows,
        bytes=size,
        rows_per_second=_ratio(rows or None, seconds),
        bytes_per_second=_ratio(size or None, seconds),
        shares=shares,
        disk_share=max((share for share in (source, array) if share is not None), default=None),
        # MySQL's share of a stage is known only at its end.
        bound=None if running or name in OVERHEAD or seconds < SHORTEST else _bound(shares),
        running=running,
    )


def _disk_seconds(
    record: RunRecord, stage: StageRecord, copied: bool
) -> tuple[float | None, float | None]:
    """How long the source and the array need for the stage's traffic, at their limits."""
    limits = record.limits
    if stage.name == "copy":
        return _ratio(stage.bytes, limits.source_read), _ratio(stage.bytes, limits.array_write)
    in_place = stage.name == "parse" and not copied and limits.source_read
    from_source = min(stage.bytes, stage.disk_read) if in_place else 0
    reading = _ratio(stage.disk_read - from_source, limits.array_read)
    writing = _ratio(stage.disk_written, limits.array_write)
    source = _ratio(from_source, limits.source_read) if in_place else None
    return source, _known_sum([reading, writing])


def _bound(shares: dict[Resource, float | None]) -> Resource | None:
    used = {resource: share or 0 for resource, share in shares.items()}
    busiest = max(used, key=lambda resource: used[resource])
    if used[busiest] >= BUSY:
        return busiest
    if used["our CPU"] + used["MySQL"] >= BUSY:  # a worker and its connection take turns
        return "our CPU" if used["our CPU"] > used["MySQL"] else "MySQL"
    return None


def _speedup(before: StageTotal, after: StageTotal) -> float | None:
    if before.rows and after.rows:
        return _ratio(after.rows_per_second, before.rows_per_second)
    if before.bytes and after.bytes:
        return _ratio(after.bytes_per_second, before.bytes_per_second)
    return None


def _committed(record: RunRecord) -> tuple[int, float]:
    """The bytes of bundles that went all the way into the map, and the time that it took."""
    last = max((stage.start for stage in record.stages if stage.name == "commit"), default=-1)
    stages = [s for s in record.stages if s.name in _INGESTING and s.start <= last]
    copies = (s for s in record.stages if s.name == "copy" and s.bytes)
    copied_at = {(s.server, s.wave): s.start + s.seconds for s in copies}
    for index, stage in enumerate(stages):
        if stage.name == "parse" and copied_at.get((stage.server, stage.wave), 0) > stage.start:
            # It followed the copy, so only its busy time is its own.
            busy = stage.cpu_seconds / max(1, min(stage.workers, record.cores))
            stages[index] = stage.model_copy(update={"seconds": min(stage.seconds, busy)})
    return sum(stage.bytes for stage in stages if stage.name == "parse"), _wall_seconds(stages)


def _wall_seconds(stages: Iterable[StageRecord]) -> float:
    """Time in which stages overlap counts once."""
    total = reached = 0.0
    for stage in sorted(stages, key=lambda stage: stage.start):
        end = stage.start + stage.seconds
        total += max(0, end - max(stage.start, reached))
        reached = max(reached, end)
    return total


def _known_sum(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) if known else None


def _ratio(amount: float | None, whole: float | None) -> float | None:
    return amount / whole if amount is not None and whole else None
