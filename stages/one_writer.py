"""Taking over the map: no update of the map server's may cross ours."""

import os
import re
import shutil
import time
from pathlib import Path

from common.text import printable, size_text
from db import myisam, updates
from db.connection import Database
from db.intents import Intent, Wave
from db.journal import Journal
from db.keys import has_rows
from db.server.process import data_folder
from db.setup import table_sizes
from planning.import_advice import LACKS_ROOM
from stages.intent import has_foreign_root, notice_myisam_crash, notice_other_writer
from stages.map_server import MapServer, Tell, why_unfit

_READS = re.compile(r"\s*(\(|SELECT|SHOW|WITH|$)", re.I)
OFFER = "`ingest db procedures` puts ours in their place."


def take_over(journal: Journal, server: MapServer) -> None:
    """Shut other writers out, and learn what they have done since our last write."""
    shut_out_updates(journal, server)
    # The map server does not notice a root that another program stores.
    restarts = has_foreign_root(journal) and server.stop(journal)
    notice_myisam_crash(journal)
    notice_other_writer(journal)
    _keep_down_if_unfit(journal, server)
    if restarts and not server.stays_down:
        server.start(journal)


def shut_out_updates(journal: Journal, server: MapServer) -> None:
    """Our lock keeps our procedures from beginning an update. Any other needs the unit stopped."""
    if not _other_writer(journal):  # yet a call from before they were ours can still run
        _wait_for_statements(journal.db, server.say, reads_too=False)
    if reason := _other_writer(journal):
        if not server.unit and updates.under_way(journal.db):
            server.note(
                "An update of the map server's is unfinished, and without map_server_unit this "
                "run cannot stop it. If it still runs, stop it now, and run `ingest verify` later."
            )
        server.keep_down(journal, reason)
        _wait_for_statements(journal.db, server.say, reads_too=True)  # they outlive the unit


def _other_writer(journal: Journal) -> str | None:
    db = journal.db
    if myisam.myisam_tables(db):
        return "a MyISAM map cannot be read while it is written."
    if not updates.is_guarded(db):
        return f"the map has F-PKI's procedures, which let its update cross ours. {OFFER}"
    if updates.under_way(db) or (not journal.state.dirty_is_ours and has_rows(db, "dirty")):
        return "an update of its own is unfinished."
    return None


def _wait_for_statements(db: Database, say: Tell, reads_too: bool) -> None:
    """Those that run now. Inside a procedure, a read can be followed by a write."""
    db.commit()  # they may wait for our locks
    running = updates.running_statements(db)
    waiting = {number for number, text in running.items() if reads_too or not _READS.match(text)}
    tell_at: float | None = time.monotonic() + 1
    while waiting := waiting & running.keys():
        if tell_at and time.monotonic() > tell_at:
            tell_at, text = None, printable(" ".join(running[min(waiting)].split())[:60])
            say(f"Waiting for MySQL's connection {min(waiting)} to end its statement: {text}")
        time.sleep(0.1)
        running = updates.running_statements(db)


def _keep_down_if_unfit(journal: Journal, server: MapServer) -> None:
    """For a map that an earlier writer left half changed. A switch is short, and ends by itself."""
    if not journal.state.is_switching and why_unfit(journal.db, journal.state):
        server.keep_down(journal, "the map's payloads or tree do not match its root.")


def reason_to_stop(
    db: Database, intent: Intent, keep_free: int, mysql_folder: Path | None
) -> str | None:
    """Why this change must write over the payloads that clients are given."""
    if isinstance(intent, Wave) and intent.until:
        return "--until leaves the tree behind the tables."
    if isinstance(intent, Wave):
        return LACKS_ROOM if intent.lacks_room_aside else None
    folder = mysql_folder or data_folder(db)
    needed = table_sizes(db)["domain_payloads"][1] + keep_free
    if folder and os.access(folder, os.F_OK) and shutil.disk_usage(folder).free < needed:
        return f"{LACKS_ROOM} It needs {size_text(needed)} free."
    return None
