"""Reports as Markdown, for files and for Prefect's artifacts."""

import html
import re
from collections.abc import Iterable

from common.text import printable
from report import tables
from report.record import RunRecord
from report.tables import Table

# Markup, and the characters by which a bare address becomes a link.
_SPECIAL = re.compile(r"[\\`*_\[\]|~#$@]|:(?=//)|(?<=www)\.", re.IGNORECASE)
# At the start of a list's item, these would begin another list or a rule.
_BLOCK_START = re.compile(r"^(?=[-+])|^\d+(?=[.)])")


def markdown(record: RunRecord) -> str:
    facts = (f"- **{name}:** {escape(text)}" for name, text in tables.facts(record))
    parts = [f"# Run {escape(record.id)}", "\n".join(facts)]
    parts += map(table, tables.run_tables(record))
    if record.notes:
        parts += ["## Notes", "\n".join(map(_item, record.notes))]
    return "\n\n".join(parts) + "\n"


def table(content: Table) -> str:
    rule = ["---" if index in content.words else "---:" for index in range(len(content.columns))]
    lines = [_row(map(escape, content.columns)), _row(rule)]
    lines += (_row(map(escape, row)) for row in content.rows)
    title = f"## {escape(content.title)}" if content.title else ""
    return "\n\n".join(filter(None, (title, "\n".join(lines), escape(content.note))))


def escape(text: str) -> str:
    return html.escape(_SPECIAL.sub(r"\\\g<0>", printable(text)), quote=False)


def _item(text: str) -> str:
    return "- " + _BLOCK_START.sub(r"\g<0>\\", escape(text).strip())


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def paragraphs(lines: list[str]) -> str:
    return "\n\n".join(escape(line.strip()) for line in lines)
