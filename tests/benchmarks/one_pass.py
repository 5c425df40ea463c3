"""Is a run's cost linear, and does a stop cost little? See docs/performance.md.

    python -m tests.benchmarks.one_pass FOLDER [inputs|scale|waves|kill|slow-source ...]
        [--rows N] [--load auto|sql|import] [--pool MIB]

FOLDER keeps the inputs between calls. It needs about ten kilobytes for each row.
"""

import argparse
import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from itertools import count, groupby, islice
from pathlib import Path

from isal import igzip

from ctmap.logs import read_log
from db.connection import Database
from db.server.private import PrivateServer, Tuning
from report.record import RunRecord
from report.store import load_runs
from runtime.prefect.server import PrefectServer
from synthetic.workload import write_bundle

LOGS, LARGE_BUNDLES, SMALL_BUNDLES = 5, 50, 20_000
# The program, with each copy's report of progress held back to a rate in bytes a second.
SLOWED = """
import sys, time, cli.main, stages.copy
rate, copy = float(sys.argv.pop(1)), stages.copy.copy_bundles
def slowed(*arguments, progress, **options):
    began, total = time.monotonic(), 0
    def wait(size):
        nonlocal total
        total += size
        time.sleep(max(0, began + total / rate - time.monotonic()))
        progress(size)
    return copy(*arguments, progress=wait, **options)
stages.copy.copy_bundles = slowed
cli.main.main()
"""


