"""How much larger the map is than its rows, and which of its files to rebuild."""

from dataclasses import dataclass

from db.connection import Database
from db.space_notes import Rebuilt, last_rebuilds
from db.table_files import TableFile, file_sizes, size_in_full_pages

BOUND = 1.3  # times the map's size in full pages, and `compact_from` on top
_DUE = 1.27  # leaves a margin for the error of the samples
_WITH_ROOM = 1.12  # an import leaves a tenth of each page free
_WORTHWHILE = 1.1  # times the size that a rebuild would give
_SMALLEST_FILE, _UNFILLED_EXTENTS = 160 << 10, 4 << 20


@dataclass(frozen=True)
class FileSize:
    file: TableFile
    size: int
    in_full_pages: int
    last_rebuild: Rebuilt | None = None

    @property
    def if_rebuilt(self) -> int:
        """By its last rebuild, if it had one. So a file that cannot shrink is tried only once."""
        full = self.in_full_pages
        if not (last := self.last_rebuild):
            room = 1 if self.file.table == "tree" else _WITH_ROOM  # its new rows go to the end
            return round(full * room) + _SMALLEST_FILE + min(4 * full, _UNFILLED_EXTENTS)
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
    def is_due(self) -> bool:
        return self.size > _DUE * self.in_full_pages + self.allowance

    def worth_rebuilding(self) -> list[FileSize]:
        """The loosest first. Taking only as many as are needed keeps them out of step."""
        loose = (each for each in self.files.values() if each.size > _WORTHWHILE * each.if_rebuilt)
        return sorted(loose, key=lambda each: each.if_rebuilt / each.size)


def measure_files(db: Database, allowance: int) -> MapFiles:
    page_size, rebuilds = int(db.variable("innodb_page_size")), last_rebuilds(db)
    files = {}
    for file, size in file_sizes(db).items():
        full = size_in_full_pages(db, file, page_size)
        db.commit()  # or the tables that it has read would hold up a run's exchanges
        full = size if full is None else min(size, full)
        files[file] = FileSize(file, size, full, rebuilds.get(str(file)))
    return MapFiles(files, allowance)
