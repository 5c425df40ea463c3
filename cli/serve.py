"""`ingest serve`."""

from typing import TYPE_CHECKING, Annotated

import typer

from cli import options
from cli.output import watcher
from cli.respond import SigningKey
from common.errors import Refused

if TYPE_CHECKING:
    from runtime.settings import Settings

Listen = Annotated[
    str | None,
    typer.Option(metavar="HOST:PORT", help="Also answer clients there, as `ingest respond` does."),
]


@options.takes(*options.ALL, listen=Listen, signing_key=SigningKey)
def serve(
    settings: "Settings",
    flags: dict[str, object],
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
    follow: Annotated[
        bool, typer.Option("--follow", help="Keep `ingest follow` running. --every is its period.")
    ] = False,
    metrics_port: options.MetricsPort = None,
) -> None:
    """Keep Prefect's server and UI up, and run what is started there or on a schedule."""
    import flows.serve
    from runtime.prefect.schedule import read_schedule

    if follow and cron is not None:
        raise Refused("--follow picks up new bundles by itself. Leave --cron out.")
    schedule = None if follow else read_schedule(every, cron)
    following = {"every": every or ""} if follow else None
    flows.serve.serve(settings, flags, port, schedule, watcher(), metrics_port, following)
