"""`ingest status`, `servers` and `rejects`."""

from typing import TYPE_CHECKING, Annotated

import typer

from cli import options
from cli.existing_map import existing_map
from cli.output import err, out, print_json, print_table, watcher
from ctmap.logs import ranges_text
from ctmap.text import printable, size_text

if TYPE_CHECKING:
    from runtime.settings import Settings

_RANGES_SHOWN = 5


@options.takes(*options.OF_THE_MAP)
def status(
    settings: "Settings",
    json: options.Json = False,
) -> None:
    """Show the root, the sizes, each log's coverage and gaps, and any unfinished run."""
    with existing_map(settings) as database:
        from runtime import queries

        found = queries.status(database)
    if json:
        print_json(found)
        return
    out.print(
        printable(f"Map: {found['database']} ({found['engine']}, {size_text(found['bytes'])})")
    )
    out.print(f"Root: {found['root'] or 'none'}\n")
    print_table(
        ("Table", "Rows>"),
        (
            (name, f"{'' if t['exact'] else 'about '}{t['rows']:,}")
            for name, t in found["tables"].items()
        ),
    )
    if found["servers"]:
        out.print()
        keys = ("name", "bundles", "rows", "expired", "rejected", "unreadable_bundles", "covered")
        print_table(
            (
                "Log",
                "Bundles>",
                "Rows>",
                "Expired>",
                "Rejected>",
                "Unreadable>",
                "Unbroken from 0>",
                "Missing",
            ),
            (
                (*(log[key] for key in keys), ranges_text(log["gaps"], _RANGES_SHOWN))
                for log in found["servers"]
            ),
        )
        if any(len(log["gaps"]) > _RANGES_SHOWN for log in found["servers"]):
            out.print("--json lists every missing range.")
    if found["running"]:
        out.print(f"\nRunning: {printable(found['running'])}")
    elif found["unfinished"]:
        out.print(f"\nUnfinished: {printable(found['unfinished'])}. Run the same command again.")
    elif found["tables"]["dirty"]["rows"]:
        out.print("\nUnfinished: the domains in `dirty` wait for `ingest smt`.")
    if found["stopped_unit"]:
        out.print(f"{found['stopped_unit']} was stopped by ct-ingest and not started again.")


@options.takes(*options.OF_THE_MAP, "source", "loose")
def servers(
    settings: "Settings",
    json: options.Json = False,
) -> None:
    """List the logs in --source, and how much of each is copied and ingested."""
    from runtime import queries
    from runtime.database import map_if_any

    with map_if_any(settings, watcher()) as database:
        found = queries.servers(database, settings)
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
                ranges_text(log["gaps"]) if log["bundles"] else "empty: a run skips it",
            )
            for log in found["servers"]
        ),
    )


@options.takes(*options.OF_THE_MAP)
def rejects(
    settings: "Settings",
    server: Annotated[str | None, typer.Option(metavar="NAME", help="Only this log.")] = None,
    warnings: Annotated[
        bool, typer.Option("--warnings", help="Also the rows that were kept with a warning.")
    ] = False,
    json: options.Json = False,
) -> None:
    """List the rejected rows and unreadable bundles, each with its place and reason."""
    with existing_map(settings) as database:
        from runtime import queries

        found, count = queries.rejects(database, server, warnings), 0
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
