"""Keeping the map compact: at the end of each writing command, and by `ingest compact`."""

from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from time import monotonic

from common.errors import IngestError
from common.text import count_text, size_text
from db.importing.layouts import LAYOUTS
from db.keys import has_rows
from db.setup import database_bytes
from db.space_notes import is_note_due, note_disks
from db.waiting import TableInUse
from flows.recovery import finish_open_work, take_over
from planning.compactness import FileSize, MapFiles, may_be_due, measure_files
from planning.disk_forecast import disk_use
from runtime.run import Run
from runtime.sql_or_import import may_import
from stages.compact import missing_room
from stages.intent import has_open_work
from storage.source import is_remote
from tasks.compacting import rebuild
from tasks.preparing import open_map

_PAUSE_PER_SECOND, _LONGEST_PAUSE = 100, 120  # so looking takes a hundredth of the time
_IDLE_PAUSE = 600  # seconds more, while no wave goes in
_PAUSE_FOR_A_READER = 6 * 3600


def compact(run: Run) -> MapFiles:
    """Rebuild each file that would shrink by a tenth. Gives the files as they are then."""
    run.may_change_root = False  # so a map server that we cannot restart may go on running
    open_map(run)
    if has_open_work(run.journal):
        run.map_server.check_before_work(run.db, run.journal.state)
        finish_open_work(run)
    files = _measure(run)
    before, count = files.size, sum(1 for _ in _rebuild_in_turn(run, files, all_of_them=True))
    run.record.database_growth = files.size - before
    if shortage := _shortage(run, files):
        raise IngestError(shortage)
    done = f"Rebuilt {count_text(count, 'file')}" if count else "No file would shrink"
    was = f", down from {size_text(before)}" if files.size < before else ""
    run.record.outcome = (
        f"{done}. The map takes {size_text(files.size)}{was}. "
        f"In full pages it would take {size_text(files.in_full_pages)}."
    )
    return files


def compact_if_due(run: Run, one_only: bool = False) -> None:
    """Rebuild files until the map is within its bound. The rows of `tree` may get new ids.

    `one_only` is for the time between two waves. It rebuilds one file at most, and while none is
    due it looks only now and then.
    """
    began, state = monotonic(), run.journal.state
    next_look = run.next_look_at_files + _IDLE_PAUSE * (state.last_wave == run.wave_at_last_look)
    if (one_only and began < next_look) or state.unfinished:
        return
    if _is_worth_measuring(run):
        files = _measure(run)
        try:
            rebuilt = list(islice(_rebuild_in_turn(run, files), 1 if one_only else None))
        except TableInUse as error:  # the command's own work is done, and a follower goes on
            run.note(f"The map is compacted later. {error}")
            run.next_look_at_files = monotonic() + _PAUSE_FOR_A_READER
            return
        if rebuilt:
            run.record.idle = False
            if one_only:
                return
        if files.is_due and (shortage := _shortage(run, files)):
            run.note(shortage)
    run.db.commit()
    pause = min(_LONGEST_PAUSE, (monotonic() - began) * _PAUSE_PER_SECOND)
    run.next_look_at_files, run.wave_at_last_look = monotonic() + pause, state.last_wave


def _is_worth_measuring(run: Run) -> bool:
    db, settings = run.db, run.settings.for_planning
    if database_bytes(db) <= settings.compact_from:
        return False
    return is_note_due(db, datetime.now(UTC)) or may_be_due(db, settings)


def _measure(run: Run) -> MapFiles:
    settings = run.settings
    files = measure_files(run.db, settings.for_planning)
    source = Path(settings.source) if settings.source and not is_remote(settings.source) else None
    uses = disk_use(run.db, settings.for_planning, files, settings.store or source)
    note_disks(run.db, uses, datetime.now(UTC))
    return files


def _rebuild_in_turn(run: Run, files: MapFiles, all_of_them: bool = False) -> Iterator[FileSize]:
    """Gives each file when it is rebuilt, and keeps `files` up to date."""
    imports: bool | None = None
    while all_of_them or files.is_due:
        if not (old := next((e for e in _candidates(run, files) if not _lacks(run, e)), None)):
            return
        take_over(run)
        is_importable = old.file.table in LAYOUTS and run.settings.load != "sql"
        if is_importable and imports is None:
            imports = may_import(run, "MySQL rebuilds the files itself, which is slower. {}")
        files.files[old.file] = new = rebuild(run, old, is_importable and bool(imports))
        yield new


def _candidates(run: Run, files: MapFiles) -> list[FileSize]:
    keeps_ids = has_rows(run.db, "ingest_obsolete")  # it names rows of `tree` by their ids
    return [e for e in files.worth_rebuilding() if not (keeps_ids and e.file.table == "tree")]


def _lacks(run: Run, file: FileSize) -> int:
    places = run.workspace.scratch.folder, run.settings.mysql_folder
    return missing_room(run.db, file, *places, int(run.settings.keep_free))


def _shortage(run: Run, files: MapFiles) -> str | None:
    """It has no figure that changes, so that a long run notes it once."""
    if not any(_lacks(run, each) for each in _candidates(run, files)):
        return None
    return (
        "The map is not compact, since the disks lack the room to rebuild a file. "
        "`ingest compact --dry-run` shows the sizes. Free some space, or lower keep_free."
    )
