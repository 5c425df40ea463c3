"""The order of a benchmark's measurements."""

import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pymysql import MySQLError

from common.errors import IngestError, Refused
from ctmap.logs import Log
from db import load_benchmark
from db.connection import Database
from db.grants import read_grants
from db.lock import Busy, take_lock
from db.preflight import lacking_now
from db.setup import create_missing, drop_database
from db.target import Target, url_for
from flows.benchmark import fpki
from flows.benchmark.command import time_command
from flows.benchmark.plan import Plan, bundle_sets
from flows.run import run_logs
from flows.session import Session
from flows.verify import verify
from planning.request import Request
from report.benchmark import Benchmark, Trial, benchmark_chart, benchmark_tables
from report.formats.html import tables_page
from report.progress import Watcher
from runtime.database import Server, explained
from runtime.settings import Settings, cores

_ALL_EXPIRED = "9999-01-01"


def benchmark_ingest(
    settings: Settings,
    watcher: Watcher,
    plan: Plan,
    on_result: Callable[[Benchmark], None] = lambda _: None,
) -> Benchmark:
    """After each measurement, what there is so far is saved and given to `on_result`."""

    def keep() -> None:
        save_benchmark(settings, result)
        on_result(result)

    # One time for all trials, or a certificate that expires meanwhile would change the root.
    settings = settings.model_copy(update={"as_of": settings.as_of or datetime.now(UTC)})
    with explained(), Server(settings, watcher) as server, ExitStack() as stack:
        settings.scratch_folder.mkdir(parents=True, exist_ok=True)
        with explained(Refused):
            db = stack.enter_context(server.connect())
            target = _claim_database(db, stack)
            if plan.fpki:
                fpki.check_fpki(db, plan.fpki, plan.fpki_schema)
        version, pool = db.variable("version"), db.variable("innodb_buffer_pool_size")
        result = Benchmark(cores=cores(), mysql=version, buffer_pool=pool, finished=False)
        result.load = settings.load
        if plan.floor and not db.loads_files:
            result.notes.append("The floor is left out: it needs SET PERSIST local_infile = ON.")
            plan = replace(plan, floor=False)
        home = Path(stack.enter_context(TemporaryDirectory("", "bench-", settings.scratch_folder)))
        sets = bundle_sets(plan, settings, home, watcher)
        _Suite(settings, watcher, plan, target, home, sets, result, keep).measure()
        result.finished = True
        keep()
    return result


def _claim_database(db: Database, stack: ExitStack) -> Target:
    """All trials use one name, so that one grant covers them, and a killed one leaves no heap."""
    target = db.target.named(re.sub(r"\W", "_", f"ingest_bench_{db.target.database}")[:60])
    grants = read_grants(db, target.database)
    if lacking_now(db, grants):
        raise Refused(
            f"The benchmark makes and drops the database {target.database}. As MySQL's "
            f"administrator, run {' '.join(grants.statements)}"
        )
    try:
        take_lock(
            stack.enter_context(Database(target.named(f"{target.database}-all"), select=False))
        )
    except Busy:
        raise Refused(f"Another benchmark is using {target}. Wait for it to end.") from None
    return target


def save_benchmark(settings: Settings, result: Benchmark) -> Path:
    """As JSON, a chart and a page with both. Gives the page."""
    folder = settings.data_folder / "benchmarks"
    page, chart = folder / f"ingest-{result.started:%Y%m%d-%H%M%S}.html", benchmark_chart(result)
    with explained():
        folder.mkdir(parents=True, exist_ok=True)
        page.write_text(tables_page("Ingest benchmark", benchmark_tables(result), [chart]), "utf-8")
        page.with_suffix(".svg").write_text(chart, "utf-8")
        page.with_suffix(".json").write_text(result.model_dump_json(indent=2), "utf-8")
    return page


