"""`ingest db`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import typer

from cli import options
from cli.outcome import confirmed
from cli.output import out, print_json, watcher
from ctmap.errors import Refused
from ctmap.text import printable

if TYPE_CHECKING:
    from runtime.run import Run
    from runtime.settings import Settings

app = typer.Typer(no_args_is_help=True, help="Create or empty the map's database.")


@app.command()
@options.takes(*options.OF_THE_MAP, "engine")
def init(
    settings: "Settings",
    json: options.Json = False,
) -> None:
    """Create the database, its tables and its procedures, where they are missing."""
    with _opened("db init", settings) as run:
        run.record.outcome = "The map is ready."
    _done(run.db.target, "is ready", json)


@app.command()
@options.takes(*options.OF_THE_MAP, "engine")
def reset(
    settings: "Settings",
    yes: options.Yes = False,
    json: options.Json = False,
) -> None:
    """Delete the whole map, its policies and its ledger, and create empty tables."""
    from stages.reset import reset as empty_map

    question = "Delete the whole map"
    if not yes and not sys.stdin.isatty() and not confirmed(question):
        raise Refused("Nothing was deleted. Without a terminal, give --yes.")
    with _opened("db reset", settings.model_copy(update={"engine": None})) as run:
        target = run.db.target
        if (
            not yes
            and sys.stdin.isatty()
            and not confirmed(f"{question} in {printable(str(target))}")
        ):
            raise Refused("Nothing was deleted.")
        empty_map(run.journal, settings.engine, settings.map_server_unit, run.watcher.say)
        run.wind_up(run.journal)
    _done(target, "is empty", json)


@contextmanager
def _opened(command: str, settings: "Settings") -> Iterator["Run"]:
    from runtime.database import explained
    from runtime.folder_checks import check_storage
    from runtime.run import Run

    with Run(command, settings, watcher(), creates=True) as run, explained():
        check_storage(settings, run.watcher)
        run.open()
        yield run


def _done(target: object, outcome: str, json: bool) -> None:
    if json:
        print_json({"status": "done", "database": str(target)})
    else:
        out.print(f"The map in {printable(str(target))} {outcome}.")
