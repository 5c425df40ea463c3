"""`ingest coalesce`, `smt`, `prune` and `verify`."""

import sys
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cli import options
from cli.existing_map import existing_map
from cli.outcome import confirmed, shown
from cli.output import out, print_json, watcher
from common.text import duration_text, printable, time_text

if TYPE_CHECKING:
    from runtime.settings import Settings


@options.takes(*options.OF_THE_WORK)
def coalesce(
    settings: "Settings",
    json: options.Json = False,
) -> None:
    """Coalesce the domains in `dirty`, and leave the tree to `ingest smt`."""
    from flows import upkeep

    _run_flow("coalesce", upkeep.coalesce_dirty, settings, json)


@options.takes(*options.OF_THE_WORK, "load")
def smt(
    settings: "Settings",
    json: options.Json = False,
) -> None:
    """Take the domains in `dirty` into the Merkle tree. Rebuilds a tree that is half written."""
    from flows import upkeep

    _run_flow("smt", upkeep.smt, settings, json)


@options.takes(*options.OF_THE_WORK, "load", as_of=options.PruneAsOf)
def prune(
    settings: "Settings",
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Count what would go. Change nothing.")
    ] = False,
    yes: options.Yes = False,
    json: options.Json = False,
) -> None:
    """Take expired certificates out of the map. Those that a live one descends from stay stored."""
    import flows.prune
    from stages.prune import NeedsConsent

    if dry_run:
        _show_prune(settings, json)
        return
    try:
        _run_flow("prune", flows.prune.prune, settings, json, yes=yes)
    except NeedsConsent as refusal:
        if json or not sys.stdin.isatty() or not confirmed(f"{refusal}\nPrune all the same"):
            raise
        _run_flow("prune", flows.prune.prune, settings, json, yes=True)


def _show_prune(settings: "Settings", json: bool) -> None:
    from db.pruning import count_prune

    cut = settings.as_of or datetime.now(UTC)
    with existing_map(settings) as db:
        count = count_prune(db, cut)
    if json:
        figures = {name: getattr(count, name) for name in ("expired", "kept", "deleted", "total")}
        print_json({"dry_run": True, "as_of": time_text(cut), **figures, "descendants": 0})
    else:
        out.print(
            f"A prune at {time_text(cut)} would delete {count.deleted:,} of {count.total:,} "
            f"certificates ({count.share:.0%}): {count.expired:,} have expired, and {count.kept:,} "
            "of those stay as ancestors of live ones. Nothing was changed."
        )


def _run_flow(
    command: str, flow: Callable[..., None], settings: "Settings", json: bool, **more: bool
) -> None:
    with shown(command, settings, json) as run:
        run.launch(command, flow, **more)


@options.takes(*options.OF_THE_WORK, "load", "source")
def verify(
    settings: "Settings",
    folders: Annotated[
        list[Path] | None,
        typer.Argument(metavar="DIR", help="For --bundles: check only these server folders."),
    ] = None,
    sample: Annotated[
        bool, typer.Option("--sample", help="Check a few thousand random rows, also during a run.")
    ] = False,
    repair: Annotated[
        bool, typer.Option("--repair", help="Rebuild all that follows from the certificates.")
    ] = False,
    bundles: Annotated[
        bool, typer.Option("--bundles", help="Also check that the bundles' rows are in the map.")
    ] = False,
    accept_loss: Annotated[
        bool, typer.Option("--accept-loss", help="Let --repair give up what is lost.")
    ] = False,
    json: options.Json = False,
) -> None:
    """Check certificates, links, payloads, the tree and the root. Exits with 1 on damage."""
    import flows.verify
    from flows.session import Session

    shares = sample and not repair
    with Session("verify", settings, watcher(), writes=repair, shares=shares) as run:
        choices = {"bundles": bundles, "folders": folders or [], "accept_loss": accept_loss}
        verdict = run.launch("verify", flows.verify.verify, sample=sample, repair=repair, **choices)
    record, problems, repaired = run.record, verdict.problems.listed(), verdict.repaired.listed()
    if json:
        found = {"ok": not problems, "sample": sample, "problems": problems, "repaired": repaired}
        print_json(record.model_dump(mode="json") | found)
    else:
        for problem in repaired:
            out.print(f"Repaired: {problem['description']}: {problem['count']:,}")
        for problem in problems:
            _print_problem(problem)
        took = duration_text(sum(stage.seconds for stage in record.work))
        if not problems:
            out.print(f"{str(record.outcome).removesuffix('.')} ({took}).", style="bold green")
        out.print(f"Root: {record.root or 'none'}")
    if problems:
        raise typer.Exit(1)


def _print_problem(problem: dict[str, Any]) -> None:
    out.print(f"Found {problem['description']}: {problem['count']:,}", style="bold red")
    for example in problem["examples"]:
        out.print(f"  {printable(example)}")
    out.print(f"  {problem['advice']}")
