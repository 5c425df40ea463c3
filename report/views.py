"""What `ingest report` can show, each in all four formats."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from rich.console import RenderableType

from report import analysis, tables
from report.charts import bar_chart_svg
from report.formats import html, markdown, terminal
from report.record import RunRecord


@dataclass(frozen=True)
class View:
    terminal: Callable[[], RenderableType]
    json: Callable[[], dict[str, Any]]
    markdown: Callable[[], str]
    html: Callable[[], str]


def run_view(record: RunRecord) -> View:
    def json() -> dict[str, Any]:
        return record.model_dump(mode="json") | {
            "analysis": [asdict(total) for total in analysis.by_log_and_stage(record)],
            "projection": [asdict(log) for log in analysis.project(record)],
        }

    return View(
        lambda: terminal.full_report(record),
        json,
        lambda: markdown.markdown(record),
        lambda: html.run_page(record),
    )


def comparison_view(before: RunRecord, after: RunRecord) -> View:
    changes = analysis.compare(before, after)
    values = {
        "before": before.model_dump(mode="json"),
        "after": after.model_dump(mode="json"),
        "stages": [asdict(change) for change in changes],
    }
    bars = [(change.name, change.speedup) for change in changes if change.speedup]
    charts = [bar_chart_svg("Speed of B against A", bars, "x")] if bars else []
    return _tables_view("Two runs", tables.comparison_tables(before, after), values, charts)


def list_view(records: Sequence[RunRecord]) -> View:
    runs = [record.model_dump(mode="json", exclude={"stages"}) for record in records]
    return _tables_view("Stored runs", [tables.list_table(records)], {"runs": runs}, [])


def _tables_view(
    title: str, content: Sequence[tables.Table], values: dict[str, Any], charts: Sequence[str]
) -> View:
    return View(
        lambda: terminal.spaced(map(terminal.table, content)),
        lambda: values,
        lambda: "\n\n".join([f"# {title}", *map(markdown.table, content)]) + "\n",
        lambda: html.tables_page(title, content, charts),
    )
