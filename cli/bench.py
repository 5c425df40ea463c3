"""`ingest bench`."""

import typer

from cli import bench_ingest, bench_io, bench_respond, bench_storage

app = typer.Typer(no_args_is_help=True, help="Measure disks, layouts, ingest and answers.")
for benchmark in (
    bench_io.io,
    bench_io.copy,
    bench_storage.storage,
    bench_ingest.ingest,
    bench_respond.respond,
):
    app.command()(benchmark)
