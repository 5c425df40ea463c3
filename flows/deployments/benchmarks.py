"""The deployments that measure."""

from pathlib import Path
from typing import Annotated, Any

from prefect import State
from prefect.states import Completed
from pydantic import Field

from common.errors import IngestError
from common.text import printable
from flows.benchmark.plan import Plan
from flows.benchmark.suite import benchmark_ingest, save_benchmark
from flows.deployments.serving import (
    deployed,
    form_settings,
    watching,
)
from flows.settings import load_settings
from report.benchmark import benchmark_chart, benchmark_tables
from report.formats import markdown
from report.tables import Table
from runtime.folder_checks import check_storage
from storage.iobench.benchmark import benchmark
from storage.iobench.rows import COLUMNS, result_caption, result_rows


@deployed("bench-io", "bench io")
def bench_io(
    folder: str = "",
    size_mib: Annotated[int, Field(ge=1)] = 1024,
    seconds: Annotated[float, Field(gt=0)] = 2,
    read_only: bool = False,
) -> State[Any]:
    """Measure a disk without the page cache. Reports hold later runs against the result.

    Args:
        folder: A folder on the disk to measure. Empty: the store, else the data folder.
        size_mib: Size of the temporary file, in MiB.
        seconds: Length of each test.
        read_only: Write nothing: read the bundles below the folder.
    """
    settings = load_settings()
    with watching() as watcher:
        result = benchmark(
            Path(folder) if folder else settings.store or settings.data_folder,
            settings.data_folder / "io",
            source=settings.source,
            store=settings.store,
            read_only=read_only,
            size=size_mib << 20,
            seconds=seconds,
            say=watcher.say,
        )
        table = markdown.table(Table(result.folder, COLUMNS, result_rows(result)))
        text = f"{table}\n\n{markdown.paragraphs(result_caption(result))}"
        watcher.page.show_markdown("disk-speed", text, "The disk's measured speeds")
    return Completed(message=f"Measured {printable(result.folder)}.")


@deployed("bench-ingest", "bench ingest")
def bench_ingest(
    folder: str = "",
    rows: Annotated[int, Field(ge=1)] = 1_000_000,
    as_of: str = "",
    sweep: bool = True,
    floor: bool = True,
) -> State[Any]:
    """Compare settings on a test set, in databases of its own.

    Args:
        folder: A server folder, whose first ten bundles are read. Empty: the reference workload.
        rows: Rows of the reference workload.
        as_of: Leave out certificates that expired before this time, such as 2025-01-31,
            2025-01-31T12:00:00Z or now. Empty: as configured.
        sweep: Try each engine, duplicate mode and number of database workers.
        floor: Also time LOAD DATA of the finished tables.
    """
    settings = form_settings(as_of)
    plan = Plan(folder=Path(folder) if folder else None, rows=rows, sweep=sweep, floor=floor)
    with watching() as watcher:
        check_storage(settings, watcher)
        result = benchmark_ingest(settings, watcher, plan)
        tables = "\n\n".join(map(markdown.table, benchmark_tables(result)))
        watcher.page.show_markdown("ingest-speed", tables, "Each setting's time")
        watcher.page.show_chart("ingest-chart", benchmark_chart(result), "The settings compared")
        page = save_benchmark(settings, result)
    if not result.same_root:
        raise IngestError("The roots differ between settings. That is a fault of ct-ingest.")
    return Completed(message=f"Also saved as {printable(str(page))}.")
