"""`ingest history`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from cli import options
from cli.existing_map import existing_map
from cli.output import out, print_json, print_table
from common.errors import Refused

if TYPE_CHECKING:
    from runtime.settings import Settings


@options.takes(*options.OF_THE_MAP)
def history(
    settings: "Settings",
    number: Annotated[
        int | None, typer.Argument(metavar="NUMBER", min=1, help="Show this head, with its logs.")
    ] = None,
    at: Annotated[
        str | None, typer.Option(metavar="TIME", help="Show the head that was served then.")
    ] = None,
    limit: Annotated[
        int, typer.Option(metavar="N", min=1, max=10_000, help="List this many heads.")
    ] = 20,
    json: options.Json = False,
) -> None:
    """List the map's latest heads: when each root was served, and which log entries it holds."""
    from answers.history import NO_HEADS, head_at, latest_heads, numbered_head
    from runtime.setting_types import parse_time

    if number and at is not None:
        raise Refused("Give a head's number or --at, not both.")
    try:
        moment = None if at is None else parse_time(at)
    except (ValueError, OverflowError) as error:
        raise Refused(f"--at: {error}.") from None
    with existing_map(settings) as db:
        if moment:
            (print_json if json else _print_head)(head_at(db, moment))
        elif number:
            (print_json if json else _print_head)(numbered_head(db, number))
        elif json:
            print_json({"heads": latest_heads(db, limit)})
        elif heads := latest_heads(db, limit):
            rows = (
                (h["number"], h["time"], (h["root"] or "none")[:16], h["as_of"], h["covered"])
                for h in heads
            )
            print_table(["Head>", "Served from", "Root", "As of", "Entries>"], rows)
        else:
            out.print(NO_HEADS)


def _print_head(head: dict[str, Any]) -> None:
    from ctmap.logs import ranges_text

    until = f"until {head['until']}" if head["until"] else "on"
    out.print(f"Head {head['number']:,} was served from {head['time']} {until}.", style="bold")
    out.print(f"Root: {head['root'] or 'none'}\nHash: {head['hash']}")
    out.print(f"It holds each covered entry that was live at {head['as_of']}.")
    columns = ["Log", "Covered>", "Proved>", "Lacking>", "Log's head", "Indexes"]
    fields = "covered", "proved", "lacking", "signed"
    rows = [
        (log["name"], *map(log.get, fields), ranges_text(log["covered_ranges"]))
        for log in head["logs"]
    ]
    if rows:
        print_table(columns, rows)
