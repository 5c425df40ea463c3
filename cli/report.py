"""`ingest report`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cli import options
from cli.output import err, out, print_json
from common.errors import IngestError, Refused
from common.text import printable

if TYPE_CHECKING:
    from report.views import View

_STDOUT = Path("-")


def _file(name: str, text: str) -> Any:
    return typer.Option(name, metavar="FILE", help=f"{text} - is standard output.")


def report(
    run: Annotated[
        str | None,
        typer.Argument(
            metavar="RUN", help="A run's id or its start, `previous`, or `latest` (the default)."
        ),
    ] = None,
    list_runs: Annotated[bool, typer.Option("--list", help="List the stored runs.")] = False,
    compare: Annotated[
        str | None, typer.Option(metavar="RUN", help="Compare with this run, as the baseline.")
    ] = None,
    markdown: Annotated[Path | None, _file("--markdown", "Write Markdown.")] = None,
    html: Annotated[Path | None, _file("--html", "Write one self-contained page.")] = None,
    store: options.Store = None,
    data_dir: options.DataDir = None,
    json: options.Json = False,
) -> None:
    """Show a run: each stage's time and rate, what bound it, and what the rest will take."""
    if list_runs and (run or compare):
        raise Refused("--list shows all runs. Leave out RUN and --compare, or --list.")
    if json + (markdown == _STDOUT) + (html == _STDOUT) > 1:
        raise Refused("Only one format fits on standard output. Give the others a FILE.")
    folder = options.settings_with({"store": store, "data_dir": data_dir}).data_folder / "runs"
    view = _view(folder, "latest" if run is None else run, compare, list_runs)
    if markdown:
        _write(markdown, view.markdown())
    if html:
        _write(html, view.html())
    if json:
        print_json(view.json())
    elif not (markdown or html):
        out.print(view.terminal())


def _view(folder: Path, run: str, baseline: str | None, list_runs: bool) -> "View":
    from report import views
    from report.store import choose_run, load_runs

    records = load_runs(folder, err.print)
    nothing = (
        f"No run is stored in {printable(str(folder))}. "
        "Give the --store or --data-dir that `ingest run` had."
    )
    if list_runs:
        if not records:
            err.print(nothing)
        return views.list_view(records)
    if not records:
        raise Refused(nothing)
    record = choose_run(records, run)
    if baseline is None:
        return views.run_view(record)
    return views.comparison_view(choose_run(records, baseline), record)


def _write(file: Path, text: str) -> None:
    if file == _STDOUT:
        print(text, end="")
        return
    place = printable(str(file))
    try:
        file.write_text(text, encoding="utf-8")
    except OSError as error:
        raise IngestError(f"Cannot write {place}: {error.strerror}. Name another file.") from None
    err.print(f"Wrote {place}.")
