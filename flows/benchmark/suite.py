"""The order of a benchmark's measurements."""

import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pymysql import MySQLError

from ctmap.errors import IngestError, Refused
from ctmap.logs import Log
from db import load_benchmark
from db.connection import Database
from db.setup import create_missing, drop_database
from db.target import Target, url_for
from flows.benchmark import fpki
from flows.benchmark.plan import Plan, bundle_sets
from report.benchmark import Benchmark, Trial, benchmark_chart, benchmark_tables
from report.html import tables_page
from report.progress import Watcher
from runtime.database import Server, explained
from runtime.request import Request
from runtime.run import Run
from runtime.settings import Settings, cores

_ALL_EXPIRED = "9999-01-01"


def benchmark_ingest(settings: Settings, watcher: Watcher, plan: Plan) -> Benchmark:
    with explained(), Server(settings, watcher) as server:
        settings.scratch_folder.mkdir(parents=True, exist_ok=True)
        with explained(Refused), server.connect() as db:
            version, pool = db.variable("version"), db.variable("innodb_buffer_pool_size")
            if plan.floor and not db.loads_files:
                raise Refused("The floor needs SET PERSIST local_infile = ON. Or give --no-floor.")
            if plan.fpki:
                fpki.check_fpki(db, plan.fpki, plan.fpki_schema)
        with TemporaryDirectory(prefix="bench-", dir=settings.scratch_folder) as home:
            sets = bundle_sets(plan, settings, Path(home), watcher)
            result = Benchmark(cores=cores(), mysql=version, buffer_pool=pool)
            _Suite(settings, watcher, plan, db.target, Path(home), sets, result).measure()
    return result


def save_benchmark(settings: Settings, result: Benchmark) -> Path:
    """As JSON, a chart and a page with both. Gives the page."""
    folder = settings.data_folder / "benchmarks"
    page, chart = folder / f"ingest-{datetime.now(UTC):%Y%m%d-%H%M%S}.html", benchmark_chart(result)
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
    server: Target
    home: Path
    sets: Sequence[Log]
    result: Benchmark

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
        for variant in others:
            with self._database() as target:
                self._ingest("empty", target, variant, self.sets[0])
                self._ingest("filled", target, variant, self.sets[0], force=True)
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

    def _race(self, program: Path, schema: Path) -> None:
        with self._database() as target:
            fpki.create_schema(target, schema, self.home)
            for log in self.sets[:2]:
                with self.watcher.progress("F-PKI's ingest"):
                    seconds = fpki.seconds_to_ingest(target, program, log, self.home)
                self.result.fpki_seconds.append(seconds)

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
        """Ingest the request, or with none, verify.

        Only the settings that bear on speed carry over: no unit, no store, no run records.
        """
        from flows.ingest import ingest  # late, as they import Prefect
        from flows.verify import verify
        from runtime.unwatched import unwatched

        given = self.settings.db and self.settings.db.get_secret_value()
        kept = ("as_of", "workers", "wave_bundles", "keep_free", "dask")
        settings = Settings.model_validate(
            {name: getattr(self.settings, name) for name in kept}
            | dict(zip(("engine", "on_duplicate", "db_workers"), variant, strict=True))
            | {"db": url_for(target, given or None), "data_dir": self.home, **more}
        )
        self.watcher.say(f"{case}: {variant[0]}, {variant[1]}, {variant[2]} database workers")
        with Run("bench", settings, self.watcher, creates=True) as run, unwatched():
            if request:
                run.take(request)
            (ingest if request else verify).fn()
        if run.record.error:
            raise IngestError(f"In the benchmark: {run.record.error}")
        trial = Trial.of(run.record, case, *variant)
        self.result.trials.append(trial)
        return trial

    @contextmanager
    def _database(self) -> Iterator[Target]:
        target = self.server.named(f"ingest_bench_{secrets.token_hex(6)}")
        try:
            yield target
        finally:
            with suppress(MySQLError), Database(target, select=False) as db:
                drop_database(db)
