"""What to say of a job that does not fit: how far it gets, and what would help."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from itertools import accumulate

from common.text import size_text
from planning.pending import Backlog
from planning.waves import Planner, pending_in

_DAY, _LAST_SECOND = 86_400, 2**37


def shortfall(planner: Planner, backlogs: Sequence[Backlog]) -> str | None:
    """None if all of the job fits the disks that can be seen."""
    waves, total = list(planner.waves(backlogs)), pending_in(backlogs)
    reached = sum(wave.count for wave in waves)
    if reached == total:
        return None
    need = planner.total_need(planner.all_waves(backlogs))
    shares: dict[int, list[str]] = {}
    for role, disk in planner.disks.items():
        if need[role]:
            shares.setdefault(disk.device, []).append(role)
    needs = "; ".join(
        " and ".join(f"{size_text(need[role])} for {role}" for role in roles)
        + f", with {size_text((disk := planner.disks[roles[0]]).free)} free"
        + (f" at {disk.path}" if disk.path else "")
        for roles in shares.values()
    )
    end = ""
    if waves:
        backlog, bundles = waves[-1].portions[-1]
        end = f", up to {bundles[-1].name} of {backlog.log.name}"
    return (
        f"The job does not fit. It needs about {needs}. It leaves {size_text(planner.keep_free)} "
        f"free (keep_free). There is room for {reached:,} of {total:,} bundles{end}. "
        f"What would help: {'; '.join(_ways_to_fit(planner, backlogs, reached))}."
    )


def as_of_that_fits(planner: Planner, backlogs: Sequence[Backlog]) -> datetime | None:
    """The earliest later day as of which all fits, and the map is not left empty."""
    expiries = {leaf[0] for backlog in backlogs for leaf in backlog.sample.leaves}
    ends = {(min(each, _LAST_SECOND) // _DAY + 1) * _DAY for each in expiries}
    days = [
        datetime.fromtimestamp(day, UTC) for day in sorted(ends) if day > planner.as_of.timestamp()
    ]
    del days[-1:]
    total = pending_in(backlogs)
    first = bisect_left(
        days, True, key=lambda d: replace(planner, as_of=d).reach(backlogs) == total
    )
    return days[first] if first < len(days) else None


def _ways_to_fit(planner: Planner, backlogs: Sequence[Backlog], reached: int) -> Iterator[str]:
    ends = zip(backlogs, accumulate(len(each.pending) for each in backlogs), strict=True)
    if whole := [each.log.name for each, end in ends if each.pending and end <= reached]:
        yield f"fewer logs (room for {', '.join(whole)})"
    if (
        planner.wave_bundles
        and (more := replace(planner, wave_bundles=None).reach(backlogs)) > reached
    ):
        yield f"no --wave-bundles (room for {more:,} bundles)"
    if (more := replace(planner, delete_copies=True).reach(backlogs)) > reached:
        yield f"--delete-copies (room for {more:,} bundles)"
    if day := as_of_that_fits(planner, backlogs):
        yield f"a later as-of time (all fits with --as-of {day.date()})"
    if planner.map_size.size:
        yield "`ingest compact`, if its --dry-run shows a gain"
    yield "more disk space"
