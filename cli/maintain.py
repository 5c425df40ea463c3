"""`ingest coalesce`, `smt`, `prune` and `verify`."""

from typing import Annotated, Any

import typer

from cli import options
from cli.outcome import run_and_show, session_for, settings_from
from cli.output import out, print_json
from ctmap.text import duration_text, printable


def coalesce(
    db: options.Db = None,
    data_dir: options.DataDir = None,
    store: options.Store = None,
    scratch: options.Scratch = None,
    workers: options.Workers = None,
    db_workers: options.DbWorkers = None,
    dask: options.Dask = None,
    json: options.Json = False,
) -> None:
    """Coalesce the domains in `dirty`, and leave the tree to `ingest smt`."""
    session = session_for("coalesce", settings_from(locals()))
    from flows.maintenance import coalesce_dirty

    run_and_show(session, "coalesce", coalesce_dirty, json)


def smt(
    db: options.Db = None,
    data_dir: options.DataDir = None,
    store: options.Store = None,
    scratch: options.Scratch = None,
    workers: options.Workers = None,
    db_workers: options.DbWorkers = None,
    dask: options.Dask = None,
    json: options.Json = False,
) -> None:
    """Take the domains in `dirty` into the Merkle tree. Rebuilds a tree that is half written."""
    session = session_for("smt", settings_from(locals()))
    from flows.maintenance import finish_tree

    run_and_show(session, "smt", finish_tree, json)


def prune(
    as_of: options.PruneAsOf = None,
    db: options.Db = None,
    data_dir: options.DataDir = None,
    store: options.Store = None,
    scratch: options.Scratch = None,
    workers: options.Workers = None,
    db_workers: options.DbWorkers = None,
    dask: options.Dask = None,
    json: options.Json = False,
) -> None:
    """Delete expired certificates and their descendants, then coalesce and update the tree."""
    session = session_for("prune", settings_from(locals()))
    from flows import maintenance

    run_and_show(session, "prune", maintenance.prune, json)


def verify(
    sample: Annotated[
        bool, typer.Option("--sample", help="Check a few thousand random rows only.")
    ] = False,
    repair: Annotated[
        bool, typer.Option("--repair", help="Rebuild all that follows from the certificates.")
    ] = False,
    db: options.Db = None,
    data_dir: options.DataDir = None,
    store: options.Store = None,
    scratch: options.Scratch = None,
    workers: options.Workers = None,
    db_workers: options.DbWorkers = None,
    dask: options.Dask = None,
    json: options.Json = False,
) -> None:
    """Check certificates, links, payloads, the tree and the root. Exits with 1 on damage."""
    session = session_for("verify", settings_from(locals()), writes=repair)
    from flows.maintenance import verify_map
    from runtime.launch import launch

    verdict = launch(session, "verify", lambda each: verify_map(each, sample, repair))
    record, problems, repaired = (
        session.record,
        verdict.problems.listed(),
        verdict.repaired.listed(),
    )
    if json:
        found = {"ok": not problems, "sample": sample, "problems": problems, "repaired": repaired}
        print_json(record.model_dump(mode="json") | found)
    else:
        for problem in repaired:
            out.print(f"Repaired: {problem['description']}: {problem['count']:,}")
        for problem in problems:
            _print_problem(problem)
        took = duration_text(sum(stage.seconds for stage in record.stages))
        if not problems:
            out.print(f"The {'sample' if sample else 'map'} is sound ({took}).", style="bold green")
        out.print(f"Root: {record.root or 'none'}")
    if problems:
        raise typer.Exit(1)


def _print_problem(problem: dict[str, Any]) -> None:
    out.print(f"Found {problem['description']}: {problem['count']:,}", style="bold red")
    for example in problem["examples"]:
        out.print(f"  {printable(example)}")
    out.print(f"  {problem['advice']}")
