"""`ingest status`, `servers` and `rejects`."""

from typing import TYPE_CHECKING, Annotated

import typer

from cli import options
from cli.completion import log_names
from cli.existing_map import existing_map
from cli.output import err, print_json, print_table, watcher
from cli.status_output import GONE, print_status, run_text
from common.errors import IngestError
from common.text import printable, size_text
from ctmap.logs import ranges_text

if TYPE_CHECKING:
    from runtime.settings import Settings


@options.takes(*options.OF_THE_MAP, "source", "loose")
def status(
    settings: "Settings",
    check: Annotated[
        bool,
        typer.Option(
            "--check", help="Exit with 1 on a problem. Also notifies, and writes the metrics file."
        ),
    ] = False,
    json: options.Json = False,
) -> None:
    """Show the map, each log's lag and gaps, the last success and failure, and the map server."""
    from health.monitor import publish
    from health.status import health, map_status

    try:
        with existing_map(settings) as database:
            map_ = map_status(database, settings)
    except IngestError as error:
        map_ = {"database_error": str(error)}
        if not check:
            if failure := health(settings, map_)["last_failure"]:
                err.print(printable(f"Last failure: {run_text(failure)}"))
            raise
    found = health(settings, map_)
    (print_json if json else print_status)(found)
    if check:
        publish(settings, found, watcher().warn)
        raise typer.Exit(0 if found["healthy"] else 1)


@options.takes(*options.OF_THE_MAP, "source", "loose")
def servers(
    settings: "Settings",
    json: options.Json = False,
) -> None:
    """List the logs in --source, and how much of each is copied and ingested."""
    from answers import inventory
    from runtime.database import map_if_any

    with map_if_any(settings, watcher()) as database:
        found = inventory.servers(database, settings)
    if json:
        print_json(found)
        return
    print_table(
        ("Log", "Bundles>", "Size>", "Bundles copied>", "Bundles in the map>", "Gaps"),
        (
            (
                *(
                    log["name"],
                    log["bundles"],
                    size_text(log["bytes"]),
                    log["copied"],
                    log["ingested"],
                ),
                ranges_text(log["gaps"])
                if log["bundles"]
                else "empty: a run skips it"
                if log["in_source"]
                else GONE,
            )
            for log in found["servers"]
        ),
    )


@options.takes(*options.OF_THE_MAP)
def rejects(
    settings: "Settings",
    server: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only this log.", autocompletion=log_names)
    ] = None,
    warnings: Annotated[
        bool, typer.Option("--warnings", help="Also the rows that were kept with a warning.")
    ] = False,
    json: options.Json = False,
) -> None:
    """List the rejected rows and unreadable bundles, each with its place and reason."""
    with existing_map(settings) as database:
        from answers import inventory

        found, count = inventory.rejects(database, server, warnings), 0
        if json:
            print_json({"rejects": list(found)})
            return
        for each in found:
            count += 1
            place = [each["server"], each["bundle"], each["line"] and f"line {each['line']}"]
            place += [] if each["log_index"] is None else [f"index {each['log_index']}"]
            where = " ".join(str(part) for part in place if part)
            print(printable(f"{where}: {each['kind']}: {each['reason']}"))
    if not count:
        err.print("Nothing was rejected.")
