"""How a command that works on the map starts and ends."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import typer

from cli.output import err, out, print_json, watcher

if TYPE_CHECKING:
    from runtime.session import Session
    from runtime.settings import Settings

INCOMPLETE = 3


def settings_from(options: dict[str, Any]) -> "Settings":
    """The settings, with those of a command's options that are settings."""
    from runtime.settings import Settings, load_settings

    return load_settings({name: options.get(name) for name in Settings.model_fields})


def session_for(
    command: str, settings: "Settings", token: str | None = None, **how: Any
) -> "Session":
    from runtime.places import check_storage
    from runtime.session import Session

    shown = watcher()
    check_storage(settings, shown, token)
    return Session(command, settings, shown, **how)


def run_and_show(
    session: "Session", title: str, work: Callable[["Session"], None], json: bool
) -> None:
    from report.terminal import summary
    from runtime.launch import launch

    record = session.record
    try:
        launch(session, title, work)
    finally:
        if record.status != "running":
            (err if json else out).print(summary(record), soft_wrap=False)
            if json:
                print_json(record.model_dump(mode="json"))
        if record.status == "interrupted":
            err.print("Nothing is lost: the same command goes on from here.")
    if record.status == "incomplete":
        raise typer.Exit(INCOMPLETE)
