"""`ingest fetch`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cli import options
from cli.output import err, out, print_json, print_table, watcher
from common.text import printable

if TYPE_CHECKING:
    from runtime.fetching import Fetch
    from runtime.settings import Settings


def _index(text: str) -> object:
    return typer.Option(metavar="N", min=0, help=text, show_default=False)


@options.takes(
    "source",
    "data_dir",
    "db",
    "as_of",
    "workers",
    log_list=options.LogList,
    contact=options.Contact,
)
def fetch(
    settings: "Settings",
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="NAME",
            help="A log's short name, description or URL, or the path of its archive.",
            show_default=False,
        ),
    ] = None,
    all_logs: Annotated[
        bool, typer.Option("--all", help="Every listed log with certificates live at --as-of.")
    ] = False,
    first: Annotated[int | None, _index("The first index. Default: after the last bundle.")] = None,
    last: Annotated[int | None, _index("The last index. Default: the log's end.")] = None,
    gaps: Annotated[
        bool, typer.Option("--gaps", help="Also fetch what the bundles that are there lack.")
    ] = False,
    key: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The log's public key. Then a URL needs no list."),
    ] = None,
    json: options.Json = False,
) -> None:
    """Fetch CT logs into the source, and prove each entry. Exits with 1 if a log fails."""
    import flows.fetch
    from common.memory import keep_freed_buffers
    from ctlog.gaps import Wish
    from runtime.fetching import Fetch, Order

    keep_freed_buffers()
    order, shown = Order(names or (), all_logs, Wish(first, last, gaps), key), watcher()
    work = Fetch(settings, order, shown)
    try:
        with flows.fetch.FetchSession(settings, shown) as run:
            run.launch("fetch", lambda session: flows.fetch.fetch(session, work))
    except KeyboardInterrupt:
        if json:
            print_json(work.as_json() | {"status": "interrupted", "error": None})
        err.print("The finished bundles stay: the same command goes on after them.")
        raise
    if json:
        print_json(work.as_json())
    else:
        _show(work)
    for failed in (each for each in work.results if each.status == "failed"):
        err.print(printable(f"Error: {failed.name}: {failed.error}"), style="red")
    if work.error:
        raise typer.Exit(1)


def _show(work: "Fetch") -> None:
    asked = [each for each in work.results if each.status != "skipped"]
    rows = (
        (e.name, e.status, e.entries, len(e.bundles), e.rejected, e.head and e.head["size"])
        for e in asked
    )
    if asked:
        print_table(("Log", "Status", "Entries>", "Bundles>", "Rejected>", "Log's size>"), rows)
    for left_out in (each for each in work.results if each.status == "skipped"):
        out.print(printable(f"{left_out.name} is left out. {left_out.error}"), style="dim")
    out.print(work.outcome, style=None if work.error else "bold green")
