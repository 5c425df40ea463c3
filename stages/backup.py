"""A backup: a folder with mysqldump's output, and a manifest that says what it must give."""

import json
from collections.abc import Callable
from datetime import UTC, datetime
from hashlib import file_digest
from pathlib import Path
from typing import Any

from isal import igzip
from pydantic import BaseModel

from common.errors import IngestError, Refused
from common.files import sync, write_whole
from common.text import time_text
from db import dump
from db.connection import Database
from db.journal import OF_THIS_SERVER, Journal, MapState
from db.keys import has_rows
from db.old_journals import upgraded
from db.schema import SCHEMA_VERSION
from db.server.install import find_client
from db.setup import analyze_tables, create_missing
from db.tree import read_root
from report.progress import BYTES
from stages.intent import has_open_work
from stages.meter import Meter

BACKUP_VERSION = 1
DUMP, MANIFEST = "map.sql.gz", "backup.json"
_BLOCK = 1 << 20

Say = Callable[[str], None]


class Backup(BaseModel):
    """The manifest. It is written last, so a folder without one holds no backup."""

    version: int = BACKUP_VERSION
    journal_version: int = SCHEMA_VERSION
    made: str
    database: str
    root: str | None
    bytes: int
    sha256: str
    journal: dict[str, Any]  # the map's own stays in place during a restore, to say so


def check_folder(folder: Path) -> None:
    """What a backup that was cut short left there is written over."""
    if (folder / MANIFEST).exists():
        raise Refused(f"{folder} holds a backup already. Name a new folder.")
    if folder.exists() and not folder.is_dir():
        raise Refused(f"{folder} is a file. Name a new or empty folder.")
    harmless = {folder / DUMP, folder / "lost+found", *folder.glob(f"{MANIFEST}.*.tmp")}
    if set(folder.glob("*")) - harmless:
        raise Refused(f"{folder} holds other files. Name a new or empty folder.")


def back_up(journal: Journal, folder: Path, meter: Meter, say: Say) -> Backup:
    db = journal.db
    if has_open_work(journal) or has_rows(db, "dirty"):
        raise Refused(
            f"A backup needs a finished map, and {journal.state.unfinished or 'an update'} is "
            "unfinished. Let it end, or see `ingest status`."
        )
    program, root = find_client("mysqldump", say), read_root(db)
    db.commit()
    folder.mkdir(parents=True, exist_ok=True)
    meter.expect(0, BYTES)
    try:
        with igzip.open(folder / DUMP, "wb", 1) as packed, dump.dumping(program, db) as sql:
            while block := sql.read(_BLOCK):
                packed.write(block)
                meter.advance(len(block))
        sync(folder / DUMP)
        # Our lock does not hold back an update that has begun, nor F-PKI's own procedures.
        if read_root(db) != root or has_rows(db, "dirty"):
            raise IngestError("Another program changed the map during the backup. Make it again.")
    except BaseException:
        (folder / DUMP).unlink(missing_ok=True)
        raise
    meter.record.bytes = (folder / DUMP).stat().st_size
    backup = Backup(
        made=time_text(datetime.now(UTC)),
        database=str(db.target),
        root=root.hex() if root else None,
        bytes=meter.record.bytes,
        sha256=_sha256(folder / DUMP),
        journal=journal.state.model_dump(exclude=OF_THIS_SERVER),
    )
    text = json.dumps(backup.model_dump(), indent=2, default=datetime.isoformat)
    write_whole(folder / MANIFEST, text.encode())
    return backup


def read_backup(folder: Path) -> Backup:
    """Refuses one that is not whole."""
    try:
        document = json.loads((folder / MANIFEST).read_bytes())
        if document["version"] > BACKUP_VERSION or document["journal_version"] > SCHEMA_VERSION:
            raise Refused(f"A later release made the backup in {folder}. Upgrade ct-ingest.")
        backup = Backup.model_validate(document)
        backup.journal = upgraded(backup.journal, backup.journal_version)
        MapState.model_validate(backup.journal)
        if _sha256(folder / DUMP) == backup.sha256:
            return backup
        fault = f"{DUMP} does not match its checksum"
    except OSError as error:
        fault = f"cannot read {Path(error.filename or DUMP).name}: {error.strerror}"
    except (ValueError, KeyError, TypeError):
        fault = f"{MANIFEST} is damaged"
    raise Refused(
        f"{folder} holds no whole backup: {fault}. Name a folder that `ingest db backup` "
        "finished. Nothing was changed."
    )


def holds_a_map(db: Database) -> bool:
    return any(has_rows(db, table) for table in ("certs", "policies", "root", "ingest_bundles"))


def load_tables(journal: Journal, folder: Path, program: Path, meter: Meter) -> None:
    """From the first write until the restore ends, the journal makes every other writer refuse."""
    db = journal.db
    journal.begin_restore()
    db.make_durable()
    dump.drop_all_but_journal(db)
    db.commit()
    meter.record.bytes = (folder / DUMP).stat().st_size
    meter.expect(meter.record.bytes, BYTES)
    with (
        (folder / DUMP).open("rb") as file,
        igzip.IGzipFile(fileobj=file) as packed,
        dump.loading(program, db.target) as sql,
    ):
        while block := packed.read(_BLOCK):
            sql.write(block)
            meter.advance(file.tell() - meter.done)
    # This adds the procedures, and brings an older release's tables up to date.
    create_missing(db, None)
    analyze_tables(db, "certs", "domains", "domain_certs", "domain_payloads", "tree")


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()
