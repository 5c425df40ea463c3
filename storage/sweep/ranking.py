"""What a sweep found, best layout first."""

from collections.abc import Sequence
from statistics import geometric_mean

from pydantic import BaseModel

from common.text import rate_text
from storage.iobench.result import IoResult
from storage.sweep.small_files import SmallFiles

SWEEP_VERSION = 1
Table = list[list[str]]  # the first row holds the headings


class Trial(BaseModel):
    layout: str
    settings: dict[str, str]  # for [storage]
    io: IoResult | None = None
    small_files: SmallFiles | None = None
    problem: str | None = None
    score: float | None = None  # 100 for a layout that is best in all five speeds

    def speeds(self) -> list[float]:
        """Sequential read and write, random read and write, and small files."""
        if not self.io or not self.small_files:
            return []
        random = [figure for figure in self.io.figures if figure.pattern == "random"]
        return [
            self.io.limit("read") or 0,
            self.io.limit("write") or 0,
            _mean([each.bytes_per_second for each in random if each.operation == "read"]),
            _mean([each.bytes_per_second for each in random if each.operation == "write"]),
            _mean(list(self.small_files.files_per_second.values())),
        ]


class SweepResult(BaseModel):
    version: int = SWEEP_VERSION
    disks: list[str]
    trials: list[Trial]

    @property
    def failed(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.problem]

    def tables(self) -> dict[str, Table]:
        """By title, for the terminal and for Markdown alike."""
        headings = ["Layout", "Score", "Read", "Write", "Random read", "Random write", "Files/s"]
        tables = {"Ranking": [headings]}

        def add(title: str, trial: Trial, cells: dict[str, str]) -> None:
            tables.setdefault(title, [["Layout", *cells]]).append([trial.layout, *cells.values()])

        for trial in self.trials:
            if not trial.io or not trial.small_files:
                continue
            *rates, files = trial.speeds()
            row = [trial.layout, f"{trial.score:.0f}", *map(rate_text, rates), f"{files:,.0f}"]
            tables["Ranking"].append(row)
            for operation in ("read", "write"):
                by_block = {
                    f"{each.block // 1024} KiB": rate_text(each.bytes_per_second)
                    for each in trial.io.figures
                    if (each.pattern, each.operation) == ("random", operation)
                }
                add(f"Random {operation}s", trial, by_block)
            phases = trial.small_files.files_per_second.items()
            add("Small files a second", trial, {k.capitalize(): f"{v:,.0f}" for k, v in phases})
        return tables

    def markdown(self) -> str:
        lines = ["# Storage layouts", "", *(f"- {disk}" for disk in self.disks)]
        for title, (headings, *rows) in self.tables().items():
            rule = ["---", *["---:"] * (len(headings) - 1)]
            lines += ["", f"## {title}", ""]
            lines += [f"| {' | '.join(row)} |" for row in (headings, rule, *rows)]
        if self.failed:
            lines += ["", "## Failed", ""]
            lines += [f"- {trial.layout}: {trial.problem}" for trial in self.failed]
        return "\n".join(lines) + "\n"


def ranked(trials: Sequence[Trial]) -> list[Trial]:
    """Each speed counts as a share of the best, so that no unit outweighs another."""
    measured = [trial for trial in trials if trial.speeds()]
    best = [max(column) for column in zip(*(trial.speeds() for trial in measured), strict=True)]
    scored = []
    for trial in measured:
        shares = [own / top for own, top in zip(trial.speeds(), best, strict=True) if top]
        scored.append(trial.model_copy(update={"score": 100 * _mean(shares)}))
    scored.sort(key=lambda trial: -(trial.score or 0))
    return scored + [trial for trial in trials if not trial.speeds()]


def _mean(values: Sequence[float]) -> float:
    return geometric_mean(values) if values and all(values) else 0
