"""`ingest serve`."""

from typing import Annotated

import typer

from cli import options
from cli.outcome import settings_from
from cli.output import watcher


def serve(
    port: Annotated[
        int,
        typer.Option(
            min=0, max=65535, metavar="N", help="The UI's port on loopback. 0 is any free one."
        ),
    ] = 4200,
    every: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Pick up new bundles this often: 30s, 15m, 6h or 1d."),
    ] = None,
    cron: Annotated[
        str | None,
        typer.Option(metavar="LINE", help="Pick up new bundles at these times (cron, in UTC)."),
    ] = None,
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
) -> None:
    """Keep Prefect's server and UI up, and run what is started there or on a schedule."""
    given = dict(locals())
    settings = settings_from(given)
    import runtime.serve
    from runtime.schedule import read_schedule

    flags = {name: given.get(name) for name in type(settings).model_fields}
    runtime.serve.serve(settings, flags, port, read_schedule(every, cron), watcher())
