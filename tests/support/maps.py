"""A map under test: run commands on it, in this process or as the real program, and look at it."""

import json
import os
import secrets
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from db.connection import Database
from db.setup import create_missing, drop_database, table_engines
from db.target import target_from_url
from flows import upkeep
from flows.prune import prune
from flows.request import make_request
from flows.run import run_logs
from flows.session import Session
from flows.settings import load_settings
from flows.verify import verify
from report.progress import Watcher
from tests.support.fingerprint import fingerprint

AS_OF = "2027-01-15T08:00:00Z"
PROGRAM = [sys.executable, "-P", "-m", "cli"]
CHECKOUT = Path(__file__).parents[2]


class Heard(Watcher):
    def __init__(self):
        self.lines = []

    def say(self, text):
        self.lines.append(text)

    warn = say

    def __contains__(self, part):
        return any(part in line for line in self.lines)


class Threads(ThreadPoolExecutor):
    """Stands in for the worker processes, which take longer to start than most tests to run."""


class Map:
    def __init__(self, url, folder):
        self.url, self.folder, self.heard = url, folder, Heard()
        self.target = target_from_url(url)
        self.defaults = {"db": url, "data_dir": folder / "data", "as_of": AS_OF, "keep_free": 0}
        self.defaults["pieces_from"] = 0  # so that small waves go the way of real ones

    def settings(self, **settings):
        return load_settings(self.defaults | settings)

    @contextmanager
    def running(self, command="test", *, processes=False, writes=True, **settings):
        """A session, whose workers are threads unless it asks for `processes`."""
        run = Session(command, self.settings(**settings), self.heard, creates=writes, writes=writes)
        pool = {} if processes else {"LocalPool": Threads}
        with mock.patch.dict("runtime.workspace.__dict__", pool), run:
            yield run

    def flow(self, flow, request=None, parameters=None, **options):
        """Gives the flow's result, or else the run's record."""
        arguments = (parameters or {}) | ({"request": request} if request else {})
        with self.running(**options) as run:
            result = self.start_flow(run, flow, arguments)
        return run.record if result is None else result

    def start_flow(self, run, flow, parameters):
        return run.run(flow, **parameters)

    @contextmanager
    def watched_by(self, api):
        """In this block, each flow is a flow run on that Prefect server."""

        def start_flow(run, flow, parameters):
            return run.launch("test", lambda each: flow(each, **parameters))

        with (
            mock.patch.dict(os.environ, PREFECT_API_URL=api),
            mock.patch.object(self, "start_flow", start_flow),
        ):
            yield

    def command(self, work, **options):
        """Any work on an open session."""

        def flow(session):
            session.open()
            return work(session)

        return self.flow(flow, **options)

    def run(
        self,
        *folders,
        servers=(),
        all_logs=False,
        until=None,
        force=False,
        processes=False,
        **settings,
    ):
        request = make_request(self.settings(**settings), folders, servers, all_logs, until, force)
        return self.flow(run_logs, request, processes=processes, **settings)

    def prune(self, yes=True, **settings):
        """The tests' times may lie in the future, which needs --yes."""
        return self.flow(prune, parameters={"yes": yes}, **settings)

    def smt(self, **settings):
        return self.flow(upkeep.smt, **settings)

    def verify(
        self, sample=False, repair=False, bundles=False, folders=(), accept_loss=False, **settings
    ):
        parameters = {
            "sample": sample,
            "repair": repair,
            "bundles": bundles,
            "folders": folders,
            "accept_loss": accept_loss,
        }
        return self.flow(verify, parameters=parameters, writes=repair, **settings)

    def problems(self, sample=False, repair=False):
        """The kinds of problem that `verify` finds, each with its count."""
        return self.verify(sample, repair).problems.counts

    def environment(self, **more):
        settings = {f"INGEST_{name.upper()}": str(value) for name, value in self.defaults.items()}
        return os.environ | settings | {"PYTHONPATH": str(CHECKOUT)} | more

    def cli(self, *arguments, status=0, **environment):
        """The real program. With --json, the result's `json` is its object."""
        done = subprocess.run(
            [*PROGRAM, *map(str, arguments)],
            env=self.environment(**environment),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        done.json = json.loads(done.stdout) if "--json" in arguments else None
        return done

    def connect(self):
        return Database(self.target)

    def sql(self, statement, *parameters):
        with self.connect() as db:
            rows = db.rows(statement, *parameters)
            db.commit()
        return list(rows)

    def count(self, table):
        return self.sql(f"SELECT COUNT(*) FROM {table}")[0][0]

    def fingerprint(self):
        with self.connect() as db:
            return fingerprint(db)

    def clear(self):
        """Far quicker than creating 224 partitions again."""
        with self.connect() as db:
            db.write("DROP TABLE IF EXISTS ingest_map_server")
            for table in table_engines(db):
                db.write(f"DELETE FROM {table}")
            create_missing(db, None)
            db.commit()

    def scratch_files(self):
        return list((self.folder / "data" / "scratch").rglob("*"))


class Maps:
    """Lends out databases, and uses them again."""

    def __init__(self, url):
        self._url, self._free, self._lent = url, {"innodb": [], "myisam": []}, []

    def lend(self, engine, folder):
        if engine and self._free[engine]:
            lent = Map(self._free[engine].pop(), folder)
            lent.clear()
        else:
            lent = Map(self._url.format(f"map_{secrets.token_hex(4)}"), folder)
            if engine:
                with Database(lent.target, select=False) as db:
                    create_missing(db, engine)
        self._lent.append((engine, lent.url))
        return lent

    def take_back(self):
        while self._lent:
            engine, url = self._lent.pop()
            if engine:
                self._free[engine].append(url)
                continue
            # A run asks for its map's size, and MySQL then looks at every file that it has.
            with Database(target_from_url(url), select=False) as db:
                db.rows("SET SESSION lock_wait_timeout = 60")
                drop_database(db)
