"""`ingest respond`."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cli import options
from cli.output import out, watcher
from common.errors import IngestError

if TYPE_CHECKING:
    from runtime.settings import Settings

Listen = Annotated[
    str | None,
    typer.Option(metavar="HOST:PORT", help="Where to answer. Default: 127.0.0.1:8443."),
]
SigningKey = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help="The RSA key that signs roots. Default: one made in the data folder."
    ),
]


@options.takes(*options.OF_THE_MAP, listen=Listen, signing_key=SigningKey)
def respond(settings: "Settings") -> None:
    """Answer F-PKI's clients with proofs and certificates, also while the map changes."""
    from answers.responder.supervisor import responding
    from runtime.database import Server, explained

    shown = watcher()
    with (
        explained(),
        Server(settings, shown) as mysql,
        responding(settings, mysql.start, shown.warn) as responder,
    ):
        out.print(f"Answering at {responder.url}")
        out.print(f"Public key: {responder.public_key}")
        while True:
            time.sleep(1)
            responder.keep_up()
            try:
                mysql.start()  # again, if the private MySQL has crashed
            except IngestError as error:
                shown.warn(str(error))
                time.sleep(10)
