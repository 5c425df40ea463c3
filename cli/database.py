"""`ingest db`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cli import map_server, options
from cli.outcome import confirmed, shown
from cli.output import out, print_json, watcher
from common.errors import Refused
from common.text import printable, size_text

if TYPE_CHECKING:
    from runtime.run import Run
    from runtime.settings import Settings
    from stages.backup import Backup

app = typer.Typer(no_args_is_help=True, help="Create, back up, restore or empty the map.")

_LinkLookedUp = Annotated[
    bool | None,
    typer.Option(
        "--link-looked-up/--no-link-looked-up",
        help="Also link each certificate to its names as clients look them up. Default: on.",
        show_default=False,
    ),
]
# These commands replace what the map has, so a setting that differs from it is no mistake.
_ANY_MAP = {"engine": None, "link_looked_up": None}


@app.command()
@options.takes(*options.OF_THE_MAP, "engine", link_looked_up=_LinkLookedUp)
def init(
    settings: "Settings",
    json: options.Json = False,
) -> None:
    """Create the database, its tables and its procedures, where they are missing."""
    with _opened("db init", settings) as run:
        run.record.outcome = "The map is ready."
    _done(run.db.target, "is ready", json)


@app.command()
@options.takes(*options.OF_THE_MAP, "engine", "map_server_stopped")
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
    with _opened("db reset", settings.model_copy(update=_ANY_MAP)) as run:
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


@app.command()
@options.takes(*options.OF_THE_MAP)
def backup(
    settings: "Settings",
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    json: options.Json = False,
) -> None:
    """Copy the map consistently into a folder, with mysqldump. The map server goes on serving."""
    from flows import backups
    from runtime.database import explained
    from stages.backup import check_folder

    with explained(Refused):
        check_folder(folder)
    with _opened("db backup", settings, writes=False) as run:
        made = backups.backup(run, folder)
    _copied(run, folder, made, json)


@app.command()
@options.takes(*options.OF_THE_WORK)
def restore(
    settings: "Settings",
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A folder of `ingest db backup`.")],
    yes: options.Yes = False,
    json: options.Json = False,
) -> None:
    """Bring a backup back, also on another server, and check its root."""
    from flows import backups
    from stages.backup import read_backup

    with watcher().progress("check the backup"):
        made = read_backup(folder)
    with _opened("db restore", settings.model_copy(update=_ANY_MAP)) as run:
        question = printable(f"Replace the map in {run.db.target} by the backup of {made.made}")
        backups.restore(run, folder, made, lambda: yes or confirmed(question))
    _copied(run, folder, made, json)


@app.command()
@options.takes(*options.OF_THE_WORK, link_looked_up=_LinkLookedUp)
def convert(
    settings: "Settings",
    json: options.Json = False,
) -> None:
    """Change the map's link_looked_up setting, and with it its links and its root."""
    import flows.convert

    if (wanted := settings.link_looked_up) is None:
        raise Refused("Give --link-looked-up or --no-link-looked-up.")
    with shown("db convert", settings.model_copy(update=_ANY_MAP), json) as run:
        run.launch("convert", flows.convert.convert, link_looked_up=wanted)


def _copied(run: "Run", folder: Path, made: "Backup", json: bool) -> None:
    if json:
        places = {"database": str(run.db.target), "folder": str(folder.absolute())}
        print_json(
            {"status": "done", **places, **made.model_dump(include={"root", "made", "bytes"})}
        )
    else:
        out.print(printable(f"{run.record.outcome} The backup has {size_text(made.bytes)}."))
        out.print(f"Root: {made.root or 'none'}")


@contextmanager
def _opened(command: str, settings: "Settings", writes: bool = True) -> Iterator["Run"]:
    from flows.session import Session
    from runtime.database import explained
    from runtime.folder_checks import check_storage

    with Session(command, settings, watcher(), creates=writes, writes=writes) as run, explained():
        run.may_change_root = writes and command != "db init"
        check_storage(settings, run.watcher)
        run.open()
        yield run


def _done(target: object, outcome: str, json: bool) -> None:
    if json:
        print_json({"status": "done", "database": str(target)})
    else:
        out.print(f"The map in {printable(str(target))} {outcome}.")


for command in (map_server.ready, map_server.redo_log, map_server.procedures):
    app.command()(command)
