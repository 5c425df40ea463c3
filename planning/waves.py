"""Cutting the backlog into waves that fit the disks. Nothing here looks at a disk."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from operator import add
from pathlib import Path
from typing import Literal, NamedTuple

from ctmap.bundles import Bundle
from planning.pending import Backlog
from planning.sample import Density
from planning.size_model import EXPIRED_WORK, MapSize
from planning.wave_cost import Cost, WayName, by_import, by_sql

ROLES = ("copies", "scratch", "database")
Need = Counter[str]  # bytes for each role, and "aside": on the database's disk until the wave ends


@dataclass(frozen=True)
class Disk:
    """Where a role's files go. Roles on one filesystem have the same `device`, and share `free`."""

    path: Path | None
    device: int
    free: int


class Load(NamedTuple):
    """What some bundles bring, in bytes."""

    bundles: int = 0  # their number
    copies: float = 0  # still to be copied
    packed: float = 0  # in an empty map
    runs: float = 0
    work: float = 0  # of live bundles that would take as long

    def plus(self, other: "Load") -> "Load":
        return Load._make(map(add, self, other))


@dataclass(frozen=True)
class PlannedWave:
    portions: Sequence[tuple[Backlog, Sequence[Bundle]]]  # each log's next pending bundles
    loads: Sequence[Load]  # one for each portion
    need: Need
    work: float  # see `MapSize.work`
    map_after: MapSize
    way: WayName = "sql"
    lacks_room_to_import: int = 0  # the bytes that are missing, where an import would be cheaper
    lacks_room_aside: bool = False  # for its changed payloads

    @property
    def count(self) -> int:
        return sum(load.bundles for load in self.loads)


