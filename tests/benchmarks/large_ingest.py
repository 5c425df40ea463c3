"""The largest ingest that a disk holds, against the million. See docs/performance.md.

    python -m tests.benchmarks.large_ingest FOLDER --rows N [--pool MIB]

FOLDER needs about 4.7 kB for each row. The source in it is deleted once it is parsed.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat
from pathlib import Path

from db.connection import Database
from db.server.private import PrivateServer, Tuning
from db.setup import drop_database
from report.store import load_runs
from synthetic.workload import write_bundle
from tests.benchmarks.one_pass import record_of, span

BUNDLE_ROWS = 100_000
SHOWN = {"name", "seconds", "cpu_seconds", "mysql_cpu_seconds", "idle_seconds", "peak_memory"}


def started(home, log, *options):
    command = [sys.executable, "-m", "cli", "run", "--json", log, *options]
    environment = os.environ | {"INGEST_DATA_DIR": str(home)}
    return subprocess.Popen(command, stdout=subprocess.PIPE, env=environment, cwd=home)


def delete_once_parsed(home, log, process):
    def is_parsed(run):
        return run.status == "running" and any(stage.name == "load" for stage in run.stages)

    while process.poll() is None and not any(map(is_parsed, load_runs(home / "runs"))):
        time.sleep(2)
    shutil.rmtree(log)


def figures(record):
    return {
        "rows": record.rows,
        "waves": max(stage.wave or 0 for stage in record.work),
        "seconds": round(span(record.work), 1),
        "microseconds_a_row": round(span(record.work) / record.rows * 1e6, 1),
        "stages": [each.model_dump(include=SHOWN) for each in record.work],
        "peak_memory": max(stage.peak_memory for stage in record.work),
        "written": sum(stage.disk_written for stage in record.work),
        "map": record.database_growth,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, required=True)
    parser.add_argument("--pool", type=int, default=1024, help="the buffer pool, in MiB")
    given = parser.parse_args()
    home, firsts = given.folder.absolute(), range(0, given.rows, BUNDLE_ROWS)
    with ProcessPoolExecutor() as pool:
        log, *_ = pool.map(write_bundle, repeat(home / "source"), firsts, repeat(BUNDLE_ROWS))
    mysql = PrivateServer(home / "mysql", Tuning(given.pool << 20, doublewrite=False), print)
    try:
        target = mysql.start()
        for _ in range(2):  # the first also measures the disk, and touches the pool's memory
            million = record_of(started(home, log, "--limit-bundles", "10"))
            print(json.dumps(figures(million)), flush=True)
            with Database(target, select=False) as db:
                drop_database(db)
        delete_once_parsed(home, log, process := started(home, log))
        print(json.dumps(figures(record_of(process))), flush=True)
    finally:
        mysql.stop()


if __name__ == "__main__":
    main()
