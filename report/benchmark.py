"""The result of `ingest bench ingest`, and its tables and chart."""

from collections.abc import Sequence

from pydantic import BaseModel, computed_field

from ctmap.text import size_text
from report.charts import bar_chart_svg
from report.record import RunRecord, StageRecord
from report.tables import Table

_SWEPT = ("empty", "filled")


def _span(stages: Sequence[StageRecord]) -> float:
    """From the first stage to the end of the last."""
    return max(each.start + each.seconds for each in stages) - min(each.start for each in stages)


class Trial(BaseModel):
    case: str  # empty, filled (the same bundles again), more, expired or verify
    engine: str
    on_duplicate: str
    db_workers: int
    rows: int
    seconds: float
    start_up_seconds: float
    peak_memory: int
    database_growth: int | None
    scratch_peak: int
    root: str | None
    stages: list[StageRecord]

    @classmethod
    def of(
        cls,
        record: RunRecord,
        case: str,
        engine: str,
        on_duplicate: str,
        db_workers: int,
    ) -> "Trial":
        return cls(
            case=case,
            engine=engine,
            on_duplicate=on_duplicate,
            db_workers=db_workers,
            seconds=_span(record.work),
            start_up_seconds=record.work[0].start,
            peak_memory=max(stage.peak_memory for stage in record.work),
            stages=record.work,
            **record.model_dump(include={"rows", "root", "database_growth", "scratch_peak"}),
        )

    @property
    def label(self) -> str:
        return f"{self.engine}, {self.on_duplicate}, {self.db_workers} workers"


class Benchmark(BaseModel):
    version: int = 1
    cores: int
    mysql: str
    buffer_pool: int
    trials: list[Trial] = []  # the first has the user's own settings, on an empty map
    floor_seconds: float | None = None
    fpki_seconds: list[float] = []  # into an empty map, then the first step of more rows

    def of_case(self, *cases: str) -> list[Trial]:
        return [trial for trial in self.trials if trial.case in cases]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def same_root(self) -> bool:
        return len({trial.root for trial in self.of_case(*_SWEPT)}) == 1

    @computed_field  # type: ignore[prop-decorator]
    @property
    def recommended(self) -> dict[str, str | int]:
        """The quickest with InnoDB: only that survives a crash of MySQL and can be updated."""
        totals: dict[tuple[str, str, int], float] = {}
        for trial in self.of_case(*_SWEPT):
            key = trial.engine, trial.on_duplicate, trial.db_workers
            totals[key] = totals.get(key, 0) + trial.seconds
        engine, mode, workers = min(totals, key=lambda key: (key[0] != "innodb", totals[key]))
        return {"engine": engine, "on_duplicate": mode, "db_workers": workers}


def benchmark_tables(result: Benchmark) -> list[Table]:
    made = [_trials(result), _ratios(result), _stages(result.trials[0]), _waves(result.trials[0])]
    return [table for table in made if table.rows]


def benchmark_chart(result: Benchmark) -> str:
    bars = [(trial.label, trial.seconds) for trial in result.of_case("empty")]
    bars += [("the floor", result.floor_seconds)] if result.floor_seconds else []
    bars += [("F-PKI's ingest", seconds) for seconds in result.fpki_seconds[:1]]
    return bar_chart_svg(f"{result.trials[0].rows:,} rows into an empty map", bars, "s")


def _trials(result: Benchmark) -> Table:
    rows = [
        (
            *(trial.case, trial.engine, trial.on_duplicate, str(trial.db_workers)),
            *(f"{trial.rows:,}" if trial.rows else "-", f"{trial.seconds:.1f}"),
            *(f"{trial.start_up_seconds:.1f}", size_text(trial.peak_memory)),
        )
        for trial in result.trials
    ]
    flags = " ".join(f"--{name.replace('_', '-')} {v}" for name, v in result.recommended.items())
    roots = "Every root is the same." if result.same_root else "THE ROOTS DIFFER."
    machine = f"{result.cores} cores, MySQL {result.mysql}, {size_text(result.buffer_pool)} pool."
    columns = "Case", "Engine", "Duplicates", "Workers", "Rows", "Seconds", "Start-up", "Memory"
    return Table(
        "Trials", columns, rows, words=(0, 1, 2), note=f"{machine} {roots} Recommended: {flags}"
    )


def _ratios(result: Benchmark) -> Table:
    first, more = result.trials[0], result.of_case("more")
    pairs = [("Our time / the floor", first.seconds, result.floor_seconds)]
    for theirs, ours in zip(result.fpki_seconds, [first, *more], strict=False):
        pairs.append((f"F-PKI / ours, {ours.rows:,} rows, {ours.case}", theirs, ours.seconds))
    pairs += [
        (f"Empty map / {each.rows:,} more rows", first.seconds, each.seconds) for each in more
    ]
    pairs += [
        (f"Empty map / {t.case}", first.seconds, t.seconds)
        for t in result.of_case("expired", "verify")
    ]
    rows = [(name, f"{a:.1f} / {b:.1f}", f"{a / b:.2f}") for name, a, b in pairs if b]
    return Table("Ratios", ("Of", "Seconds", "Ratio"), rows)


def _stages(trial: Trial) -> Table:
    rows = []
    for name in dict.fromkeys(stage.name for stage in trial.stages):
        own = [stage for stage in trial.stages if stage.name == name]
        parts = (
            (s.seconds, s.seconds - s.spread_seconds, s.cpu_seconds, s.mysql_cpu_seconds or 0)
            for s in own
        )
        rows.append((name, *(f"{sum(column):.1f}" for column in zip(*parts, strict=True))))
    serial = 1 - sum(stage.spread_seconds for stage in trial.stages) / trial.seconds
    return Table(
        "Stages of the first trial",
        ("Stage", "Seconds", "Serial", "Our CPU", "MySQL's CPU"),
        rows,
        note=f"For {serial:.1%} of the time, one process worked alone.",
    )


def _waves(trial: Trial) -> Table:
    waves: dict[int | None, list[StageRecord]] = {}
    for stage in trial.stages:
        waves.setdefault(stage.wave, []).append(stage)
    rows = [
        (str(number), f"{_span(stages):.1f}", size_text(sum(each.disk_written for each in stages)))
        for number, stages in waves.items()
    ]
    return Table(
        "Waves of the first trial",
        ("Wave", "Seconds", "Written"),
        rows if len(rows) > 1 else [],
        words=(),
    )
