"""Reports as one page that needs no other file, no network and no script."""

from collections.abc import Sequence
from typing import Any

import jinja2
from markupsafe import Markup

from common.text import duration_text, printable, size_text, time_text
from report import analysis, tables
from report.charts import timeline_svg
from report.record import OVERHEAD, RunRecord
from report.tables import Table

_PHONE = 356  # pixels inside the margins of a screen of 390


def run_page(record: RunRecord) -> str:
    totals = [each for each in analysis.by_log_and_stage(record) if each.name not in OVERHEAD]
    return _render(
        "run.html",
        title=f"Run {record.id}",
        record=record,
        status=tables.status_text(record),
        outcome=record.outcome or tables.copied_text(record),
        started=time_text(record.started),
        headlines=_headlines(record),
        timeline=Markup(timeline_svg(record)),
        narrow_timeline=Markup(timeline_svg(record, _PHONE)),
        stages=list(zip(tables.log_cells(totals), totals, strict=True)),
        resources=[
            name for name in (totals[0].shares if totals else ()) if _is_known(name, totals)
        ],
        unbound=tables.unbound_sentences(totals),
        tables=tables.run_tables(record),
        facts=tables.facts(record),
    )


def tables_page(title: str, content: Sequence[Table], charts: Sequence[str] = ()) -> str:
    """`charts` come from report.charts, and go in as they are."""
    return _render("page.html", title=title, tables=content, charts=map(Markup, charts))


def _is_known(resource: analysis.Resource, totals: Sequence[analysis.StageTotal]) -> bool:
    return any(total.shares[resource] is not None for total in totals)


def _headlines(record: RunRecord) -> list[tuple[str, str]]:
    size = sum(log.bytes for log in record.servers)
    figures = [(duration_text(record.seconds), "wall time")]
    if record.rows:
        figures.append((f"{record.rows:,}", "rows read"))
    if record.rows and record.seconds:
        figures.append((f"{record.rows / record.seconds:,.0f}", "rows a second"))
    if size:
        figures.append((size_text(size), "of bundles"))
    if longest := max(analysis.by_stage(record), key=lambda total: total.seconds, default=None):
        bound = f", bound by {longest.bound}" if longest.bound else ""
        figures.append((longest.name, f"took longest{bound}"))
    return figures


def _render(template: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"share": tables.share_text, "duration": duration_text}
    return environment.get_template(template).render(values)


def _as_text(value: object) -> object:
    """Escaping alone would let through control characters and those that reverse the text."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value
