"""`ingest bench io` and `ingest bench copy`."""

from pathlib import Path
from typing import Annotated

import typer

from cli import options
from cli.output import err, out, print_json
from cli.storage_options import Method
from common.errors import Refused
from common.text import count_text, rate_text, size_text


def io(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A folder on the disk to measure.")],
    size: Annotated[
        str, typer.Option("--size", metavar="SIZE", help="Size of the temporary file.")
    ] = "1GiB",
    seconds: Annotated[float, typer.Option(metavar="N", help="Length of each test.")] = 2,
    method: Method = "auto",
    read_only: Annotated[
        bool, typer.Option("--read-only", help="Write nothing: read the bundles below DIR.")
    ] = False,
    dd: Annotated[bool, typer.Option("--dd", help="Also show dd's figures.")] = False,
    hdparm: Annotated[
        bool, typer.Option("--hdparm", help="Also show hdparm -t, which needs root.")
    ] = False,
    source: options.Source = None,
    store: options.Store = None,
    data_dir: options.DataDir = None,
    json: options.Json = False,
) -> None:
    """Measure a disk without the page cache. Reports hold later runs against the result."""
    from report.formats import terminal
    from report.tables import Table
    from storage.iobench.benchmark import benchmark
    from storage.iobench.rows import COLUMNS, result_caption, result_rows

    settings = options.settings_with({"source": source, "store": store, "data_dir": data_dir})
    with err.status(f"Measuring, {seconds:g} s for each test.") as status:
        result = benchmark(
            folder,
            settings.data_folder / "io",
            source=settings.source,
            store=settings.store,
            read_only=read_only,
            size=options.size_in_bytes("--size", size),
            seconds=seconds,
            method=method,
            dd=dd,
            hdparm=hdparm,
            say=status.update,
        )
    if json:
        print_json(result.model_dump(mode="json"))
        return
    out.print(terminal.table(Table(result.folder, COLUMNS, result_rows(result))))
    out.print()
    for line in result_caption(result):
        out.print(line)


def copy(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A server folder in the source.")],
    limit_bundles: Annotated[
        int, typer.Option(min=1, metavar="N", help="Copy the log's first N bundles.")
    ] = 10,
    rounds: Annotated[int, typer.Option(min=1, metavar="N", help="Copies by each method.")] = 3,
    copy_streams: options.CopyStreams = None,
    store: options.Store = None,
    json: options.Json = False,
) -> None:
    """Time our copy beside `cp -a` and `sync`, in a temporary folder in the store."""
    from dataclasses import asdict
    from statistics import median

    from ctmap.logs import read_log
    from report.formats import terminal
    from report.tables import Table
    from storage.copying.benchmark import benchmark_copy
    from storage.source import is_remote

    settings = options.settings_with({"store": store, "copy_streams": copy_streams})
    if not settings.store:
        raise Refused("There is no store to copy to. Name a folder on the array with --store.")
    if is_remote(str(folder)) and not folder.is_dir():
        raise Refused("cp cannot read host:path, so there is nothing to compare. Name a local log.")
    log = read_log(folder)
    result = benchmark_copy(
        log,
        log.bundles[:limit_bundles],
        settings.store,
        streams=settings.copy_streams,
        rounds=rounds,
        say=err.print,
    )
    if json:
        print_json(asdict(result) | {"speedup": result.speedup})
        return
    sides = {
        f"ingest, {count_text(result.streams, 'stream')}": result.our_seconds,
        "cp -a, sync": result.cp_seconds,
    }
    rows = [
        (
            name,
            *(f"{pick(times):.2f}s" for pick in (min, median, max)),
            rate_text(result.bytes / median(times)),
        )
        for name, times in sides.items()
    ]
    title = f"{log.name}: {count_text(result.files, 'bundle')}, {size_text(result.bytes)}"
    out.print(terminal.table(Table(title, ("Method", "Best", "Median", "Worst", "Rate"), rows)))
    out.print(f"\nOur copy, with its checksums, ran at {result.speedup:.2f} times the speed of cp.")
