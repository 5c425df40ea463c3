"""`ingest doctor`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Console

from cli import options
from cli.output import out, print_json, watcher
from common.text import printable

if TYPE_CHECKING:
    from runtime.settings import Settings

_STYLES = {"ok": None, "warning": "bold yellow", "failed": "bold red"}


@options.takes(*options.OF_THE_MAP, "source", "scratch", "db_workers", "engine", "load", "loose")
def doctor(
    settings: "Settings",
    notify: Annotated[
        bool, typer.Option("--notify", help="Also send a test message to the notify setting.")
    ] = False,
    json: options.Json = False,
) -> None:
    """Check folders, MySQL, its grants and the map server, and print each fix. Changes nothing."""
    import health.doctor

    found = health.doctor.doctor(settings, watcher(), notify)
    if json:
        print_json(found)
    else:
        print_checks(out, found["checks"], found["grants"])
    raise typer.Exit(0 if found["ok"] else 1)


def print_checks(console: Console, checks: list[dict[str, Any]], grants: list[str]) -> None:
    for check in checks:
        line = f"{check['state']:8} {check['name']}: {printable(check['detail'])}"
        console.print(line, style=_STYLES[check["state"]])
    if grants:
        console.print("\nAs MySQL's administrator, run:\n")
        for statement in grants:
            console.print(f"    {printable(statement)}")
