"""Where commands print: results on standard output, all else on standard error."""

import io
import json
import logging
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from rich.console import Console

from common.errors import IngestError
from common.text import printable

if TYPE_CHECKING:
    from report.progress import Watcher

# No markup: names from certificates and files must stay text.
out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
err = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)

_printed_json = False


class _Outlet(io.FileIO):
    """A standard stream that drops what nobody reads any more, so that a run goes on."""

    def __init__(self, descriptor: int) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self._holds_results = descriptor == 1 and not self.isatty()

    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if self._holds_results and not isinstance(error, ConnectionError):
                self._holds_results = False  # once is enough
                raise IngestError(f"Cannot write to standard output: {error.strerror}.") from None
            return len(data)


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        watcher().warn(record.getMessage())


def set_up_output() -> None:
    for name in ("stdout", "stderr"):
        if (old := getattr(sys, name)) and old is getattr(sys, f"__{name}__"):
            outlet = io.BufferedWriter(_Outlet(old.fileno()))
            new = io.TextIOWrapper(outlet, old.encoding, old.errors, line_buffering=True)
            setattr(sys, name, new)
    logger = logging.getLogger("ingest")  # for code that has no watcher
    logger.handlers = [_Warnings()]


def print_json(value: dict[str, Any]) -> None:
    global _printed_json
    _printed_json = True
    print(json.dumps(value, indent=2, default=str))


def print_json_error(message: str) -> None:
    """--json promises one object, also from a command that did not get far."""
    if "--json" in sys.argv and not _printed_json:
        print_json({"status": "failed", "error": message})


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A column whose name ends in `>` is aligned to the right."""
    from rich import box
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name in columns:
        table.add_column(
            name.rstrip(">"), justify="right" if name[-1:] == ">" else "left", overflow="fold"
        )
    for row in rows:
        texts = (f"{cell:,}" if isinstance(cell, int) else str(cell or "") for cell in row)
        table.add_row(*(Text(printable(text)) for text in texts))
    if out.is_terminal:
        out.print(table, soft_wrap=False)
    else:  # a file or a pipe has no right edge
        Console(width=10_000).print(table)


def watcher() -> "Watcher":
    from report.progress import TerminalWatcher

    return TerminalWatcher(err)
