"""How a running command shows what it is doing."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from common.text import duration_text, printable, rate_text, size_text

Show = Callable[[int, int, str], None]  # how much is done, of how much, in which unit

BYTES = "bytes"
_PLAIN_INTERVAL = 10


class Watcher:
    """Shows nothing. Subclasses show a run on a terminal, or in Prefect."""

    def say(self, text: str) -> None:
        pass

    def warn(self, text: str) -> None:
        pass

    @contextmanager
    def progress(self, label: str) -> Iterator[Show]:
        yield lambda done, total, unit: None


class TerminalWatcher(Watcher):
    """Live bars on a terminal, and plain lines anywhere else."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._bars = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=20),
            TextColumn("{task.fields[status]}", markup=False),
            console=console,
            transient=True,
            refresh_per_second=4,
            redirect_stdout=False,
        )

    def say(self, text: str) -> None:
        self._console.print(printable(text))

    def warn(self, text: str) -> None:
        self._console.print(f"Warning: {printable(text)}", style="bold yellow")

    @contextmanager
    def progress(self, label: str) -> Iterator[Show]:
        began = time.monotonic()
        due, last, live = began + _PLAIN_INTERVAL, (0, ""), self._console.is_terminal
        bar = self._bars.add_task(printable(label), total=None, status="")

        def show(done: int, total: int, unit: str) -> None:
            nonlocal due, last
            last = done, unit
            status = progress_text(done, total, unit, time.monotonic() - began)
            self._bars.update(bar, completed=done, total=total or None, status=status)
            if not live and time.monotonic() > due:
                self.say(f"{label}: {status}")
                due = time.monotonic() + _PLAIN_INTERVAL

        if live:
            self._bars.start()
        try:
            yield show
        finally:
            self._bars.remove_task(bar)
            if live and not self._bars.tasks:
                self._bars.stop()
        self.say(f"{label}: {finished_text(*last, time.monotonic() - began)}")


def progress_text(done: int, total: int, unit: str, seconds: float) -> str:
    if not done or not seconds:
        return f"0% of {_amount(total, unit)}" if total else ""
    rate = rate_text(done / seconds) if unit == BYTES else f"{done / seconds:,.0f}/s"
    if done >= total:
        return f"{_amount(done, unit)}, {rate}"
    left = duration_text((total - done) * seconds / done)
    return f"{done / total:.0%} of {_amount(total, unit)}, {rate}, ETA {left}"


def finished_text(done: int, unit: str, seconds: float) -> str:
    """A stage's total can be an estimate, or hold what an earlier run did, so it is left out."""
    parts = progress_text(done, done, unit, seconds), f"done in {duration_text(seconds)}"
    return ", ".join(filter(None, parts))


def _amount(number: int, unit: str) -> str:
    return size_text(number) if unit == BYTES else f"{number:,} {unit}"
