"""How much larger the map is than its rows, and which of its files to rebuild."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from db.connection import Database
from db.importing import why_not
from db.importing.layouts import LAYOUTS
from db.space_notes import Rebuilt, last_rebuilds
from db.table_files import TableFile, file_sizes, size_in_full_pages
from planning.settings import PlanSettings

BOUND = 1.3  # times the map's size in full pages, and `compact_from` on top
_DUE = 1.27  # leaves a margin for the error of the samples
_WITH_ROOM = 1.12  # an import leaves a tenth of each page free
_WORTHWHILE = 1.1  # times the size that a rebuild would give
_SMALLEST_FILE, _UNFILLED_EXTENTS = 160 << 10, 4 << 20
_RESERVE, _RESERVE_FROM = 9 << 20, 400 << 10  # MySQL claims it once an index needs whole extents
SAMPLE = 2000  # rows, which give a file's content to 2%
_GLANCE, _ERROR_OF_GLANCE = 200, 0.05  # rows of each file, and the most error in the map's sum


@dataclass(frozen=True)
class FileSize:
    file: TableFile
    size: int
    in_full_pages: int
    last_rebuild: Rebuilt | None = None
    is_importable: bool = True

    @property
    def key(self) -> str:
        """Of its last rebuild. What MySQL made of a file says nothing of an import."""
        return f"{self.file} by {'import' if self.is_importable else 'MySQL'}"

    @property
    def if_rebuilt(self) -> int:
        """By its last rebuild, if it had one. So a file that cannot shrink is tried only once."""
        full = self.in_full_pages
        if not (last := self.last_rebuild):
            room = 1 if self.file.table == "tree" else _WITH_ROOM  # its new rows go to the end
            has_reserve = not self.is_importable and full > _RESERVE_FROM
            unused = _RESERVE if has_reserve else min(4 * full, _UNFILLED_EXTENTS)
            return round(full * room) + _SMALLEST_FILE + unused
        if full < last.in_full_pages:
            return max(_SMALLEST_FILE, last.size * full // last.in_full_pages)
        return max(_SMALLEST_FILE, last.size + round((full - last.in_full_pages) * _WITH_ROOM))


@dataclass(frozen=True)
class MapFiles:
    files: dict[TableFile, FileSize]
    allowance: int

    @property
    def size(self) -> int:
        return sum(each.size for each in self.files.values())

    @property
    def in_full_pages(self) -> int:
        return sum(each.in_full_pages for each in self.files.values())

    @property
    def bound(self) -> int:
        return round(BOUND * self.in_full_pages) + self.allowance

    @property
    def due_at(self) -> int:
        return round(_DUE * self.in_full_pages) + self.allowance

    @property
    def is_due(self) -> bool:
        return self.size > self.due_at

    def worth_rebuilding(self) -> list[FileSize]:
        """The loosest first. Taking only as many as are needed keeps them out of step."""
        loose = (each for each in self.files.values() if each.size > _WORTHWHILE * each.if_rebuilt)
        return sorted(loose, key=lambda each: each.if_rebuilt / each.size)


def measure_files(db: Database, settings: PlanSettings) -> MapFiles:
    imports = settings.load != "sql" and not why_not(db, settings.mysql_folder, canary=False)
    rebuilds, files = last_rebuilds(db), {}
    for file, size, full in _sampled(db, SAMPLE):
        found = FileSize(file, size, full, is_importable=imports and file.table in LAYOUTS)
        files[file] = replace(found, last_rebuild=rebuilds.get(found.key))
    return MapFiles(files, settings.compact_from)


def may_be_due(db: Database, settings: PlanSettings) -> bool:
    """A glance, which spares most commands the measuring."""
    excess = (size - full * (_DUE - _ERROR_OF_GLANCE) for _, size, full in _sampled(db, _GLANCE))
    return sum(excess) > settings.compact_from


def _sampled(db: Database, rows: int) -> Iterator[tuple[TableFile, int, int]]:
    page_size = int(db.variable("innodb_page_size"))
    for file, size in file_sizes(db).items():
        full = size_in_full_pages(db, file, page_size, rows)
        db.commit()  # or the tables that it has read would hold up a run's exchanges
        yield file, size, size if full is None else min(size, full)
