"""`ingest bench ingest`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cli import options
from cli.output import err, out, print_json, watcher
from common.errors import IngestError, Refused
from common.text import printable

if TYPE_CHECKING:
    from report.benchmark import Benchmark
    from runtime.settings import Settings


@options.takes(
    *options.OF_THE_WORK, "as_of", "engine", "load", "on_duplicate", "limit_bundles", "wave_bundles"
)
def ingest(
    settings: "Settings",
    folder: Annotated[
        Path | None,
        typer.Argument(
            metavar="DIR",
            help="A server folder: its first ten bundles. Default: the reference workload.",
        ),
    ] = None,
    rows: Annotated[
        int, typer.Option(min=1, metavar="N", help="Rows of the reference workload.")
    ] = 1_000_000,
    sweep: Annotated[
        bool,
        typer.Option(
            help="Try both ways of loading, and each engine, duplicate mode and worker count."
        ),
    ] = True,
    sweep_workers: Annotated[
        list[int] | None,
        typer.Option(min=1, metavar="N", help="Database workers to try. Can be repeated."),
    ] = None,
    more: Annotated[
        list[int] | None,
        typer.Option(min=1, metavar="ROWS", help="Then add so many rows. Can be repeated."),
    ] = None,
    floor: Annotated[bool, typer.Option(help="Time LOAD DATA of the finished tables.")] = True,
    command: Annotated[
        bool, typer.Option(help="Time the whole `ingest run` too, with its start-up and Prefect.")
    ] = True,
    verify: Annotated[bool, typer.Option("--verify", help="Time `ingest verify`.")] = False,
    expired: Annotated[
        bool, typer.Option("--expired", help="Time rows that have expired.")
    ] = False,
    fpki: Annotated[
        Path | None, typer.Option(metavar="FILE", help="F-PKI's ingest program, to race it.")
    ] = None,
    fpki_schema: Annotated[
        Path | None, typer.Option(metavar="FILE", help="F-PKI's tools/create_schema.sh.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Compare settings on a test set, in databases of its own. Also against the floor and F-PKI."""
    from flows.benchmark.plan import Plan
    from flows.benchmark.suite import benchmark_ingest
    from runtime.folder_checks import check_storage

    if fpki_schema and not fpki:
        raise Refused("--fpki-schema needs --fpki.")
    shown = watcher()
    check_storage(settings, shown)
    counts, steps = sweep_workers or (), more or ()
    plan = Plan(folder, rows, sweep, counts, steps, floor, verify, expired, fpki, fpki_schema)
    so_far: list[Benchmark] = []
    try:
        result = benchmark_ingest(settings, shown, replace(plan, command=command), so_far.append)
    except BaseException as error:
        if so_far:
            _show(settings, so_far[-1], json, has_failed=isinstance(error, Exception))
        raise
    _show(settings, result, json)
    if not result.same_root:
        raise IngestError("The roots differ between settings. That is a fault of ct-ingest.")


def _show(settings: "Settings", result: "Benchmark", json: bool, has_failed: bool = False) -> None:
    from flows.benchmark.suite import save_benchmark
    from report.benchmark import benchmark_tables
    from report.formats import terminal

    tables = terminal.spaced(map(terminal.table, benchmark_tables(result)))
    (err if json else out).print(tables, soft_wrap=False)
    if json and not has_failed:  # then the one object is the error
        print_json(result.model_dump(mode="json"))
    err.print(f"With its chart: {printable(str(save_benchmark(settings, result)))}")
