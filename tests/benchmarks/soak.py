"""A year of following in a short time. See docs/performance.md.

    python -m tests.benchmarks.soak FOLDER [--waves N] [--kills N]

Three families of logs open a shard for each quarter, and their certificates last up to 90 days. The
clock moves on with each wave. The kills fall into the first half, so that one process lives through
the second and shows whether it grows. A client checks proofs throughout.
"""

import argparse
import json
import os
import random
import re
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import ExitStack, suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import psutil
from pymysql import MySQLError

from answers.checking.client import MapClient
from answers.checking.errors import BadAnswer, ServerError
from common.files import write_whole
from db.connection import Database
from db.journal import MapState
from db.keys import count_rows
from db.server.private import PrivateServer, Tuning
from db.server.process import server_process
from db.setup import database_bytes
from report.history import live_runs
from tests.support.fingerprint import fingerprint
from tests.support.following import START
from tests.support.live_logs import LiveLog, write_log_list
from tests.support.log_entries import entry_for
from tests.support.maps import CHECKOUT, PROGRAM

YEAR, QUARTER, LONGEST_LIFE = timedelta(days=364), timedelta(days=91), timedelta(days=90)
FAMILIES = {"oak": "rfc6962", "elm": "static", "ash": "static"}
ROWS_FOR_A_FAMILY, SAMPLES, POOL = 10, 10, 256 << 20
SECONDS_TO_RECOVER = 3  # after MySQL is back, for which the responder may still give 503
# `ingest follow`, with its clock in a file.
FOLLOWER = """
import functools, pathlib, sys, datetime, cli.main, runtime.following.follower as module
file = pathlib.Path(sys.argv.pop(1))
clock = lambda: datetime.datetime.fromisoformat(file.read_text())
module.Follower = functools.partial(module.Follower, clock=clock)
cli.main.main()
"""


class Issued(NamedTuple):
    name: bytes
    der: bytes
    expiry: datetime
    log: LiveLog
    index: int


