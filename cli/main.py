"""The `ingest` command. Modules import their heavy parts late, so that --help is quick."""

import gc
import os
import signal
import sys
import threading
from typing import Annotated

import typer

from cli.loading import group_of
from cli.output import err, print_json_error, set_up_output
from common.errors import IngestError
from common.text import printable

INTERRUPTED = 130
_SECONDS_TO_EXIT = 4

# A place is MODULE.NAME in this package. It holds a command's function, or a group's `Typer`.
_COMMANDS = {
    "Get started": {"demo": "demo.demo", "doctor": "doctor.doctor", "config": "config.config"},
    "Build the map and keep it current": {
        "fetch": "fetch.fetch",
        "run": "run.run",
        "follow": "follow.follow",
        "serve": "serve.serve",
        "prune": "upkeep.prune",
        "compact": "compact.compact",
        "remove": "remove.remove",
        "policy": "policy.app",
    },
    "Did it work?": {
        "status": "status.status",
        "servers": "status.servers",
        "report": "report.report",
        "rejects": "status.rejects",
    },
    "What does the map hold?": {
        "lookup": "lookup.lookup",
        "cert": "lookup.cert",
        "proof": "proof.proof",
        "history": "history.history",
        "respond": "respond.respond",
    },
    "Check and mend": {
        "verify": "upkeep.verify",
        "audit": "audit.audit",
        "check": "check.check",
        "coalesce": "upkeep.coalesce",
        "smt": "upkeep.smt",
    },
    "Look after the database and the disks": {
        "db": "database.app",
        "storage": "storage.app",
        "bench": "bench.app",
    },
}

app = typer.Typer(
    cls=group_of(_COMMANDS),
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
    context_settings={"help_option_names": ["--help", "-h"]},
)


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
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy's threads would only spin
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # it would search all packages for one
    try:
        _run_command()
    except SystemExit as end:
        gc.freeze()  # or Python's exit walks all that was imported, several times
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
