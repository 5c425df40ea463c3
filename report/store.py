"""Run records on disk: one JSON file for each run."""

import fcntl
import json
import logging
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from common.errors import IngestError, Refused, suggestion
from common.files import write_whole
from common.text import printable
from report.record import RECORD_VERSION, RunRecord

IDLE_KEPT, _THINNED_AT_ONCE = 500, 50
_log = logging.getLogger(__name__)


def save_run(folder: Path, record: RunRecord) -> Path:
    """Replace the run's file in one step, so that a reader or a crash never sees half of it."""
    file = folder / f"{quote(os.fsencode(record.id), safe='')}.json"
    # Not model_dump_json: it refuses a folder name that is not UTF-8.
    text = json.dumps(record.model_dump(mode="json"), indent=2)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        write_whole(file, f"{text}\n".encode())
    except OSError as error:
        raise IngestError(
            f"Cannot store the run's record in {printable(str(folder))}: {error.strerror}. "
            "Free some space there, or choose another --data-dir."
        ) from error
    return file


def run_files(folder: Path) -> list[Path]:
    """Oldest first, since an id begins with its time."""
    try:
        return sorted(file for file in folder.iterdir() if file.suffix == ".json")
    except FileNotFoundError:
        return []
    except OSError as error:
        raise Refused(
            f"Cannot read the runs in {printable(str(folder))}: {error.strerror}. "
            "Check --data-dir, and that this user may read it."
        ) from None


def load_runs(folder: Path, say: Callable[[str], None] = _log.warning) -> list[RunRecord]:
    """The stored runs, oldest first. `say` is told of each file that is left out."""
    records = []
    for file in run_files(folder):
        try:
            records.append(read_run(file))
        except IngestError as error:
            say(f"Left out {printable(str(file))}: {error}")
    return sorted(records, key=lambda record: record.started.timestamp())


def thin_out(folder: Path) -> None:
    """A schedule leaves a record every few minutes. Only the latest idle ones are worth keeping."""
    with suppress(IngestError, OSError):
        for file in run_files(folder)[-IDLE_KEPT - _THINNED_AT_ONCE : -IDLE_KEPT]:
            with suppress(IngestError):
                if read_run(file).idle:
                    file.unlink()


def choose_run(records: Sequence[RunRecord], name: str) -> RunRecord:
    """The run with this id or start of an id, or the `latest`, or the `previous` one."""
    if back := {"latest": 1, "previous": 2}.get(name):
        # A schedule leaves many runs that found nothing to do.
        if len(busy := [record for record in records if not record.idle]) >= back:
            return busy[-back]
        if len(records) < back:
            raise Refused(f"There is no {name} run. `ingest report --list` shows the stored runs.")
        return records[-back]
    fitting = [r for r in records if r.id == name] or [r for r in records if r.id.startswith(name)]
    if len(fitting) == 1:
        return fitting[0]
    if fitting:
        problem = f"'{name}' fits {len(fitting)} runs. Give more of the id."
    else:
        problem = f"There is no run {name}.{suggestion(name, (r.id for r in records))}"
    raise Refused(f"{printable(problem)} `ingest report --list` shows the stored runs.")


def read_run(file: Path) -> RunRecord:
    """A killed run cannot say so in its record, but the lock beside the record is free."""
    record = _read(file)
    if record.status == "running" and not _is_locked(file.with_suffix(".lock")):
        record = _read(file)  # it may have ended just now
        record.killed = record.status == "running"
    return record


def _is_locked(file: Path) -> bool:
    try:
        with file.open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except OSError as error:
        return not isinstance(error, FileNotFoundError)  # in doubt, call no run dead
    return False


def _read(file: Path) -> RunRecord:
    try:
        values = json.loads(file.read_bytes(), parse_constant=_refuse_constant)
        version = values.get("version") if isinstance(values, dict) else None
        if isinstance(version, int) and version > RECORD_VERSION:
            raise IngestError(
                f"it has version {version}, and this ct-ingest reads version {RECORD_VERSION}. "
                "Upgrade ct-ingest to see it."
            )
        return RunRecord.model_validate(values)
    except OSError as error:
        raise IngestError(f"{error.strerror}.") from None
    except (ValueError, RecursionError):
        raise IngestError("it is damaged, or no run record. The map does not need it.") from None


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is no figure")
