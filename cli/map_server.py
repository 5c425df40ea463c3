"""`ingest db ready`, `redo-log` and `procedures`, for living beside the map server."""

from typing import TYPE_CHECKING

import typer

from cli import options
from cli.existing_map import existing_map
from cli.output import err, out, print_json, watcher
from common.text import printable

if TYPE_CHECKING:
    from runtime.settings import Settings


@options.takes(*options.OF_THE_MAP)
def ready(settings: "Settings", json: options.Json = False) -> None:
    """Exit with 1 if a map server that starts now would give wrong proofs. For its unit."""
    from db.journal import read_journal
    from stages.map_server import why_unfit
    from stages.redo_log import import_holds_up_start

    with existing_map(settings) as db:
        reason, is_held_up = why_unfit(db, read_journal(db)), import_holds_up_start(db)
    if json:
        print_json({"ready": not reason, "reason": reason, "import_under_way": is_held_up})
    elif reason:
        err.print(f"The map is not fit to serve: {printable(reason)}", style="red")
    else:
        out.print("The map is fit to serve.")
    if reason:
        raise typer.Exit(1)
    if is_held_up:
        watcher().warn(
            "A run is importing. A map server that starts now listens only once the file that "
            "MySQL is importing is in, since it turns the redo log off first."
        )


@options.takes(*options.OF_THE_MAP)
def redo_log(settings: "Settings", json: options.Json = False) -> None:
    """Wait for a starting map server to turn the redo log off, and turn it on. For its unit."""
    from stages.redo_log import undo_this_start

    with existing_map(settings) as db:
        was_off = undo_this_start(db)
    if json:
        print_json({"status": "done", "was_off": was_off})
    else:
        out.print(f"The redo log is on{' again' if was_off else ': no map server turned it off'}.")


@options.takes(*options.OF_THE_MAP)
def procedures(settings: "Settings", json: options.Json = False) -> None:
    """Replace F-PKI's stored procedures by ours, so that the map server can answer during a run."""
    from flows.session import Session
    from runtime.database import explained
    from stages.map_settings import install_procedures

    with Session("db procedures", settings, watcher()) as run, explained():
        run.may_change_root = False
        run.open()
        replaced = run.workspace.found_procedures
        install_procedures(run.db)
        run.record.outcome = (
            f"Replaced {' and '.join(replaced)}." if replaced else "The map has our procedures."
        )
    if json:
        print_json({"status": "done", "replaced": replaced})
    else:
        out.print(run.record.outcome)
