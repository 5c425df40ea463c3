"""What do small waves cost, and how soon is an entry proved? See docs/performance.md.

    python -m tests.benchmarks.following FOLDER [follow|small-pool|race ...] [--against PROGRAM]
        [--fpki PROGRAM --fpki-schema SCRIPT]

FOLDER keeps the bundles and the maps between calls. PROGRAM is another release's `ingest`, which
gets a map of its own on the same MySQL. The race has the needs of `ingest bench ingest --fpki`.
"""

import argparse
import json
import os
import random
import re
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from statistics import median, quantiles

import psutil

from answers.checking.client import MapClient
from ctmap.certificate import names_in, read_expiry
from ctmap.logs import read_log
from db.connection import Database
from db.server.private import PrivateServer, Tuning
from db.server.process import server_process
from flows.benchmark import fpki
from report.history import live_runs
from synthetic.workload import POPULAR_NAME, write_bundle
from synthetic.workload_log import workload_entry
from tests.support.live_logs import LiveLog, write_log_list
from tests.support.maps import PROGRAM

MILLION, BUNDLE = 1_000_000, 100_000
WAVES, ROWS_IN_A_WAVE, IDLE_SECONDS = 100, 100, 30


class AlsoForFpki(Tuning):
    def options(self, free_space):
        files = {"secure-file-priv": fpki.TEMPORARY} if fpki.TEMPORARY.is_dir() else {}
        return super().options(free_space) | files


