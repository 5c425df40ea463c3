"""What the map takes on disk, and what `ingest compact` would make of that."""

from collections.abc import Collection
from typing import Any

from db.connection import Database
from planning.compactness import FileSize, measure_files
from planning.disk_forecast import disks_filling
from planning.settings import PlanSettings


def space(db: Database, settings: PlanSettings) -> dict[str, Any]:
    files = measure_files(db, settings)
    loose, every = set(files.worth_rebuilding()), files.files.values()

    def sums(some: Collection[FileSize]) -> dict[str, int]:
        return {
            "bytes": sum(each.size for each in some),
            "full_pages_bytes": sum(each.in_full_pages for each in some),
            "compacted_bytes": sum(e.if_rebuilt if e in loose else e.size for e in some),
            "files_to_rebuild": len(loose.intersection(some)),
        }

    names = sorted({file.table for file in files.files})
    return {
        **sums(every),
        "bound_bytes": files.bound,
        "room_needed_bytes": max((each.if_rebuilt for each in loose), default=0),
        "tables": {name: sums([e for e in every if e.file.table == name]) for name in names},
        "disks": disks_filling(db),
    }
