"""`ingest run`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from cli import options
from cli.completion import log_names
from cli.doctor import print_checks
from cli.outcome import shown
from cli.output import err, out, print_json, print_table, watcher
from common.errors import Refused
from common.text import count_text, duration_text, printable, size_text

if TYPE_CHECKING:
    from runtime.settings import Settings


class Until(StrEnum):
    copy = "copy"
    load = "load"
    coalesce = "coalesce"


@options.takes(*options.ALL)
def run(
    settings: "Settings",
    folders: Annotated[
        list[Path] | None,
        typer.Argument(metavar="DIR", help="Server folders, read where they are."),
    ] = None,
    server: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="A log in --source. Can be given several times.",
            autocompletion=log_names,
        ),
    ] = None,
    all_logs: Annotated[
        bool, typer.Option("--all", help="Every log in --source, smallest first.")
    ] = False,
    until: Annotated[
        Until | None, typer.Option(metavar="copy|load|coalesce", help="Stop after this stage.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Read finished bundles again.")] = False,
    storage_token: Annotated[
        str | None,
        typer.Option(metavar="TOKEN", help="Prepare the disks, as `ingest storage plan` showed."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the order, space and time. Change nothing.")
    ] = False,
    assume_free: Annotated[
        str | None,
        typer.Option(metavar="SIZE", help="With --dry-run: plan for one disk with this much free."),
    ] = None,
    json: options.Json = False,
) -> None:
    """Copy logs and ingest their new bundles into the map. Run it again to go on after a stop."""
    from flows.request import make_request
    from flows.run import run_logs

    choice = folders or (), server or (), all_logs, cast(Any, until and until.value), force
    if dry_run:
        from flows.dry_run import dry_run as forecast

        free = None if assume_free is None else options.size_in_bytes("--assume-free", assume_free)
        request = make_request(settings, *choice, watcher().warn)
        plan = forecast(request, settings, watcher(), free)
        (print_json if json else _print_plan)(plan)
        raise typer.Exit(1 if settings.strict and not plan["fits"] else 0)
    if assume_free is not None:
        raise Refused("--assume-free needs --dry-run: a run goes by the space that is there.")
    with shown("run", settings, json, creates=True, storage_token=storage_token) as this:
        request = make_request(settings, *choice, this.note)
        this.launch(f"run {request.title}", lambda session: run_logs(session, request))


def _print_plan(plan: dict[str, Any]) -> None:
    sizes = ("bytes", "copy_bytes", "database_bytes")
    print_table(
        ("Log", "Status", "Bundles>", "Size>", "To copy>", "Map growth>", "Waves>", "Time>"),
        (
            (
                log["name"],
                log["status"],
                log["bundles"],
                *(size_text(log[key]) for key in sizes),
                log["waves"],
                duration_text(log["seconds"]),
            )
            for log in plan["servers"]
        ),
    )
    out.print()
    print_table(
        ("Space for", "Needed>", "Free>", "Place"),
        (
            (
                each["use"],
                size_text(each["bytes"]),
                None if each["free_bytes"] is None else size_text(each["free_bytes"]),
                each["path"],
            )
            for each in plan["space"]
        ),
    )
    total = duration_text(sum(log["seconds"] for log in plan["servers"]))
    pace = "the last run's pace" if plan["measured_pace"] else "the pace of two cores"
    verdict = {"unknown": "Whether it fits is unknown."}.get(
        plan["verdict"], f"It {plan['verdict']}."
    )
    out.print(
        f"\nAs of {plan['as_of']}. {verdict} Estimated time: {total} in "
        f"{count_text(plan['waves'], 'wave')}, at {pace}. Nothing was changed."
    )
    for disk in plan["disks"]:
        out.print(disk["text"])
    for note in plan["notes"]:
        err.print(f"Warning: {printable(note)}", style="bold yellow")
    doubts = [each for each in plan["doctor"]["checks"] if each["state"] != "ok"]
    print_checks(err, doubts, plan["doctor"]["grants"])
