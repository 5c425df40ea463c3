"""The `ingest` command. Modules import their heavy parts late, so that --help is quick."""

import gc
import os
import signal
import sys
import threading
from typing import Annotated

import typer

from cli import (
    audit,
    bench_ingest,
    bench_io,
    bench_respond,
    bench_storage,
    config,
    database,
    demo,
    doctor,
    fetch,
    lookup,
    map_server,
    policy,
    proof,
    remove,
    report,
    respond,
    run,
    serve,
    status,
    storage,
    upkeep,
)
from cli.help import show_switches_plainly
from cli.output import err, print_json_error, set_up_output
from common.errors import IngestError
from common.text import printable

INTERRUPTED = 130
_SECONDS_TO_EXIT = 4

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
    context_settings={"help_option_names": ["--help", "-h"]},
)
bench = typer.Typer(no_args_is_help=True, help="Measure disks, layouts, ingest and answers.")

for panel, commands in {
    "Get started": (demo.demo, doctor.doctor, config.config),
    "Build the map and keep it current": (
        fetch.fetch,
        run.run,
        serve.serve,
        upkeep.prune,
        remove.remove,
    ),
    "Did it work?": (status.status, status.servers, report.report, status.rejects),
    "What does the map hold?": (lookup.lookup, lookup.cert, proof.proof, respond.respond),
    "Check and mend": (upkeep.verify, audit.audit, upkeep.coalesce, upkeep.smt),
}.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)
for benchmark in (
    bench_io.io,
    bench_io.copy,
    bench_storage.storage,
    bench_ingest.ingest,
    bench_respond.respond,
):
    bench.command()(benchmark)
for command in (map_server.ready, map_server.redo_log, map_server.procedures):
    database.app.command()(command)
for name, group in {"db": database.app, "storage": storage.app, "bench": bench}.items():
    app.add_typer(group, name=name, rich_help_panel="Look after the database and the disks")
app.add_typer(policy.app, name="policy", rich_help_panel="Build the map and keep it current")
show_switches_plainly(app)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"ct-ingest {version('ct-ingest')}")
        raise typer.Exit


@app.callback()
def ingest(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Load Certificate Transparency logs into an F-PKI map."""


def _hang_up(*_: object) -> None:
    # The shell and the kernel each send one, and the second must not cut the clean-up short.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    raise KeyboardInterrupt


def main() -> None:
    gc.set_threshold(100_000)  # collections would take a third of the time of the imports
    try:
        _run_command()
    except SystemExit as end:
        from runtime.prefect.client import HAS_SHOWN_A_RUN

        if HAS_SHOWN_A_RUN.is_set():  # at exit, Prefect would wait for a lost server without end
            timer = threading.Timer(_SECONDS_TO_EXIT, os._exit, [int(end.code or 0)])
            timer.daemon = True
            timer.start()
        raise


def _run_command() -> None:
    set_up_output()
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup asks us to go on
        signal.signal(signal.SIGHUP, _hang_up)
    # SIGINT too: a shell starts background jobs with it ignored.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    try:
        app(prog_name="ingest")
    except IngestError as error:
        lines = "\n".join(map(printable, str(error).splitlines()))
        err.print(f"Error: {lines}", style="red")
        print_json_error(str(error))
        sys.exit(error.exit_status)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
