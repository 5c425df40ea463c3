"""Signs of a running F-PKI map server. It keeps its root in memory, so a new root breaks it."""

import json
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC
from itertools import chain
from pathlib import Path

import psutil

from common.text import time_text
from db import map_server
from db.connection import Database
from db.server.process import is_local
from db.setup import table_engines

WAYS_OUT = (
    "Set map_server_unit, so that a run restarts it at the switch. Or stop it, give "
    "--map-server-stopped, and start it afterwards. Or serve the map with `ingest respond`, "
    "which needs no restart, and give that flag once."
)
_PROGRAM = "mapserver"


def first_sign(db: Database, counts_starts: bool = True) -> str | None:
    """Half a sentence on why a map server seems to run on this map. A start may be long past."""
    signs = chain(_signs_of_life(db), _signs_of_a_start(db) if counts_starts else ())
    return next(signs, None) if "root" in table_engines(db) else None


def _signs_of_life(db: Database) -> Iterator[str]:
    for process in psutil.process_iter(["name"]):
        if process.info["name"] == _PROGRAM and _serves(process, db):
            yield f"process {process.pid} is configured for this map"
    for number in map_server.connections_of_go_programs(db):
        yield f"MySQL's connection {number} looks like its own"


def _signs_of_a_start(db: Database) -> Iterator[str]:
    if started := map_server.last_start(db):
        noticed = time_text(started.replace(tzinfo=UTC))
        yield f"its start turned MySQL's redo log off, as seen at {noticed}"
    if map_server.redo_log_is_off(db):
        yield "its start has turned MySQL's redo log off"


def _serves(process: psutil.Process, db: Database) -> bool:
    """Its last argument is its configuration. One that we cannot read leaves the other signs."""
    with suppress(psutil.Error, OSError, ValueError, LookupError, TypeError):
        file = Path(process.cmdline()[-1])
        file = file if file.is_absolute() else process.cwd() / file
        values = json.loads(file.read_bytes())["DBConfig"]["Values"]
        if socket := values.get("MYSQL_LOCALSOCKET"):
            is_our_mysql = Path(socket).samefile(db.variable("socket"))
        else:
            is_our_mysql = int(values.get("MYSQL_PORT") or 3306) == db.variable("port")
        return bool(values["DBNAME"] == db.target.database and is_our_mysql and is_local(db))
    return False
