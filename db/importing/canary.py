"""Small tables that go the whole way on a server, before any of the map's does."""

import tempfile
from contextlib import ExitStack, suppress
from hashlib import sha256, shake_128
from pathlib import Path

import platformdirs

from db.connection import Database
from db.importing.building import Staging
from db.importing.exchanging import exchange
from db.importing.layouts import LAYOUTS
from db.importing.staging_tables import ImportFailed, discard, drop, make_blank, new_name

_WRITER_VERSION = 1  # a new one flies again on every server
_ROWS = 2500  # two levels in every index, also in the largest pages

Rows = dict[str, list[bytes]]


def fly_once(db: Database, folder: Path | None) -> None:
    """Raises what went wrong. A success is remembered, and only the folder is then proved again."""
    server = db.rows("SELECT @@server_uuid, @@version, @@innodb_page_size, %s", _WRITER_VERSION)
    name = sha256(repr(server).encode()).hexdigest()[:32]
    mark = platformdirs.user_cache_path("ct-ingest") / "canaries" / name
    if mark.exists():
        drop(db, make_blank(db, "tree", folder).name, folder)
        return
    for table, rows in _samples().items():
        _fly(db, table, rows, folder)
    with suppress(OSError):  # without a cache it flies each time
        mark.parent.mkdir(parents=True, exist_ok=True)
        mark.touch()


def _samples() -> dict[str, Rows]:
    """Between them they have each kind of column and of index."""
    keys = sorted(b"\0" + sha256(b"%d" % number).digest()[1:] for number in range(_ROWS))
    sizes = [200_000, 9000, 0, *range(100, 200)]
    values = [
        shake_128(key).digest(sizes[at] if at < len(sizes) else 40) for at, key in enumerate(keys)
    ]
    ends = b"", b"\t", b" ", b"." * 200
    return {
        "certs": {
            "cert_id": keys,
            "parent_id": [key * (key[1] % 2) for key in keys],
            "expiration": [b"%d-12-31 23:59:58" % (1950 + key[1]) for key in keys],
            "payload": values,
        },
        "domains": {
            "domain_id": keys,
            "domain_name": [b"%d%s" % (key[2], ends[key[3] % 4]) for key in keys],
        },
        "tree": {"key32": keys, "value": values},
    }


def _fly(db: Database, table: str, rows: Rows, folder: Path | None) -> None:
    layout, live = LAYOUTS[table], new_name("canary")
    with ExitStack() as cleanup:
        scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        cleanup.callback(discard, db, live, folder)
        db.write(f"CREATE TABLE {live} {layout.definition(partitions=1)}")
        with Staging(db, table, 0 if layout.is_sharded else None, scratch, folder) as staging:
            staging.add(rows, nullable=["parent_id"])
            staged = staging.finish()
        cleanup.callback(discard, db, staged.name, folder)
        exchange(db, staged, live)
        names = ", ".join(f"IFNULL(CAST({name} AS BINARY), '')" for name in rows)
        read = sorted(db.rows(f"SELECT {names} FROM {live}"))
        if read != list(zip(*rows.values(), strict=True)):
            raise ImportFailed(f"MySQL read other rows from {table} than were written")
        columns, places = ", ".join(rows), ", ".join(["%s"] * len(rows))
        first, *others = (values[0] for values in rows.values())
        db.write(f"INSERT INTO {live} ({columns}) VALUES ({places})", first[:-1], *others)
        db.write(f"DELETE FROM {live} WHERE {layout.order[0]} = %s", first)
        db.commit()
        said = [row[3] for row in db.rows(f"CHECK TABLE {live}")]
        if said != ["OK"]:
            raise ImportFailed(f"MySQL's check of {table} said: {' '.join(said)}")
