"""`ingest status`, `servers`, `rejects` and `proof`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cli import options
from cli.output import err, out, print_json, print_table, watcher
from ctmap.logs import ranges_text
from ctmap.text import count_text, printable, size_text

if TYPE_CHECKING:
    from db.connection import Database
    from runtime.settings import Settings

_MEMBERS_SHOWN, _RANGES_SHOWN = 50, 5


@contextmanager
def _map(settings: "Settings") -> Iterator["Database"]:
    from runtime.database import map_if_any, no_map

    with map_if_any(settings, watcher()) as db:
        if not db:
            raise no_map(settings)
        yield db


@options.takes(*options.OF_THE_MAP)
def status(
    settings: "Settings",
    json: options.Json = False,
) -> None:
    """Show the root, the sizes, each log's coverage and gaps, and any unfinished run."""
    with _map(settings) as database:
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
    with _map(settings) as database:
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


@options.takes(*options.OF_THE_MAP)
def proof(
    settings: "Settings",
    name: Annotated[
        str,
        typer.Argument(metavar="NAME", help="A domain name, byte for byte as in a certificate."),
    ],
    json: options.Json = False,
) -> None:
    """Print a domain's certificates and its proof, checked against the root."""
    with _map(settings) as database:
        from runtime import queries

        found = queries.proof(database, os.fsencode(name))
    (print_json if json else print_proof)(found)
    if not found["present"] and (name != name.lower().rstrip(".") or "/" in name):
        err.print("Names match byte for byte. Most are lower case, with no scheme or final dot.")
    if not found["valid"]:
        raise typer.Exit(1)


def print_proof(found: dict[str, Any]) -> None:
    out.print(f"{found['name']} is {'present' if found['present'] else 'absent'}.", style="bold")
    out.print(f"Domain id: {found['domain_id']}")
    for title in ("certificates", "policies"):
        if members := found[title]:
            out.print(f"{title.capitalize()}, with their issuers: {len(members):,}")
            for member in members[:_MEMBERS_SHOWN]:
                out.print(f"  {member['id']}  expires {member['expires']}")
            if len(members) > _MEMBERS_SHOWN:
                out.print(f"  and {len(members) - _MEMBERS_SHOWN:,} more, which --json lists")
    out.print(f"Proof, from the bottom up: {count_text(len(found['proof']), 'sibling')}")
    for sibling in found["proof"]:
        out.print(f"  {sibling}")
    if found["proof_key"]:
        out.print(f"The path ends at the leaf of {found['proof_key']}")
    out.print(f"Root: {found['root'] or 'none'}")
    if found["valid"]:
        out.print("The proof is valid: it leads to the root.", style="bold green")
    else:
        advice = "If no run is under way, see `ingest status` and `ingest verify`."
        out.print(f"The proof does not match the payload and the root. {advice}", style="bold red")
