"""How a command that works on the map starts and ends."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import typer

from cli.output import err, out, print_json, watcher

if TYPE_CHECKING:
    from flows.session import Session
    from runtime.settings import Settings

INCOMPLETE = 3


@contextmanager
def shown(command: str, settings: "Settings", json: bool, **options: Any) -> Iterator["Session"]:
    """A session that ends in its summary and its exit status."""
    from flows.session import Session
    from report.formats.terminal import summary

    run = Session(command, settings, watcher(), **options)
    record = run.record
    try:
        with run:
            yield run
    finally:
        if run.tally.has_started:
            (err if json else out).print(summary(record), soft_wrap=False)
            if json:
                print_json(record.model_dump(mode="json"))
        if record.status == "interrupted":
            err.print("Nothing is lost: the same command goes on from here.")
    if record.status == "incomplete":
        raise typer.Exit(INCOMPLETE)


def confirmed(question: str) -> bool:
    err.print(f"{question}? [y/N] ", end="")
    return sys.stdin.readline().strip().lower() in ("y", "yes")