@dataclass(frozen=True)
class Planner:
    disks: Mapping[str, Disk]  # for each role whose disk can be seen
    as_of: datetime
    keep_free: int
    wave_bundles: int | None = None
    delete_copies: bool = False
    only_copy: bool = False
    binary_log: bool = False
    map_size: MapSize = field(default_factory=MapSize)
    new_server: int = 0  # what a MySQL that does not exist yet takes for itself
    load: Literal["auto"] | WayName = "sql"
    obstacle: str | None = None  # to an import, with what would remove it

    def waves(self, backlogs: Sequence[Backlog]) -> Iterator[PlannedWave]:
        """In order, each as large as the space that the earlier ones leave. Ends when none fits."""
        room = {disk.device: disk.free - self.keep_free for disk in self.disks.values()}
        self._take(room, Counter(database=self.new_server))
        queue = [_Cursor(each, int(self.as_of.timestamp())) for each in backlogs if each.pending]
        map_size = self.map_size
        while queue and (wave := self._largest_wave(queue, map_size, room)).portions:
            yield wave
            map_size = wave.map_after
            self._take(room, Counter({role: wave.need[role] for role in self._lasting}))

    def reach(self, backlogs: Sequence[Backlog]) -> int:
        """How many bundles there is room for."""
        return sum(wave.count for wave in self.waves(backlogs))

    def all_waves(self, backlogs: Sequence[Backlog]) -> list[PlannedWave]:
        """If not all fits, the waves that endless disks would give."""
        waves = list(self.waves(backlogs))
        if sum(wave.count for wave in waves) == pending_in(backlogs):
            return waves
        return list(replace(self, disks={}).waves(backlogs))

    def imports(self, backlogs: Sequence[Backlog]) -> bool:
        return self.load != "sql" and any(wave.way == "import" for wave in self.all_waves(backlogs))

    def total_need(self, waves: Sequence[PlannedWave]) -> Need:
        """Scratch space, and copies that are deleted, count for the largest wave."""
        total = Counter(database=self.new_server)
        for wave in waves:
            for role, size in wave.need.items():
                total[role] = (
                    total[role] + size if role in self._lasting else max(total[role], size)
                )
        total["database"] += total.pop("aside", 0)
        return total

    @property
    def _lasting(self) -> tuple[str, ...]:
        copies_go = self.delete_copies and not self.only_copy
        return ("database",) if copies_go else ("database", "copies")

    def _largest_wave(
        self, queue: list["_Cursor"], map_size: MapSize, room: Mapping[int, int]
    ) -> PlannedWave:
        """Takes the wave's bundles out of the queue."""
        portions, loads, whole = [], [], Load()

        def missing(load: Load, cost: Cost) -> int:
            left = dict(room)
            self._take(left, self._need(load, cost))
            return sum(max(0, min(0, room[device]) - free) for device, free in left.items())

        def fits(more: Load) -> bool:
            load = whole.plus(more)
            return any(not missing(load, cost) for cost in self._costs(load, map_size))

        while queue:
            cursor = queue[0]
            bundles, load = cursor.take(fits, self.wave_bundles)
            if bundles:
                portions.append((cursor.backlog, bundles))
                loads.append(load)
                whole = whole.plus(load)
            if not cursor.left:
                del queue[0]
            if cursor.left or self.wave_bundles:
                break
        costs = sorted(self._costs(whole, map_size), key=lambda cost: cost.work)
        cost = min(costs, key=lambda cost: missing(whole, cost))
        lacks = missing(whole, costs[0]) if costs[0].way == "import" else 0
        is_tight = bool(missing(whole, replace(cost, aside=cost.aside + cost.for_serving)))
        need, after = self._need(whole, cost), cost.map_after
        return PlannedWave(portions, loads, need, cost.work, after, cost.way, lacks, is_tight)

    def _costs(self, load: Load, map_size: MapSize) -> Iterator[Cost]:
        """One for each way that may be taken."""
        if self.only_copy or not load.bundles:
            yield Cost("sql", 0, map_size)
            return
        sizes = round(load.packed), round(load.runs), load.work
        if self.load != "import" or self.obstacle:
            yield by_sql(map_size, *sizes, self.binary_log)
        if self.load != "sql" and not self.obstacle:
            scratch, database = (self.disks.get(role) for role in ("scratch", "database"))
            apart = bool(scratch and database and scratch.device != database.device)
            yield by_import(map_size, *sizes, one_disk=not apart)

    def _need(self, load: Load, cost: Cost) -> Need:
        sizes = {"scratch": cost.scratch, "database": cost.growth, "aside": cost.aside}
        return Counter(copies=round(load.copies), **sizes)

    def _take(self, room: dict[int, int], need: Need) -> None:
        for role, disk in self.disks.items():
            room[disk.device] -= need[role] + need["aside"] * (role == "database")


class _Cursor:
    """The part of a backlog that no wave of the plan has taken yet."""

    def __init__(self, backlog: Backlog, as_of: int) -> None:
        self.backlog, self._start = backlog, 0
        self._density_at: Callable[[int], Density] = backlog.sample.along_the_log(as_of)

    @property
    def left(self) -> int:
        return len(self.backlog.pending) - self._start

    def take(self, fits: Callable[[Load], bool], most: int | None) -> tuple[list[Bundle], Load]:
        """As many as fit. The steps double and then halve, so the cost is that of those taken."""
        first, load, step, growing = self._start, Load(), 1, True
        end = first + min(self.left, most or self.left)
        while step and self._start < end:
            some = self.backlog.pending[self._start : min(self._start + step, end)]
            if fits(more := load.plus(self._load_of(some))):
                load, self._start = more, self._start + len(some)
            else:
                growing = False
            step = step * 2 if growing else step // 2
        return self.backlog.pending[first : self._start], load

    def _load_of(self, bundles: Sequence[Bundle]) -> Load:
        copies = packed = runs = work = 0.0
        for bundle in bundles:
            size, density = bundle.size, self._density_at(bundle.first)
            copies += size * (bundle in self.backlog.uncopied)
            packed += size * density.database
            runs += size * density.scratch
            work += size * (EXPIRED_WORK + (1 - EXPIRED_WORK) * density.live_share)
        return Load(len(bundles), copies, packed, runs, work)


def pending_in(backlogs: Sequence[Backlog]) -> int:
    return sum(len(backlog.pending) for backlog in backlogs)
