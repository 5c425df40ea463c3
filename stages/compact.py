"""Compact: one file of the map is written again, with the same rows.

It changes no row and no root, so it needs no intent. The new file takes the old one's place in one
statement, and what a crash leaves before that is an import's usual leavings.
"""

import shutil
from dataclasses import replace
from pathlib import Path

from ctmap.ids import SHARDS
from db import importing
from db.connection import Database
from db.importing import Staging
from db.importing.layouts import LAYOUTS
from db.setup import analyze_tables, estimated_rows
from db.space_notes import Rebuilt, note_rebuild
from db.table_files import TableFile, file_sizes, rebuild_in_mysql
from db.tree import last_row_id
from planning.compactness import FileSize
from planning.disk_forecast import mysql_disk
from stages.importing.partitions import Folders, building
from stages.job import advance
from stages.stage import Job, Stage

_SHARDS = {f"p{shard}": shard for shard in range(SHARDS)}
_SORTED_SHARE = 0.5  # of a file, at most, is the index that is sorted in the scratch folder


def rebuild(stage: Stage, old: FileSize, folders: Folders | None) -> FileSize:
    """By an import if it has `folders`, and else by MySQL. Gives the file's new size."""
    db, file = stage.db, old.file
    stage.meter.expect(estimated_rows(db, file.table) // (SHARDS if file.partition else 1))
    if folders:
        with building(stage, folders, file.table):
            stage.spread_mixed([Job.of(_import_again, file, folders)])
    else:
        stage.spread_mixed([Job.of(rebuild_in_mysql, file)])
        analyze_tables(db, file.table)
    stage.meter.record.rows = stage.meter.done
    rebuilt = Rebuilt(file_sizes(db, file.table)[file], old.in_full_pages)
    note_rebuild(db, old.key, rebuilt)
    return replace(old, size=rebuilt.size, last_rebuild=rebuilt)


def missing_room(
    db: Database, file: FileSize, scratch: Path, mysql_folder: Path | None, keep_free: int
) -> int:
    """The bytes that the disks lack for its rebuild. A disk that cannot be seen lacks none."""
    layout = LAYOUTS.get(file.file.table)
    is_sorted = layout and layout.is_sharded and layout.secondary
    needs = [
        (mysql_disk(db, mysql_folder), file.if_rebuilt),
        (scratch, round(file.in_full_pages * _SORTED_SHARE) if is_sorted else 0),
    ]
    left: dict[int, int] = {}
    for place, size in needs:
        if place and size:
            device = place.stat().st_dev
            left[device] = left.get(device, shutil.disk_usage(place).free - keep_free) - size
    return sum(max(0, -each) for each in left.values())


def _import_again(db: Database, file: TableFile, folders: Folders) -> None:
    shard = _SHARDS[file.partition] if file.partition else None
    with Staging(db, file.table, shard, folders.scratch, folders.mysql, merge=True) as table:
        staged = table.finish(advance)
    if file.table == "tree":
        # Its rows are numbered afresh. The next id stays above the journal's last one, by which
        # another writer's rows are noticed.
        importing.attach(db, staged)
        staged = replace(staged, last_id=last_row_id(db))
    folders.exchange(db, staged)