class Bench:
    def __init__(self, given, pool):
        self.given, self.home, self.programs = given, given.folder, {"ours": PROGRAM}
        self.programs |= {"theirs": [given.against]} if given.against else {}
        self.server = PrivateServer(self.home / "mysql", AlsoForFpki(pool), lambda _: None)

    def __enter__(self):
        self.server.start()
        self.db = Database(self.server.target, select=False)
        for first in range(0, MILLION, BUNDLE):
            self.million = write_bundle(self.home / "source", first, BUNDLE)
        for side in self.programs:
            self.run(side, self.million)
        return self

    def __exit__(self, *_):
        self.db.close()
        self.server.stop()

    def environment(self, side):
        url = f"mysql://root@/{side}?unix_socket={self.server.socket}"
        return os.environ | {"INGEST_DB": url, "INGEST_DATA_DIR": str(self.home / side)}

    def run(self, side, folder, **settings):
        """Gives the whole command's seconds, and its record."""
        command = [*self.programs.get(side, PROGRAM), "run", "--json", folder]
        variables = {f"INGEST_{name.upper()}": value for name, value in settings.items()}
        environment, began = self.environment(side) | variables, time.monotonic()
        done = subprocess.run(
            command, env=environment, cwd=self.home, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return time.monotonic() - began, json.loads(done.stdout)

    @contextmanager
    def started(self, *arguments):
        with (self.home / f"{arguments[0]}.log").open("w+") as said:
            process = subprocess.Popen(
                [*PROGRAM, *map(str, arguments)],
                **{"env": self.environment("ours"), "cwd": self.home},
                **{"stdout": said, "stderr": said},
            )
            try:
                yield process, Path(said.name)
            finally:
                process.terminate()
                process.wait()

    def new_rows(self, count):
        """A server folder with rows that neither map has."""
        first = random.randrange(2 * MILLION, 1000 * MILLION)
        return write_bundle(self.home / f"more-{first}", first, count)

    def pages(self):
        """Those read and written, once no dirty one is left."""
        self.db.write("SET GLOBAL innodb_max_dirty_pages_pct = 0")
        while int(self.db.status("Innodb_buffer_pool_pages_dirty")):
            time.sleep(0.2)
        self.db.write("SET GLOBAL innodb_max_dirty_pages_pct = DEFAULT")
        return [int(self.db.status(f"Innodb_pages_{way}")) for way in ("read", "written")]


def follow(bench):
    if "theirs" in bench.programs:
        times = [bench.run("theirs", bench.new_rows(10))[0] for _ in range(5)]
        print(f"The other release, ten rows: a median of {median(times):.2f} s")
    start = random.randrange(2 * MILLION, 1000 * MILLION)
    entries = lru_cache(1000)(lambda index: workload_entry(start + index))
    source = bench.home / f"live-{start}"
    with (
        LiveLog("rfc6962", 0, entries=entries, page=256) as log,
        bench.started("respond", "--listen", "127.0.0.1:0") as (_, said),
        bench.started(
            *("follow", "all", "--every", "1s", "--source", source),
            *("--log-list", write_log_list(bench.home / "list.json", log)),
        ) as (follower, _),
    ):
        while not (found := re.search(r"(http://\S+).*key: (\S+)", said.read_text(), re.S)):
            time.sleep(0.2)
        with MapClient(*found.groups(), is_own=True) as client:
            _seconds_to_a_proof(log, client)  # the first waits for the scan of expiries
            before = bench.pages()
            waits = [_seconds_to_a_proof(log, client) for _ in range(WAVES)]
        time.sleep(3)
        (figures,) = (run.following for run in live_runs(bench.home / "ours" / "runs"))
        written = (bench.pages()[1] - before[1]) / (WAVES * ROWS_IN_A_WAVE)
        print(f"A wave of {ROWS_IN_A_WAVE} rows: {figures.wave_seconds:.3f} s")
        print(f"  { ({name: round(each, 3) for name, each in figures.stage_seconds.items()}) }")
        print(f"  {written:.1f} pages written a row")
        print(
            f"From a head to a checked proof: a median of {median(waits):.2f} s, "
            f"and {quantiles(waits, n=100, method='inclusive')[98]:.2f} s at the 99th percentile"
        )
        processes = {"follow": psutil.Process(follower.pid), "MySQL": server_process(bench.db)}
        for process in processes.values():
            process.cpu_percent()
        time.sleep(IDLE_SECONDS)
        shares = (f"{name} {each.cpu_percent():.1f}%" for name, each in processes.items())
        print(f"With nothing new, of a core: {', '.join(shares)} (which the responder asks too)")


def _seconds_to_a_proof(log, client):
    time.sleep(random.random())
    log.grow(ROWS_IN_A_WAVE)
    began = time.monotonic()
    ders = (log.entry(index).certificate for index in reversed(range(log.size)))
    der = next(der for der in ders if read_expiry(der)[0] > time.time())
    name = min(names_in(der) - {POPULAR_NAME.encode()}, key=len)
    while der not in client.look_up(name).certificates.values():
        time.sleep(0.02)
    return time.monotonic() - began


def small_pool(bench):
    for _ in range(2):
        folder = bench.new_rows(10_000)
        for side in bench.programs:
            before, (seconds, record) = bench.pages(), bench.run(side, folder)
            read, written = ((a - b) / 10_000 for a, b in zip(bench.pages(), before, strict=True))
            stages = {s["name"]: round(s["seconds"], 1) for s in record["stages"] if s["wave"]}
            print(f"{side}: {seconds:.1f} s, {read:.1f} pages read and {written:.1f} written a row")
            print(f"  {stages}")


def race(bench):
    """Each side adds the same rows to a million that we have just imported."""
    given, more = bench.given, write_bundle(bench.home / "more", MILLION, BUNDLE)
    fpki.check_fpki(bench.db, given.fpki, given.fpki_schema)
    theirs = bench.server.target.named("race_fpki")
    bench.db.write("DROP DATABASE IF EXISTS race_ours")
    print(f"The million: {bench.run('race_ours', bench.million)[0]:.1f} s")
    bench.pages()
    seconds, record = bench.run("race_ours", more)
    stages = Counter()
    for stage in record["stages"]:
        stages[stage["name"]] += stage["seconds"]
    print(f"Ours: {seconds:.1f} s by {record['load']}, to {record['root']}")
    print(f"  { ({name: round(each, 1) for name, each in stages.items() if each > 0.1}) }")
    print(f"  The map grew by {record['database_growth'] / 1e9:.2f} GB")
    fpki.create_schema(theirs, given.fpki_schema, bench.home)
    bench.run("race_fpki", bench.million, sole_writer="false", link_looked_up="false")
    bench.pages()
    print(f"F-PKI: {fpki.seconds_to_ingest(theirs, given.fpki, read_log(more), bench.home):.1f} s")


CASES = {
    "follow": (follow, 4 << 30),
    "small-pool": (small_pool, 128 << 20),
    "race": (race, 4 << 30),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda text: Path(text).absolute())
    parser.add_argument("cases", nargs="*", default=["follow", "small-pool"])
    parser.add_argument("--against")
    parser.add_argument("--fpki", type=Path)
    parser.add_argument("--fpki-schema", type=Path)
    given = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    for case, pool in (CASES[name] for name in given.cases):
        with Bench(given, pool) as bench:
            case(bench)
