"""Stored results, and the disk limits that a run is held against."""

import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from pydantic import ValidationError

from common.errors import IngestError
from common.files import write_whole
from common.text import printable
from storage.filesystem import identity
from storage.iobench.result import RESULT_VERSION, IoResult
from storage.iobench.suite import measure, measure_source
from storage.paths import nearest_existing

Limits = tuple[float | None, float | None, float | None]  # source read, array read, array write

RECENT = timedelta(days=30)
QUICK_SIZE = 256 << 20
QUICK_SECONDS = 0.6  # for each of five passes
FEWEST_BYTES = 16 << 20  # less than this times the start of the threads, not the disk


def store_result(results_folder: Path, result: IoResult) -> Path:
    """Keep the result in place of the last one of its kind for that filesystem."""
    results_folder.mkdir(parents=True, exist_ok=True)
    file = _file(results_folder, result.filesystem, result.read_only)
    write_whole(file, result.model_dump_json(indent=2).encode())
    return file


def stored_limits(
    results_folder: Path, folder: Path | None, source_files: Sequence[Path]
) -> Limits:
    """The limits that recent results give. Measures nothing and writes nothing."""
    return _limits(
        _recent_source(results_folder, source_files), _recent_array(results_folder, folder)
    )


def recent_or_measure(
    results_folder: Path,
    folder: Path | None,
    source_files: Sequence[Path],
    say: Callable[[str], None],
) -> Limits:
    """Stored limits, else a quick measure. One that cannot be measured is None, not an error."""

    def attempt(what: str, quick_measure: Callable[[], IoResult]) -> IoResult | None:
        result = None
        say(f"Measuring {what}.")
        try:
            result = quick_measure()
            store_result(results_folder, result)
        except (IngestError, OSError) as error:
            say(f"The speed of {what} was not {'stored' if result else 'measured'}: {error}")
        return result

    array = _recent_array(results_folder, folder)
    if folder and not array:
        array = attempt(f"the disk under {printable(str(folder))}", lambda: _quick_array(folder))
    source = _recent_source(results_folder, source_files)
    if not source and _is_enough(source_files):
        source = attempt("the source disk", lambda: _quick_source(source_files))
    return _limits(source, array)


def _quick_array(folder: Path) -> IoResult:
    folder = nearest_existing(folder)
    size = min(QUICK_SIZE, shutil.disk_usage(folder).free // 10)
    if size < FEWEST_BYTES:
        raise IngestError("too little space is free for a test file.")
    return measure(folder, size=size, seconds=QUICK_SECONDS, method="builtin", quick=True)


def _quick_source(files: Sequence[Path]) -> IoResult:
    return measure_source(files, seconds=QUICK_SECONDS, method="builtin", quick=True)


def _is_enough(files: Sequence[Path]) -> bool:
    total = 0
    for file in files:
        with suppress(OSError):
            total += file.stat().st_size
        if total >= FEWEST_BYTES:
            return True
    return False


def _limits(source: IoResult | None, array: IoResult | None) -> Limits:
    return (
        source.limit("read") if source else None,
        array.limit("read") if array else None,
        array.limit("write") if array else None,
    )


def _recent_array(results_folder: Path, folder: Path | None) -> IoResult | None:
    return _recent(results_folder, nearest_existing(folder), False) if folder else None


def _recent_source(results_folder: Path, files: Sequence[Path]) -> IoResult | None:
    if not files:
        return None
    # A full result serves too, where the source is on the array's own filesystem.
    folder = files[0].parent
    return _recent(results_folder, folder, True) or _recent(results_folder, folder, False)


def _recent(results_folder: Path, folder: Path, read_only: bool) -> IoResult | None:
    try:
        file = _file(results_folder, identity(folder), read_only)
        result = IoResult.model_validate_json(file.read_bytes())
    except (OSError, ValidationError):
        return None
    fresh = abs(datetime.now(UTC) - result.measured) <= RECENT
    return result if fresh and result.version == RESULT_VERSION else None


def _file(results_folder: Path, filesystem: str, read_only: bool) -> Path:
    return results_folder / f"{filesystem}-{'read' if read_only else 'read-write'}.json"
