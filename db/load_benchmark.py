"""A benchmark's floor: the time that LOAD DATA alone takes for a finished map's sorted tables."""

import pickle
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ctmap.ids import SHARDS
from db.connection import Database
from db.keys import between, bounds, key_ranges
from db.loader import LoadData
from db.target import Target

CONNECTIONS = 2
_TABLES = {
    "certs": ("cert_id", "parent_id", "expiration", "payload"),
    "domains": ("domain_id", "domain_name"),
    "domain_certs": ("domain_id", "cert_id"),
    "domain_payloads": ("domain_id", "cert_ids", "cert_ids_id"),
    "tree": ("key32", "value"),
}


def export_tables(db: Database, folder: Path) -> list[list[Path]]:
    """Write ready-made loads. Gives each shard's files."""
    shards: list[list[Path]] = [[] for _ in range(SHARDS)]
    for table, names in _TABLES.items():
        count = db.value(f"SELECT COUNT(*) FROM {table}")
        values = ", ".join(f"IFNULL(CAST({name} AS BINARY), _binary'')" for name in names)
        index, within = ("key_UNIQUE", bounds) if table == "tree" else ("PRIMARY", between)
        select = f"SELECT {values} FROM {table} FORCE INDEX ({index}) WHERE "
        for shard, files in enumerate(shards):
            for keys in key_ranges(shard, count):
                if rows := sorted(db.rows(select + within(names[0], *keys))):
                    columns = dict(zip(names, zip(*rows, strict=True), strict=True))
                    files.append(folder / f"{shard}-{len(files)}")
                    files[-1].write_bytes(
                        pickle.dumps(LoadData.of(table, columns, False, names[1:]))
                    )
    return shards


def seconds_to_load(target: Target, shards: list[list[Path]]) -> float:
    def load_shard(files: list[Path]) -> None:
        with Database(target) as db:
            for file in files:
                pickle.loads(file.read_bytes()).send(db)
                db.commit()

    began = time.monotonic()
    pool = ThreadPoolExecutor(CONNECTIONS)
    try:
        list(pool.map(load_shard, shards))
    finally:
        pool.shutdown(cancel_futures=True)
    return time.monotonic() - began
