"""`ingest run`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, cast

import typer

from cli import options
from cli.outcome import run_and_show, session_for, settings_from
from cli.output import err, out, print_json, print_table, watcher
from ctmap.text import duration_text, printable, size_text


class Until(StrEnum):
    copy = "copy"
    load = "load"
    coalesce = "coalesce"


def run(
    folders: Annotated[
        list[Path] | None,
        typer.Argument(metavar="DIR", help="Server folders, read where they are."),
    ] = None,
    server: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A log in --source. Can be given several times."),
    ] = None,
    all_logs: Annotated[
        bool, typer.Option("--all", help="Every log in --source, smallest first.")
    ] = False,
    source: options.Source = None,
    store: options.Store = None,
    scratch: options.Scratch = None,
    db: options.Db = None,
    data_dir: options.DataDir = None,
    as_of: options.AsOf = None,
    workers: options.Workers = None,
    db_workers: options.DbWorkers = None,
    engine: options.Engine = None,
    on_duplicate: options.OnDuplicate = None,
    limit_bundles: options.LimitBundles = None,
    wave_bundles: options.WaveBundles = None,
    copy_streams: options.CopyStreams = None,
    delete_copies: options.DeleteCopies = None,
    loose: options.Loose = None,
    strict: options.Strict = None,
    dask: options.Dask = None,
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
    json: options.Json = False,
) -> None:
    """Copy logs and ingest their new bundles into the map. Run it again to go on after a stop."""
    settings = settings_from(locals())
    from flows.run import run_logs
    from planning import dry_run as planning
    from planning.request import make_request
    from runtime.places import check_store

    stop = cast(Any, until and until.value)
    request = make_request(settings, folders or (), server or (), all_logs, stop, force)
    if dry_run:
        check_store(settings)
        plan = planning.dry_run(request, settings, watcher())
        (print_json if json else _print_plan)(plan)
        return
    session = session_for("run", settings, storage_token, creates=True, folders=request.folders)
    run_and_show(session, f"run {request.title}", lambda each: run_logs(each, request), json)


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
                each["path"] and size_text(each["free_bytes"]),
                each["path"],
            )
            for each in plan["space"]
        ),
    )
    total = duration_text(sum(log["seconds"] for log in plan["servers"]))
    pace = "the last run's pace" if plan["measured_pace"] else "the pace of two cores"
    out.print(f"\nAs of {plan['as_of']}. Estimated time: {total}, at {pace}. Nothing was changed.")
    for note in plan["notes"]:
        err.print(f"Warning: {printable(note)}", style="bold yellow")
