"""`ingest demo`."""

import tomllib
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from cli import options, outcome
from cli.output import err, out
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
    """Fetch a synthetic log, ingest it into a map of its own, and check a proof."""
    from answers.proof import proof
    from flows.request import make_request
    from flows.run import run_logs
    from report.progress import Watcher
    from runtime.database import explained
    from runtime.settings import SETTINGS_FILE, Settings
    from synthetic.workload import POPULAR_NAME, row
    from synthetic.workload_log import fetch_workload

    shown = err if json else out
    with ExitStack() as stack, explained():
        home = folder or Path(stack.enter_context(TemporaryDirectory(prefix="ct-ingest-demo-")))
        source, store = home / "source", home / "store"
        store.mkdir(parents=True, exist_ok=True)
        source.mkdir(exist_ok=True)
        err.print(f"Fetching a synthetic log of {rows:,} rows into {printable(str(source))}.")
        # Unwatched, as it would warn that the made-up issuers' signatures are wrong.
        fetched = fetch_workload(source, rows, Watcher())
        err.print(f"Proved {count_text(fetched.entries, 'new row')} against the log's signed head.")
        with suppress(FileExistsError), (home / SETTINGS_FILE).open("x") as file:
            file.write(_SETTINGS)
        # Not the user's settings: the demo must never reach their map or their map server.
        places = {"source": str(source), "store": store, "data_dir": home / "data"}
        settings = Settings.model_validate(tomllib.loads(_SETTINGS) | places)
        with outcome.shown("run", settings, json, creates=True) as run:
            request = make_request(settings, all_logs=True)
            run.launch("demo", lambda session: run_logs(session, request))
            # A small log lacks the popular name, and any one row may have expired.
            first_names = (row(1, n).split(b",")[5].split()[0] for n in range(_FEWEST_ROWS))
            proofs = [proof(run.db, name) for name in (POPULAR_NAME.encode(), *first_names)]
    found = max(proofs, key=lambda each: len(each["certificates"]))
    verdict = "leads" if found["valid"] else "DOES NOT lead"
    shown.print(
        f"\n{found['name']} has {len(found['certificates']):,} certificates, and its proof of "
        f"{len(found['proof'])} hashes {verdict} to that root."
    )
    if folder:
        shown.print(f"Look around: in {printable(str(folder))}, try `ingest status`.")
    else:
        shown.print("To keep the map and look around in it, run `ingest demo DIR`.")
    if not found["valid"]:
        raise typer.Exit(1)