class Soak:
    def __init__(self, home, waves, kills, seed=1):
        self.home, self.waves, self.kills, self.random = home, waves, kills, random.Random(seed)
        self.now, self.shards, self.issued = START, {}, []
        self.committed = START, {}  # the map's as-of time, and how far it has each log
        self.answers, self.killed, self.samples = Counter(), Counter(), []
        self.mysql_is_away_until, self.is_over = 0.0, False
        self.server = PrivateServer(home / "data" / "mysql", Tuning(POOL), lambda _: None)
        settings = {"data_dir": "data", "source": "source", "log_list": "list.json"}
        settings |= {"buffer_pool": POOL, "keep_free": 0, "responder_workers": 1}
        self.environment = os.environ | {"PYTHONPATH": str(CHECKOUT), "no_proxy": "*"}
        self.environment |= {f"INGEST_{name.upper()}": str(v) for name, v in settings.items()}

    def run(self):
        with ExitStack() as self.stack:
            self.stack.callback(self.server.stop, hurry=True)
            self.server.start()
            self._step()
            self._start_follower()
            while not self._look():
                time.sleep(0.2)
            client = threading.Thread(target=self._keep_asking, args=self._start_responder())
            client.start()
            try:
                self._live_through_the_year()
            finally:
                self.is_over = True
                client.join()
            return self._result()

    def _live_through_the_year(self):
        kills = self.random.sample(range(1, self.waves // 2), self.kills)
        victims = dict(zip(kills, ("follower", "follower", "MySQL") * self.kills, strict=False))
        for number in range(1, self.waves + 1):
            head = self._look()
            self.now = START + YEAR * number / self.waves
            self._step()
            if victim := victims.get(number):
                time.sleep(self.random.uniform(0, 0.3))
                self._kill(victim)
            self._until(lambda: self._look() > head)  # noqa: B023
            if number % (self.waves // SAMPLES) == 0:
                self.samples.append(self._sample(number))
                print(json.dumps(self.samples[-1]), flush=True)

    def _step(self):
        for family, kind in FAMILIES.items():
            added = Counter()
            for _ in range(ROWS_FOR_A_FAMILY):
                expiry = (self.now + LONGEST_LIFE * self.random.random()).replace(microsecond=0)
                log = self._shard(family, kind, (expiry - START) // QUARTER)
                self._issue(log, log.size + added[log], expiry)
                added[log] += 1
            for log, count in added.items():
                log.grow(count)
                log.requests.clear()
                log.headers.clear()
        write_whole(self.home / "clock", self.now.replace(microsecond=0).isoformat().encode())

    def _issue(self, log, index, expiry):
        number = len(self.issued)
        name = b"site%d.com" % (
            number if self.random.random() < 0.6 else self.random.randint(0, number)
        )
        names = [name, b"*.n%d.%b" % (number, name), *[b"popular.org"] * (number % 200 == 0)]
        kind, end = ("certificate", "precertificate")[number % 2], f"{expiry:%y%m%d%H%M%SZ}"
        log.special[index] = entry = entry_for(names, kind, not_after=end.encode())
        self.issued.append(Issued(name, entry.certificate, expiry, log, index))

    def _shard(self, family, kind, quarter):
        if (name := f"{family}2025q{quarter}") not in self.shards:
            log = self.shards[name] = self.stack.enter_context(LiveLog(kind, 0, name=name))
            ends = (START + QUARTER * (quarter + 1)).isoformat()
            log.item["temporal_interval"] = {"end_exclusive": ends}
            write_log_list(self.home / "list.new", *self.shards.values()).rename(
                self.home / "list.json"
            )
        return self.shards[name]

    def _start(self, name, *command):
        said = self.stack.enter_context((self.home / f"{name}.log").open("a"))
        process = subprocess.Popen(
            command, env=self.environment, cwd=self.home, stdout=said, stderr=said
        )
        self.stack.callback(process.wait)
        self.stack.callback(process.terminate)
        return process

    def _start_follower(self):
        arguments = self.home / "clock", "follow", "all", "--every", "0.15s"
        self.follower = self._start("follow", sys.executable, "-P", "-c", FOLLOWER, *arguments)

    def _start_responder(self):
        self._start("respond", *PROGRAM, "respond", "--listen", "127.0.0.1:0")
        said, pattern = self.home / "respond.log", r"(?s)at (http://\S+).*key: (\S+)\s"
        return self._until(lambda: re.search(pattern, said.read_text())).groups()

    def _kill(self, victim):
        self.killed[victim] += 1
        if victim == "MySQL":
            self.mysql_is_away_until = float("inf")
            server_process(self.db).send_signal(signal.SIGKILL)
            time.sleep(0.2)
            self._until(self._look)  # the follower or the responder starts it again
            self.mysql_is_away_until = time.monotonic() + SECONDS_TO_RECOVER
        else:
            self.follower.kill()
            self.follower.wait()
            self._start_follower()

    def _until(self, condition):
        deadline = time.monotonic() + 300
        while not (found := condition()):
            said = self.home / "follow.log"
            assert self.follower.poll() is None, said.read_text()[-3000:]
            assert time.monotonic() < deadline, said.read_text()[-3000:]
            time.sleep(0.03)
        return found

    def _look(self):
        """Gives the number of the last head, or 0 while there is none or MySQL is away."""
        try:
            self.db = getattr(self, "db", None) or Database(self.server.target)
            logs = {log.folder.encode(): log for log in self.shards.values()}
            covered = self.db.rows("SELECT log, covered FROM ingest_logs")
            reach = {logs[folder]: json.loads(ranges)[0][1] for folder, ranges in covered}
            state = MapState.model_validate_json(
                self.db.value("SELECT state FROM ingest_state") or "{}"
            )
            self.db.commit()
        except MySQLError:
            self.db = None
            return 0
        if state.last_prune and not state.is_switching:
            self.committed = state.last_prune, reach
        return state.last_head

    def _keep_asking(self, url, key):
        chance, settled = random.Random(0), [(0.0, self.committed)]
        with MapClient(url, key, is_own=True) as client:
            while not self.is_over:
                time.sleep(0.03)
                began = time.monotonic()
                # A responder may serve the old root for a second.
                settled.append((began, self.committed))
                while settled[1][0] < began - 1:
                    del settled[0]
                as_of, reach = settled[0][1] if settled[0][0] else (START, {})
                each = self.issued[-1 - int(chance.random() ** 3 * len(self.issued))]
                was_away = began < self.mysql_is_away_until
                try:
                    has_it = each.der in client.look_up(each.name).certificates.values()
                except ServerError as error:
                    is_away = was_away or time.monotonic() < self.mysql_is_away_until
                    is_excused = is_away and not isinstance(error, BadAnswer)
                    self.answers[
                        "refused while MySQL was away" if is_excused else f"failed: {error}"
                    ] += 1
                    continue
                is_due = each.index <= reach.get(each.log, -1) and each.expiry >= self.now
                is_wrong = (is_due and not has_it) or (has_it and each.expiry < as_of)
                self.answers["wrong" if is_wrong else "right"] += 1

    def _sample(self, number):
        self._until(self._look)
        runs = self._until(lambda: [r for r in live_runs(self.home / "data/runs") if r.following])
        process, others = psutil.Process(self.follower.pid), 0
        for file in (self.home / "data").rglob("*"):
            with suppress(FileNotFoundError):
                others += file.stat().st_size if "mysql" not in file.parts else 0
        sample = {
            "waves": number,
            "certs": count_rows(self.db, "certs"),
            "map MB": round(database_bytes(self.db) / 1e6),
            "ledger rows": count_rows(self.db, "ingest_bundles"),
            "data folder kB": round(others / 1e3),
            "memory MB": round(process.memory_info().rss / 1e6),
            "open files": process.num_fds(),
            "threads": process.num_threads(),
            "wave ms": round(runs[0].following.wave_seconds * 1000),
        }
        self.db.commit()
        return sample

    def _result(self):
        def is_settled():
            self._look()
            as_of, reach = self.committed
            has_all = all(
                reach.get(e.log, -1) >= e.index for e in self.issued if e.expiry >= self.now
            )
            waiting = self.db.rows("SELECT 1 FROM ingest_expiring WHERE expiration < %s", self.now)
            return has_all and as_of and not waiting and not count_rows(self.db, "ingest_unlinked")

        self._until(is_settled)
        self.follower.terminate()
        self.follower.wait()
        self.db.commit()
        other = self.server.target.named("one_run")
        url = f"mysql://root@/one_run?unix_socket={self.server.socket}"
        for command in (
            ("verify", "--bundles"),
            ("run", "--all", "--as-of", self.now.isoformat(), "--db", url, "--load", "sql"),
        ):
            subprocess.run([*PROGRAM, *command], env=self.environment, cwd=self.home, check=True)
        with Database(other) as db:
            is_same = fingerprint(db) == fingerprint(self.db)
        return {
            "heads": self._look(),
            "rows": len(self.issued),
            "turned over": round(len(self.issued) / count_rows(self.db, "certs") - 1, 1),
            "shards": len(self.shards),
            "kills": dict(self.killed),
            "answers": dict(self.answers),
            "same map as one run": is_same,
        }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda text: Path(text).absolute())
    parser.add_argument("--waves", type=int, default=5000)
    parser.add_argument("--kills", type=int, default=30)
    given = parser.parse_args()
    given.folder.mkdir(parents=True)
    print(json.dumps(Soak(given.folder, given.waves, given.kills).run(), indent=2))
