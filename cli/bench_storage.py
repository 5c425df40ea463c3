"""`ingest bench storage`: which layout suits these disks?"""

import os
from pathlib import Path
from typing import Annotated, Any

import typer

from cli import options
from cli.output import out, print_json
from cli.storage_options import (
    DEVICE_HELP,
    DryRun,
    Method,
    Token,
    Wipe,
    protected_folders,
)
from cli.storage_output import consent, preview, print_rows, say
from common.errors import Refused


def _choices(text: str) -> Any:
    panel = "Candidates (every combination is built)"
    return typer.Option(help=text, metavar="A,B", rich_help_panel=panel, show_default=False)


def storage(
    devices: Annotated[list[str], typer.Argument(metavar="DEVICE", help=DEVICE_HELP)],
    array: Annotated[list[str] | None, _choices("Default: raid0,lvm.")] = None,
    chunk: Annotated[list[str] | None, _choices("Default: 64KiB,512KiB.")] = None,
    parity: Annotated[list[str] | None, _choices("For raid5. Default: left-symmetric.")] = None,
    encryption: Annotated[list[str] | None, _choices("none (default), luks2 or both.")] = None,
    filesystem: Annotated[list[str] | None, _choices("Default: ext4,xfs.")] = None,
    size: Annotated[str, typer.Option("--size", metavar="SIZE", help="Of the test file.")] = "1GiB",
    seconds: Annotated[float, typer.Option(metavar="N", help="For each I/O test.")] = 2,
    files: Annotated[int, typer.Option(metavar="N", help="Number of small files.")] = 20_000,
    method: Method = "auto",
    markdown: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the report to this file.")
    ] = None,
    wipe: Wipe = False,
    token: Token = None,
    dry_run: DryRun = False,
    source: options.Source = None,
    json: options.Json = False,
) -> None:
    """Build each candidate layout on the disks, measure it, and rank them. Erases the disks."""
    from storage.sweep.candidates import candidates
    from storage.sweep.planning import Effort, plan_sweep
    from storage.sweep.running import run_sweep

    layouts = candidates(
        devices,
        arrays=array or (),
        chunks=chunk or (),
        parities=parity or (),
        encryptions=encryption or (),
        filesystems=filesystem or (),
    )
    effort = Effort(options.size_in_bytes("--size", size), seconds, files, method)
    protected = protected_folders(source)
    if markdown and not _writable(markdown):
        raise Refused(f"--markdown: cannot write {markdown}. Name a file in a folder of yours.")
    plan = plan_sweep(layouts, protected, effort, wipe=wipe)
    if dry_run:
        preview(plan, json)
        return
    result = run_sweep(layouts, protected, effort, token=consent(plan, token), wipe=wipe, say=say)
    if json:
        print_json(result.model_dump(mode="json"))
    else:
        for title, rows in result.tables().items():
            out.print(f"\n{title}")
            print_rows(rows)
        for trial in result.failed:
            out.print(f"Failed: {trial.layout}: {trial.problem}", style="red")
    if markdown:
        markdown.write_text(result.markdown())
    raise typer.Exit(1 if result.failed else 0)


def _writable(file: Path) -> bool:
    if file.exists():
        return not file.is_dir() and os.access(file, os.W_OK)
    return file.parent.is_dir() and os.access(file.parent, os.W_OK)
