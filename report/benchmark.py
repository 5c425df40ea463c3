"""The result of `ingest bench ingest`, and its tables and chart."""

from collections.abc import Sequence
from datetime import UTC, datetime

from pydantic import BaseModel, Field, computed_field

from common.text import size_text
from report.charts import bar_chart_svg
from report.record import RunRecord, StageRecord
from report.tables import Table

_SWEPT = ("empty", "filled")
_LEAST_SHARE, _LEAST_SECONDS = 0.1, 1.0  # two trials can agree by chance


def _span(stages: Sequence[StageRecord]) -> float:
    """From the first stage to the end of the last."""
    return max(each.start + each.seconds for each in stages) - min(each.start for each in stages)


class Trial(BaseModel):
    case: str  # empty, filled (the same bundles again), repeat, more, expired or verify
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
    load: str = "sql"  # or import: the way that it took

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
            load=record.load or "sql",
            **record.model_dump(include={"rows", "root", "database_growth", "scratch_peak"}),
        )

    @property
    def label(self) -> str:
        return f"{self.engine}, {self.on_duplicate}, {self.db_workers} workers, {self.load}"


class Benchmark(BaseModel):
    version: int = 1
    cores: int
    mysql: str
    buffer_pool: int
    trials: list[Trial] = []  # the first has the user's own settings, on an empty map
    floor_seconds: float | None = None
    fpki_seconds: list[float] = []  # into an empty map, then the first step of more rows
    load: str = "auto"  # the user's setting
    command_seconds: float | None = None  # the first trial as a whole `ingest run`
    command_root: str | None = None
    started: datetime = Field(default_factory=lambda: datetime.now(UTC))
    finished: bool = True
    notes: list[str] = []  # what was left out, and why

    def of_case(self, *cases: str) -> list[Trial]:
        return [trial for trial in self.trials if trial.case in cases]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def same_root(self) -> bool:
        roots = {trial.root for trial in self.of_case(*_SWEPT, "repeat")}
        return len(roots | ({self.command_root} if self.command_seconds else set())) == 1

    @computed_field  # type: ignore[prop-decorator]
    @property
    def stages_seconds(self) -> float | None:
        """Of the first trial: what `command_seconds` and `floor_seconds` are held against."""
        return self.trials[0].seconds if self.trials else None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def noise_seconds(self) -> float | None:
        """A gain below this says nothing. None until the first trial was repeated."""
        if not (repeats := self.of_case("repeat")):
            return None
        first, again = self.trials[0].seconds, repeats[0].seconds
        return max(2 * abs(first - again), _LEAST_SHARE * first, _LEAST_SECONDS)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def recommended(self) -> dict[str, str | int]:
        """The user's settings, unless others are quicker beyond the noise.

        Engine and duplicates always stay: they decide what the map holds and what it survives.
        """
        own = best = self.trials[0]
        if self.noise_seconds:
            to_beat = min(own.seconds, self.of_case("repeat")[0].seconds) - self.noise_seconds
            quicker = (
                each
                for each in self.of_case("empty")
                if (each.engine, each.on_duplicate) == (own.engine, own.on_duplicate)
                and each.seconds < to_beat
            )
            best = min(quicker, key=lambda each: each.seconds, default=own)
        # Never `import`, with which a run rewrites a large map for a few rows, or is refused.
        other_way = "sql" if best.load == "sql" else "auto"
        return {
            "engine": own.engine,
            "on_duplicate": own.on_duplicate,
            "db_workers": best.db_workers,
            "load": self.load if best.load == own.load else other_way,
        }


def benchmark_tables(result: Benchmark) -> list[Table]:
    made = [_trials(result), _ratios(result), _stages(result), _waves(result.trials[0])]
    return [table for table in made if table.rows]


def benchmark_chart(result: Benchmark) -> str:
    bars = [(trial.label, trial.seconds) for trial in result.of_case("empty")]
    bars += [("the floor", result.floor_seconds)] if result.floor_seconds else []
    bars += [("F-PKI's ingest", seconds) for seconds in result.fpki_seconds[:1]]
    return bar_chart_svg(f"{result.trials[0].rows:,} rows into an empty map", bars, "s")


def _trials(result: Benchmark) -> Table:
    rows = [
        (
            *(trial.case, trial.engine, trial.on_duplicate, trial.load, str(trial.db_workers)),
            *(f"{trial.rows:,}" if trial.rows else "-", f"{trial.seconds:.1f}"),
            *(f"{trial.start_up_seconds:.1f}", size_text(trial.peak_memory)),
        )
        for trial in result.trials
    ]
    roots = "Every root is the same." if result.same_root else "THE ROOTS DIFFER."
    machine = f"{result.cores} cores, MySQL {result.mysql}, {size_text(result.buffer_pool)} pool."
    stopped = [] if result.finished else ["The benchmark did not come to its end."]
    columns = "Case", "Engine", "Duplicates", "Load", "Workers", "Rows", "Seconds", "Start-up"
    note = " ".join([machine, roots, *stopped, *result.notes, *_advice(result)])
    return Table("Trials", (*columns, "Memory"), rows, words=(0, 1, 2, 3), note=note)


def _advice(result: Benchmark) -> list[str]:
    if result.noise_seconds is None:
        return []
    own = {"db_workers": result.trials[0].db_workers, "load": result.load}
    flags = [
        f"--{name.replace('_', '-')} {result.recommended[name]}"
        for name, value in own.items()
        if result.recommended[name] != value
    ]
    advice = f"Recommended: {' '.join(flags)}" if flags else "Keep your settings."
    return [f"A gain of less than {result.noise_seconds:.1f} s is noise.", advice]


def _ratios(result: Benchmark) -> Table:
    first, more = result.trials[0], result.of_case("more")
    pairs = [("Our time / the floor", first.seconds, result.floor_seconds)]
    if whole := result.command_seconds:
        pairs += [
            ("The whole command / our time", whole, first.seconds),
            ("The whole command / the floor", whole, result.floor_seconds),
        ]
    ways = {
        each.load: each.seconds
        for each in result.of_case("empty")
        if each.label.removesuffix(each.load) == first.label.removesuffix(first.load)
    }
    if len(ways) > 1:
        pairs.append(("By SQL / by import", ways["sql"], ways["import"]))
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


def _stages(result: Benchmark) -> Table:
    trial, rows = result.trials[0], []
    for name in dict.fromkeys(stage.name for stage in trial.stages):
        own = [stage for stage in trial.stages if stage.name == name]
        parts = (
            (s.seconds, s.seconds - s.spread_seconds, s.cpu_seconds, s.mysql_cpu_seconds or 0)
            for s in own
        )
        rows.append((name, *(f"{sum(column):.1f}" for column in zip(*parts, strict=True))))
    serial = 1 - sum(stage.spread_seconds for stage in trial.stages) / trial.seconds
    idle = sum(stage.idle_seconds for stage in trial.stages) / result.cores / trial.seconds
    return Table(
        "Stages of the first trial",
        ("Stage", "Seconds", "Serial", "Our CPU", "MySQL's CPU"),
        rows,
        note=f"For {serial:.1%} of the time, one process worked alone. The cores idled {idle:.1%}.",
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
