"""`ingest follow`."""

from contextlib import nullcontext
from typing import TYPE_CHECKING, Annotated

import typer

from cli import options
from cli.outcome import shown
from cli.output import watcher

if TYPE_CHECKING:
    from runtime.settings import Settings


@options.takes(
    *("source", *options.OF_THE_WORK, "as_of", "load", "loose"),
    log_list=options.LogList,
    contact=options.Contact,
)
def follow(
    settings: "Settings",
    flags: dict[str, object],
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="NAME",
            help="A log, a pattern such as 'xenon*', or all. Default: the setting fetch.",
            show_default=False,
        ),
    ] = None,
    every: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="The period. Default: 10s, or 1h with map_server_unit."),
    ] = None,
    metrics_port: options.MetricsPort = None,
) -> None:
    """Keep the map current until stopped: fetch, take in new bundles, and remove what expires."""
    import flows.follow
    from flows.settings import load_settings
    from health.monitor import Monitor
    from runtime.following.follower import Follower, read_period

    monitor = Monitor(settings, lambda: load_settings(flags), watcher().warn)
    with (
        Follower(settings, names or (), read_period(every)) as follower,
        nullcontext() if metrics_port is None else monitor.listening(metrics_port) as address,
        shown("follow", settings, False, creates=True, wait=True) as run,
    ):
        if address:
            run.say(f"Metrics are at {address}.")
        monitor.start()
        run.launch("follow", lambda session: flows.follow.follow(session, follower))
