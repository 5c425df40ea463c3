"""What a benchmark measures, and on which bundles."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

from common.errors import Refused
from ctmap.logs import Log, read_log
from report.progress import Watcher
from runtime.pool import LocalPool
from runtime.settings import Settings
from synthetic.workload import write_bundle

TEST_SET_BUNDLES = 10
BUNDLE_ROWS = 100_000


@dataclass(frozen=True)
class Plan:
    folder: Path | None = None  # a server folder; None for the reference workload
    rows: int = 1_000_000  # of the reference workload
    sweep: bool = True
    db_workers: Sequence[int] = ()
    more: Sequence[int] = ()  # rows that are then added to the map, step by step
    floor: bool = True
    verify: bool = False
    expired: bool = False
    fpki: Path | None = None
    fpki_schema: Path | None = None
    command: bool = False  # also time the whole `ingest run`

    def variants(self, settings: Settings) -> Iterator[tuple[str, str, int]]:
        """Engine, duplicates and database workers. The user's own settings come first."""
        own = settings.engine or "innodb", settings.on_duplicate, settings.db_processes
        counts = self.db_workers or sorted({2, settings.db_processes, 32})
        yield own
        if self.sweep:
            others = product(("innodb", "myisam"), ("keep", "overwrite"), counts)
            yield from (each for each in others if each != own)


def bundle_sets(plan: Plan, settings: Settings, home: Path, watcher: Watcher) -> list[Log]:
    """The test set, and the bundles of each step after it. Each is a folder of links in `home`."""
    if plan.folder:
        log = read_log(plan.folder)
        count = settings.limit_bundles or TEST_SET_BUNDLES
        sets, rest = [log.bundles[:count]], list(log.bundles[count:])
        for rows in plan.more:
            sets.append(())
            while rest and sum(bundle.entries for bundle in sets[-1]) < rows:
                sets[-1] += (rest.pop(0),)
        if not all(sets):
            raise Refused(f"{log.location} has too few bundles for the test set and --more.")
        logs = [replace(log, bundles=each) for each in sets]
    else:
        logs = _workload([plan.rows, *plan.more], settings, watcher)
    return [_linked(log, home / f"set{number}") for number, log in enumerate(logs)]


def _workload(steps: Sequence[int], settings: Settings, watcher: Watcher) -> list[Log]:
    """Its bundles are kept for the next benchmark."""
    source, start = settings.data_folder / "workload", 0
    sets: list[list[tuple[int, int]]] = []
    for rows in steps:
        size = min(BUNDLE_ROWS, max(1, rows // 2)) if not sets else BUNDLE_ROWS
        sets.append([(at, min(size, start + rows - at)) for at in range(start, start + rows, size)])
        start += rows
    wanted = [bundle for each in sets for bundle in each]
    with (
        watcher.progress("write the workload") as show,
        LocalPool(settings.parse_processes) as pool,
    ):
        for (first, rows), job in [(b, pool.submit(write_bundle, source, *b)) for b in wanted]:
            folder = job.result()
            show(first + rows, start, "rows")
    log = read_log(folder)
    return [
        replace(log, bundles=tuple(b for b in log.bundles if (b.first, b.entries) in each))
        for each in sets
    ]


def _linked(log: Log, parent: Path) -> Log:
    """F-PKI reads a whole folder, so each set gets one."""
    for bundle in log.bundles:
        link = parent / log.folder / bundle.name
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(Path(log.location, bundle.name))
    return replace(log, location=str(parent / log.folder))