def write_inputs(home, rows):
    """Five logs in large bundles, and the same rows in small ones."""
    each = rows // LARGE_BUNDLES
    jobs = [
        (home, seed, first, each, rows // SMALL_BUNDLES)
        for seed in range(1, LOGS + 1)
        for first in range(0, rows // LOGS, each)
    ]
    with ProcessPoolExecutor() as pool:
        list(pool.map(_write_both, jobs))


def _write_both(job):
    home, seed, first, rows, small_rows = job
    log = write_bundle(home / "large", first, rows, seed, f"https://ct.example.org/log{seed}")
    small = home / "small" / log.name / "bundled"
    small.mkdir(parents=True, exist_ok=True)
    if not any(small.glob(f"*-{first + rows - 1}.gz")):
        with igzip.open(log / "bundled" / f"{first}-{first + rows - 1}.gz") as text:
            for at in count(first, small_rows):
                if not (lines := list(islice(text, small_rows))):
                    break
                packed = igzip.compress(b"".join(lines), 3)
                (small / f"{at}-{at + len(lines) - 1}.gz").write_bytes(packed)


class Bench:
    def __init__(self, home, mysql, prefect, load):
        self.home, self._mysql, self._prefect, self._load = home, mysql, prefect, load
        self.first_log = min((home / "large").iterdir())

    @contextmanager
    def empty_map(self):
        """Gives a function that starts `ingest run` on it."""
        name = f"bench_{secrets.token_hex(4)}"
        settings = {
            "INGEST_DB": f"mysql://root@/{name}?unix_socket={self._mysql.address}",
            "INGEST_DATA_DIR": str(self.home / "data"),
            "INGEST_AS_OF": "2027-01-01",
            "INGEST_LOAD": self._load,
            "PREFECT_API_URL": self._prefect,
        }

        def start(*arguments, program=("-m", "cli")):
            command = [
                "prlimit",
                "--nofile=256",
                sys.executable,
                *program,
                "run",
                "--json",
                *map(str, arguments),
            ]
            return subprocess.Popen(command, env=os.environ | settings, stdout=subprocess.PIPE)

        try:
            yield start
        finally:
            with Database(self._mysql, select=False) as db:
                db.write(f"DROP DATABASE IF EXISTS {name}")

    def run(self, *arguments, **options):
        with self.empty_map() as start:
            return record_of(start(*arguments, **options))

    def scale(self):
        tenth = self.run(self.first_log, "--limit-bundles", LARGE_BUNDLES // 10)
        large, small = (self.run("--source", self.home / s, "--all") for s in ("large", "small"))
        figures = {
            name: {
                "rows": record.rows,
                "load": record.load,
                "waves": max(stage.wave or 0 for stage in record.stages),
                "seconds": span(record.work),
                "stages": {stage.name: round(stage.seconds, 1) for stage in record.work},
                "serial_seconds": sum(s.seconds - s.spread_seconds for s in record.work),
                "peak_memory": max(stage.peak_memory for stage in record.work),
                "scratch_peak": record.scratch_peak,
                "database_growth": record.database_growth,
                "map_over_bundles": record.database_growth / sum(s.bytes for s in record.servers),
            }
            for name, record in {"tenth": tenth, "large": large, "small": small}.items()
        }
        return figures | {
            "time_a_row": span(large.work) / large.rows / (span(tenth.work) / tenth.rows),
            "small_over_large": span(small.work) / span(large.work),
            "same_root": small.root == large.root,
        }

    def waves(self):
        everything = "--source", self.home / "large", "--all"
        one = self.run(*everything)
        ten = self.run(*everything, "--wave-bundles", LARGE_BUNDLES // 10)
        waves = [list(stages) for _, stages in groupby(ten.work, lambda stage: stage.wave)]
        return {
            "one_wave_seconds": span(one.work),
            "wave_seconds": [round(span(stages), 1) for stages in waves],
            "tenth_over_one": span(waves[-1]) / span(one.work),
            "size_over_one": ten.database_growth / one.database_growth,
            "same_root": ten.root == one.root,
        }

    def kill(self):
        whole = self.run(self.first_log)
        with self.empty_map() as start:
            before, process = len(load_runs(self.home / "data" / "runs")), start(self.first_log)
            killed_after = 0.8 * span(whole.work)
            time.sleep(max(0, self._first_stage_at(before) + killed_after - time.time()))
            process.kill()
            process.wait()
            rest = record_of(start(self.first_log))
        return {
            "whole_seconds": span(whole.work),
            "rest_seconds": span(rest.work),
            "repeated_share": (killed_after + span(rest.work)) / span(whole.work) - 1,
            "same_root": rest.root == whole.root,
        }

    def slow_source(self):
        store = self.home / "store"
        store.mkdir(exist_ok=True)
        parse = self.run(self.first_log, "--until", "load").work[0]
        rate = read_log(self.first_log).size / parse.seconds / 2
        options = "--source", self.home / "large", "--server", self.first_log.name, "--store", store
        spans = []
        for until in ("copy", "load"):
            slowed = "-c", SLOWED, str(rate)
            record = self.run(*options, "--copy-streams", 1, "--until", until, program=slowed)
            spans.append(span([s for s in record.work if s.name in ("copy", "parse")]))
            shutil.rmtree(store / self.first_log.name)
        return {"copy_seconds": spans[0], "both_seconds": spans[1], "ratio": spans[1] / spans[0]}

    def _first_stage_at(self, runs_before):
        while True:
            for record in load_runs(self.home / "data" / "runs")[runs_before:]:
                if record.work:
                    return record.started.timestamp() + record.work[0].start
            time.sleep(1)


def record_of(process):
    output = process.communicate()[0]
    if process.returncode:
        sys.exit(f"The run ended with status {process.returncode}.")
    return RunRecord.model_validate_json(output)


def span(stages):
    return max(each.start + each.seconds for each in stages) - min(each.start for each in stages)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("trials", nargs="*", default=["scale", "kill", "slow-source"])
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--load", choices=["auto", "sql", "import"], default="auto")
    parser.add_argument("--pool", type=int, default=512, help="the buffer pool, in MiB")
    given = parser.parse_args()
    home = given.folder.absolute()
    write_inputs(home, given.rows)
    if given.trials == ["inputs"]:
        return
    mysql = PrivateServer(home / "mysql", Tuning(given.pool << 20, doublewrite=False), print)
    with PrefectServer(home / "data", login=None) as prefect:
        try:
            bench = Bench(home, mysql.start(), prefect.url, given.load)
            prefect.wait()
            for trial in given.trials:
                print(json.dumps({trial: getattr(bench, trial.replace("-", "_"))()}), flush=True)
        finally:
            mysql.stop()


if __name__ == "__main__":
    main()
