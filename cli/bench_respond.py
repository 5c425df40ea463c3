"""`ingest bench respond`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from cli import options
from cli.existing_map import existing_map
from cli.output import out, print_json, print_table, watcher
from common.errors import IngestError

if TYPE_CHECKING:
    from runtime.settings import Settings

_WARM_UP = 4  # times the length of a measurement
_OURS = "ingest respond"


@options.takes(*options.OF_THE_MAP)
def respond(
    settings: "Settings",
    against: Annotated[
        str | None,
        typer.Option(metavar="URL", help="F-PKI's map server, running on this map, to race it."),
    ] = None,
    connections: Annotated[
        int, typer.Option(min=1, max=1000, metavar="N", help="Clients that ask at once.")
    ] = 64,
    seconds: Annotated[
        float,
        typer.Option(
            min=0.1, metavar="N", help="Of each measurement. The warm-up takes 4 times so long."
        ),
    ] = 10,
    names: Annotated[
        int, typer.Option(min=1, metavar="N", help="The most stored names to choose from.")
    ] = 2_000_000,
    json: options.Json = False,
) -> None:
    """Ask a responder of its own for random names of the map. It changes nothing in the map."""
    from answers.responder import benchmark
    from answers.responder.keys import new_key
    from answers.responder.supervisor import Responder

    if against:
        benchmark.address_of(against)
    shown, results = watcher(), list[benchmark.Measured]()
    plain = {"listen": "127.0.0.1:0", "tls_certificate": None, "tls_key": None}
    with (
        existing_map(settings) as db,
        Responder(settings.model_copy(update=plain), shown.warn, new_key()) as responder,
    ):
        asked = benchmark.stored_names(db, names)
        responder.start(db.target)
        for server, url in {
            _OURS: responder.url,
            **({against: against} if against else {}),
        }.items():
            shown.say(f"Asking {server} for {len(asked):,} names.")
            # F-PKI's server has no cache to fill, and only opens its connections.
            warm_up = seconds * (_WARM_UP if server == _OURS else 0.25)
            benchmark.measure(server, url, asked, connections, warm_up)
            results += (benchmark.measure(server, url, asked, n, seconds) for n in (connections, 1))
    summary: dict[str, object] = {"names": len(asked), "results": [*map(asdict, results)]}
    if against:
        crowd, single, their_crowd, their_single = results
        summary["rate_ratio"] = crowd.answers_per_second / their_crowd.answers_per_second
        summary["latency_ratio"] = single.median_ms / their_single.median_ms
    if json:
        print_json(summary)
    else:
        print_table(
            ["Server", "Connections>", "Answers/s>", "Median ms>", "99% ms>", "Failed>"],
            (
                (
                    *(each.server, each.connections, round(each.answers_per_second)),
                    *(f"{each.median_ms:.2f}", f"{each.p99_ms:.2f}", each.failed),
                )
                for each in results
            ),
        )
        if against:
            out.print(
                "{rate_ratio:.1f} times its answers a second, and {latency_ratio:.2f} of its "
                "latency on one connection.".format_map(summary)
            )
    if failed := sum(each.failed for each in results if each.server == _OURS):
        raise IngestError(f"{failed:,} requests failed. See `ingest status` and `ingest verify`.")
