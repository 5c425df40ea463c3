"""Reports as rich renderables. Every cell is a Text, so that no name is read as markup."""

from collections.abc import Iterable
from dataclasses import dataclass

from rich import box
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.table import Table as RichTable
from rich.text import Text

from common.text import duration_text, printable
from report import tables
from report.record import RunRecord
from report.tables import Table

_STATUS_STYLES = {"done": "bold green", "failed": "bold red"}
_NARROWEST = 80


@dataclass(frozen=True)
class _Unsqueezed:
    """In a narrow terminal, long lines read better than names with one letter in each line."""

    grid: RichTable

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        return console.render(self.grid, options.update_width(max(options.max_width, _NARROWEST)))


def summary(record: RunRecord) -> RenderableType:
    """What ends a run. Its notes and its error have been printed already."""
    outcome = f"{record.status.capitalize()} after {duration_text(record.seconds)}."
    parts = [table(tables.stage_table(record)), Text()] if record.work else []
    parts.append(_text(outcome, _STATUS_STYLES.get(record.status, "bold yellow")))
    parts += map(_text, tables.result_sentences(record))
    if record.root:
        parts.append(_text(f"Root: {record.root}"))
    elif tables.pruned_text(record) and record.status == "done":
        parts.append(_text("The map is empty.", "bold yellow"))
    return Group(*parts)


def full_report(record: RunRecord) -> RenderableType:
    facts = RichTable.grid(padding=(0, 2))
    facts.add_column(style="dim", no_wrap=True)
    facts.add_column(overflow="fold")
    for name, text in tables.facts(record):
        facts.add_row(_text(name), _text(text))
    parts = [
        Group(_text(f"Run {record.id}", "bold"), facts),
        *map(table, tables.run_tables(record)),
    ]
    if record.notes:
        parts.append(Group(_text("Notes", "bold"), *(_text(f"- {note}") for note in record.notes)))
    return spaced(parts)


def spaced(parts: Iterable[RenderableType]) -> RenderableType:
    """With an empty line between them."""
    return Group(*[line for part in parts for line in (Text(), part)][1:])


def table(content: Table) -> RenderableType:
    grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, name in enumerate(content.columns):
        # Where room is short the longest words fold, and nothing is cut off.
        words = index in content.words
        grid.add_column(
            _text(name), justify="left" if words else "right", overflow="fold", no_wrap=not words
        )
    for row in content.rows:
        grid.add_row(*map(_text, row))
    title = [_text(content.title, "bold")] if content.title else []
    note = [_text(content.note, "dim")] if content.note else []
    return Group(*title, _Unsqueezed(grid), *note)


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style)
