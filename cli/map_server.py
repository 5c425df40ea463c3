"""`ingest db ready` and `ingest db procedures`, for living beside the map server."""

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

    with existing_map(settings) as db:
        reason = why_unfit(db, read_journal(db))
    if json:
        print_json({"ready": not reason, "reason": reason})
    elif reason:
        err.print(f"The map is not fit to serve: {printable(reason)}", style="red")
    else:
        out.print("The map is fit to serve.")
    if reason:
        raise typer.Exit(1)


@options.takes(*options.OF_THE_MAP)
def procedures(settings: "Settings", json: options.Json = False) -> None:
    """Replace F-PKI's stored procedures by ours, so that the map server can answer during a run."""
    from flows.session import Session
    from runtime.database import explained
    from stages.one_writer import install_procedures

    before = settings.model_copy(update={"sole_writer": None})  # which needs them
    with Session("db procedures", before, watcher()) as run, explained():
        run.open()
        replaced = install_procedures(run.journal, settings.sole_writer)
        run.record.outcome = (
            f"Replaced {' and '.join(replaced)}." if replaced else "The map has our procedures."
        )
    if json:
        print_json({"status": "done", "replaced": replaced})
    else:
        out.print(run.record.outcome)
