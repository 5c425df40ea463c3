"""`ingest demo`."""

import tomllib
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from cli import options, outcome
from cli.output import err, out
from ctmap.text import printable

_BUNDLES = 4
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
    rows: Annotated[int, typer.Option(min=_BUNDLES, metavar="N", help="Rows in the log.")] = 20_000,
    json: options.Json = False,
) -> None:
    """Write a synthetic log, ingest it into a map of its own, and check a proof."""
    from ctmap.workload import POPULAR_NAME, write_bundle
    from runtime import queries
    from runtime.database import explained
    from runtime.launch import launch
    from runtime.request import make_request
    from runtime.settings import SETTINGS_FILE, Settings

    shown = err if json else out
    with ExitStack() as stack, explained():
        home = folder or Path(stack.enter_context(TemporaryDirectory(prefix="ct-ingest-demo-")))
        source, store = home / "source", home / "store"
        store.mkdir(parents=True, exist_ok=True)
        err.print(f"Writing a synthetic log of {rows:,} rows to {printable(str(source))}.")
        for number in range(_BUNDLES):
            first, end = (rows * step // _BUNDLES for step in (number, number + 1))
            write_bundle(source, first, end - first)
        with suppress(FileExistsError), (home / SETTINGS_FILE).open("x") as file:
            file.write(_SETTINGS)
        # Not the user's settings: the demo must never reach their map or their map server.
        places = {"source": str(source), "store": store, "data_dir": home / "data"}
        settings = Settings.model_validate(tomllib.loads(_SETTINGS) | places)
        with outcome.shown("run", settings, json, creates=True) as run:
            run.take(make_request(settings, all_logs=True))
            launch(run, "demo", "flows.ingest:ingest")
            found = queries.proof(run.db, POPULAR_NAME.encode())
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
