"""`ingest remove`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cli import options
from cli.existing_map import existing_map
from cli.outcome import confirmed, shown
from cli.output import err, out, print_json, watcher
from common.errors import Refused
from common.text import count_text, printable, size_text

if TYPE_CHECKING:
    from runtime.settings import Settings

_EXAMPLES = 5


@options.takes(*options.OF_THE_WORK, "source")
def remove(
    settings: "Settings",
    server: Annotated[str, typer.Option(metavar="NAME", help="The log that goes.")],
    folders: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="DIR", help="The logs' server folders. Default: those in --store and --source."
        ),
    ] = None,
    accept_loss: Annotated[
        bool,
        typer.Option(
            "--accept-loss",
            help="Also drop the rows of missing bundles, and what another writer has stored.",
        ),
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the cost. Change nothing.")
    ] = False,
    yes: options.Yes = False,
    json: options.Json = False,
) -> None:
    """Take one log out: the map becomes that of the other logs. Policies stay."""
    import flows.remove
    from answers.removal_cost import removal_cost
    from stages.removal import lacking_bundles

    with existing_map(settings) as db:
        cost = removal_cost(db, server, settings, folders or (), watcher())
    if dry_run and json:
        print_json({"dry_run": True, **cost})
        return
    (out if dry_run else err).print(printable(_cost_text(cost)))
    if dry_run:
        return
    goes_on = cost["has_begun"] or cost["is_gone"]
    if (missing := cost["missing_bundles"]) and not (accept_loss or goes_on):
        raise lacking_bundles(len(missing), [f"{e} is not found" for e in missing[:_EXAMPLES]])
    if not yes and not confirmed(f"Remove {printable(cost['server'])}"):
        raise Refused("Nothing was removed. --yes does not ask.")
    with shown("remove", settings, json) as run:
        choices = {"folders": folders or [], "accept_loss": accept_loss}
        run.launch("remove", flows.remove.remove, server=server, **choices)


def _cost_text(cost: dict[str, Any]) -> str:
    if cost["is_gone"]:
        return f"{cost['server']} is not in the map, but an earlier command has work left."
    own = f"{count_text(cost['rows'], 'row')} of {count_text(cost['bundles'], 'bundle')}"
    read = f"{count_text(cost['bundles_to_read'], 'bundle')} ({size_text(cost['bytes_to_read'])})"
    sentences = [
        f"{cost['server']} has {own} in the map.",
        f"Its removal reads {read} of {', '.join(cost['other_servers'])}."
        if cost["other_servers"]
        else "It is the only log, so only policies will remain.",
        f"Then it goes over the whole map, about {cost['certificates']:,} certificates, with the "
        "map server stopped: expect the time of an `ingest verify --bundles`, and more to delete.",
    ]
    if missing := len(cost["missing_bundles"]):
        sentences.append(f"Not found, so their rows would go too: {count_text(missing, 'bundle')}.")
    return " ".join(sentences)
