"""`ingest demo`."""

import tomllib
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from cli import options, outcome
from cli.output import err, out
from common.errors import IngestError
from common.text import count_text, printable

_FEWEST_ROWS = 4
_SETTINGS = """\
source = "source"
store = "store"
data_dir = "data"
buffer_pool = "128M"
keep_free = "100MB"
"""


def demo(
    folder: Annotated[
        Path | None,
        typer.Argument(metavar="DIR", help="Keep the log and the map here. Default: keep nothing."),
    ] = None,
    rows: Annotated[
        int, typer.Option(min=_FEWEST_ROWS, metavar="N", help="Rows in the log.")
    ] = 20_000,
    json: options.Json = False,
) -> None:
    """Show it all on a synthetic log: fetch, ingest, answer, and prove a new certificate."""
    from answers.checking.client import MapClient
    from answers.responder.supervisor import responding
    from flows.request import make_request
    from flows.run import run_logs
    from report.progress import Watcher
    from runtime.database import explained
    from runtime.settings import SETTINGS_FILE, Settings
    from synthetic.workload_log import WorkloadLog

    def take_in(size: int) -> None:
        # Unwatched, as it would warn that the made-up issuers' signatures are wrong.
        fetched = log.grow_and_fetch(size, Watcher())
        err.print(f"Proved {count_text(fetched.entries, 'new row')} against the log's signed head.")
        request = make_request(settings, all_logs=True)
        run.launch("demo", lambda session: run_logs(session, request))

    shown, (index, name, der) = err if json else out, _last_live_row(rows)
    with ExitStack() as stack, explained():
        temporary = Path(stack.enter_context(TemporaryDirectory(prefix="ct-ingest-demo-")))
        home = folder or temporary
        source, store = home / "source", home / "store"
        store.mkdir(parents=True, exist_ok=True)
        source.mkdir(exist_ok=True)
        with suppress(FileExistsError), (home / SETTINGS_FILE).open("x") as file:
            file.write(_SETTINGS)
        # Not the user's settings: the demo must never reach their map or their map server.
        places = {"source": str(source), "store": store, "data_dir": home / "data"}
        own = places | {"listen": "127.0.0.1:0", "responder_workers": 1}
        settings = Settings.model_validate(tomllib.loads(_SETTINGS) | own)
        log = WorkloadLog(temporary / "log", source)
        err.print(f"Fetching a synthetic log into {printable(str(source))}.")
        with outcome.shown("run", settings, json, creates=True) as run:
            take_in(index)
            with (
                responding(settings, lambda: run.db.target, run.watcher.warn) as responder,
                MapClient(responder.url, responder.public_key, is_own=True) as client,
            ):
                before = client.look_up(name).certificates
                err.print(f"The responder answers at {responder.url}. Now the log grows.")
                with run.quietly():
                    take_in(rows)
                client.body("health", 1000)  # it reads the root afresh
                after = client.look_up(name)
    if der not in after.certificates.values():
        raise IngestError(f"The responder does not give the certificate of row {index:,}.")
    shown.print(
        f"\nA client asked for {name.decode()}, and got {count_text(len(before), 'certificate')} "
        f"before the log grew. Now it gets {len(after.certificates):,}, with that of row {index:,} "
        "and its issuers. The proof leads to that root, and the responder has signed it.\n"
    )
    place = printable(str(folder)) if folder else "DIR"
    first = "" if folder else "run `ingest demo DIR`, and then "
    shown.print(
        f"To keep it running, {first}in {place}:\n"
        "  ingest serve --follow --listen 127.0.0.1:8443\n"
        "The map's page is then at http://127.0.0.1:8443, and Prefect's UI at http://127.0.0.1:4200."
    )


def _last_live_row(rows: int) -> tuple[int, bytes, bytes]:
    """Its index, a name of it and its certificate."""
    from base64 import b64decode

    from synthetic.workload import POPULAR_NAME, VALID, row

    for index in reversed(range(1, rows)):
        _, _, _, leaf, _, names, _, expiry = row(1, index).split(b",")
        if float(expiry) >= VALID:
            name = next(each for each in names.split() if each != POPULAR_NAME.encode())
            return index, name, b64decode(leaf)
    raise IngestError("All rows of this log have expired. Give more --rows.")