@dataclass(frozen=True)
class _Suite:
    settings: Settings
    watcher: Watcher
    plan: Plan
    target: Target
    home: Path
    sets: Sequence[Log]
    result: Benchmark
    keep: Callable[[], None]

    def measure(self) -> None:
        own, *others = self.plan.variants(self.settings)
        with self._database() as target:
            loads = self._own_settings(target, own)
        if loads:
            with self._database() as target, Database(target, select=False) as db:
                create_missing(db, "innodb")
                with self.watcher.progress("floor"):
                    self.result.floor_seconds = load_benchmark.seconds_to_load(target, loads)
            shutil.rmtree(self.home / "floor")
            self.keep()
        if self.plan.command:
            self._whole_command(own)
        if self.plan.sweep:
            self._other_way_of_loading(own)
        for variant in others:
            way = self.settings.load if variant[0] == "innodb" else "sql"
            with self._database() as target:
                self._ingest("empty", target, variant, self.sets[0], load=way)
                self._ingest("filled", target, variant, self.sets[0], force=True, load=way)
        if self.plan.sweep:
            with self._database() as target:  # how far two trials of the same lie apart
                self._ingest("repeat", target, own, self.sets[0])
        if self.plan.expired:
            with self._database() as target:
                self._ingest("expired", target, own, self.sets[0], as_of=_ALL_EXPIRED)
        if self.plan.fpki and self.plan.fpki_schema:
            self._race(self.plan.fpki, self.plan.fpki_schema)

    def _own_settings(self, target: Target, own: tuple[str, str, int]) -> list[list[Path]]:
        """Gives the floor's loads, taken from this map."""
        loads = []
        if not self._ingest("empty", target, own, self.sets[0]).root:
            raise IngestError("All rows of the test set have expired. Give an earlier --as-of.")
        if self.plan.floor:
            (self.home / "floor").mkdir()
            with self.watcher.progress("export for the floor"), Database(target) as db:
                loads = load_benchmark.export_tables(db, self.home / "floor")
        if self.plan.verify:
            self._trial("verify", target, own, None)
        if self.plan.sweep:
            self._ingest("filled", target, own, self.sets[0], force=True)
        for log in self.sets[1:]:
            self._ingest("more", target, own, log)
        return loads

    def _whole_command(self, own: tuple[str, str, int]) -> None:
        with self._database() as target, self.watcher.progress("the whole command"):
            timed = time_command(self._settings_for(target, own), self.sets[0], self.home)
        self.result.command_seconds, self.result.command_root = timed
        self.keep()

    def _other_way_of_loading(self, own: tuple[str, str, int]) -> None:
        way = "sql" if self.result.trials[0].load == "import" else "import"
        try:
            with self._database() as target:
                self._ingest("empty", target, own, self.sets[0], load=way)
        except Refused as refusal:
            self.result.notes.append(f"--load {way} is left out. {refusal}")

    def _race(self, program: Path, schema: Path) -> None:
        with self._database() as target:
            fpki.create_schema(target, schema, self.home)
            for log in self.sets[:2]:
                with self.watcher.progress("F-PKI's ingest"):
                    seconds = fpki.seconds_to_ingest(target, program, log, self.home)
                self.result.fpki_seconds.append(seconds)
                self.keep()

    def _ingest(
        self,
        case: str,
        target: Target,
        variant: tuple[str, str, int],
        log: Log,
        force: bool = False,
        **more: Any,
    ) -> Trial:
        return self._trial(case, target, variant, Request([(log, None)], force=force), **more)

    def _trial(
        self,
        case: str,
        target: Target,
        variant: tuple[str, str, int],
        request: Request | None,
        **more: Any,
    ) -> Trial:
        """Ingest the request, or with none, verify."""
        settings = Settings.model_validate(self._settings_for(target, variant) | more)
        named = f"{variant[0]}, {variant[1]}, {variant[2]} database workers"
        self.watcher.say(f"{case}: {named}, load {settings.load}")
        with Session("bench", settings, self.watcher, creates=True) as run:
            if request:
                run.run(run_logs, request)
            else:
                run.run(verify)
        if run.record.error:
            raise IngestError(f"In the benchmark: {run.record.error}")
        trial = Trial.of(run.record, case, *variant)
        self.result.trials.append(trial)
        if trial.root or len(self.result.trials) > 1:
            self.keep()
        return trial

    def _settings_for(self, target: Target, variant: tuple[str, str, int]) -> dict[str, Any]:
        """Only those that bear on speed carry over: no unit, no store, no notifications."""
        given = self.settings.db and self.settings.db.get_secret_value()
        kept = ("as_of", "workers", "wave_bundles", "keep_free", "dask", "load", "mysql_folder")
        return (
            {name: getattr(self.settings, name) for name in kept}
            | dict(zip(("engine", "on_duplicate", "db_workers"), variant, strict=True))
            | {"db": url_for(target, given or None), "data_dir": self.home}
            # In a race, both sides make the same links.
            | {"link_looked_up": False if self.plan.fpki else self.settings.link_looked_up}
        )

    @contextmanager
    def _database(self) -> Iterator[Target]:
        self._drop()  # what a killed benchmark has left
        try:
            yield self.target
        finally:
            with suppress(MySQLError):
                self._drop()

    def _drop(self) -> None:
        with Database(self.target, select=False) as db:
            drop_database(db)
