"""Cutting the backlog into waves that fit the disks, and saying so when it cannot fit."""

import shutil
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

from ctmap.growth import MapSize
from ctmap.logs import Bundle
from ctmap.text import size_text
from planning.pending import Backlog
from storage.paths import nearest_existing

# A merge reads from each of a wave's runs, and holds a 16,384th of its records at the least.
MOST_BUNDLES, MOST_BYTES = 2000, 250 * 10**9
_SCRATCH_PER_BUNDLE = 1 << 20  # the runs' fences
ROLES = ("copies", "scratch", "database")

Need = Counter[str]  # bytes for each role


@dataclass(frozen=True)
class PlannedWave:
    backlog: Backlog
    bundles: Sequence[Bundle]
    need: Need
    map_after: MapSize

    @property
    def portions(self) -> Sequence[tuple[Backlog, Sequence[Bundle]]]:
        """For each of the wave's logs, the next of its pending bundles."""
        return [(self.backlog, self.bundles)]


@dataclass(frozen=True)
class Planner:
    places: Mapping[str, Path]  # for each role that has a disk on this machine
    as_of: datetime
    keep_free: int
    wave_bundles: int | None = None
    delete_copies: bool = False
    only_copy: bool = False
    binary_log: bool = False
    map_size: MapSize = field(default_factory=MapSize)

    def waves(self, backlogs: Sequence[Backlog]) -> Iterator[PlannedWave]:
        """In order, each as large as the space that the earlier ones leave. Ends when none fits."""
        (disks, free), map_size = self._disks(), self.map_size
        for backlog in backlogs:
            start = 0
            while start < len(backlog.pending):
                wave = self._largest_wave(backlog, start, map_size, disks, free)
                if not wave.bundles:
                    return
                yield wave
                start, map_size = start + len(wave.bundles), wave.map_after
                lasting = ("database",) if self._copies_go else ("database", "copies")
                free.subtract(_by_disk(Counter({role: wave.need[role] for role in lasting}), disks))

    def all_waves(self, backlogs: Sequence[Backlog]) -> list[PlannedWave]:
        """If not all fits, the waves that endless disks would give."""
        waves = list(self.waves(backlogs))
        if sum(len(wave.bundles) for wave in waves) == _count(backlogs):
            return waves
        return list(replace(self, places={}).waves(backlogs))

    def fits(self, need: Need) -> bool:
        disks, free = self._disks()
        return not _by_disk(need, disks) - +free

    def total_need(self, backlogs: Sequence[Backlog]) -> Need:
        """Scratch space, and copies that are deleted, count for the largest wave."""
        total: Need = Counter()
        for wave in self.all_waves(backlogs):
            for role, size in wave.need.items():
                passing = role == "scratch" or (role == "copies" and self._copies_go)
                total[role] = max(total[role], size) if passing else total[role] + size
        return total

    def free_space(self) -> dict[str, int]:
        return {
            role: shutil.disk_usage(nearest_existing(path)).free
            for role, path in self.places.items()
        }

    def shortfall(self, backlogs: Sequence[Backlog]) -> str | None:
        """How far the run gets, and what would fit. None if all of it does."""
        waves, total = list(self.waves(backlogs)), _count(backlogs)
        reached = sum(len(wave.bundles) for wave in waves)
        if reached == total:
            return None
        need, free = self.total_need(backlogs), self.free_space()
        needs = ", ".join(
            f"{size_text(need[role])} for {role} ({size_text(free[role])} free at {path})"
            for role, path in self.places.items()
            if need[role]
        )
        end = (
            f", up to {waves[-1].bundles[-1].name} of {waves[-1].backlog.log.name}" if waves else ""
        )
        ways = "; ".join(self._ways_to_fit(backlogs, reached))
        return (
            f"The job does not fit. It needs about {needs}, and leaves {size_text(self.keep_free)} "
            f"free (keep_free). There is room for {reached:,} of {total:,} bundles{end}. "
            f"What would help: {ways}."
        )

    @property
    def _copies_go(self) -> bool:
        return self.delete_copies and not self.only_copy

    def _ways_to_fit(self, backlogs: Sequence[Backlog], reached: int) -> Iterator[str]:
        total = _count(backlogs)
        whole = [
            b.log.name
            for n, b in enumerate(backlogs, 1)
            if b.pending and _count(backlogs[:n]) <= reached
        ]
        if whole:
            yield f"fewer logs (room for {', '.join(whole)})"
        if (more := replace(self, delete_copies=True)._reach(backlogs)) > reached:
            yield f"--delete-copies (room for {more:,} bundles)"
        expiries = sorted(leaf[0] for backlog in backlogs for leaf in backlog.sample.leaves)
        for expiry in expiries[:: max(1, len(expiries) // 20)]:
            day = datetime.fromtimestamp(
                min(max(expiry, 0), 2**37) // 86_400 * 86_400 + 86_400, UTC
            )
            if day > self.as_of and replace(self, as_of=day)._reach(backlogs) == total:
                yield f"a later as-of time (all fits with --as-of {day.date()})"
                break
        yield "more disk space"

    def _reach(self, backlogs: Sequence[Backlog]) -> int:
        return sum(len(wave.bundles) for wave in self.waves(backlogs))

    def _disks(self) -> tuple[dict[str, int], Counter[int]]:
        """Each role's filesystem, and the space that the run may take on each."""
        disks = {role: nearest_existing(path).stat().st_dev for role, path in self.places.items()}
        free = {disks[role]: size - self.keep_free for role, size in self.free_space().items()}
        return disks, Counter(free)

    def _largest_wave(
        self,
        backlog: Backlog,
        start: int,
        map_size: MapSize,
        disks: Mapping[str, int],
        free: Counter[int],
    ) -> PlannedWave:
        density = backlog.sample.density(int(self.as_of.timestamp()))
        bundles: list[Bundle] = []
        need: Need = Counter()
        size = copies = taken = 0
        for bundle in backlog.pending[start : start + (self.wave_bundles or MOST_BUNDLES)]:
            size += bundle.size
            copies += bundle.size * (bundle in backlog.uncopied)
            more, packed = Counter(copies=copies), round(size * density.database)
            if not self.only_copy:
                runs = max(round(size * density.scratch), map_size.tree_scratch(packed))
                more["scratch"] = runs + (len(bundles) + 1) * _SCRATCH_PER_BUNDLE
                more["database"] = map_size.growth(packed) * (1 + self.binary_log)
            if _by_disk(more, disks) - +free or (bundles and size > MOST_BYTES):
                break
            bundles.append(bundle)
            need, taken = more, packed
        return PlannedWave(backlog, bundles, need, map_size.after(taken))


def _by_disk(need: Need, disks: Mapping[str, int]) -> Counter[int]:
    total: Counter[int] = Counter()
    for role, disk in disks.items():
        total[disk] += need[role]
    return total


def _count(backlogs: Sequence[Backlog]) -> int:
    return sum(len(backlog.pending) for backlog in backlogs)
