"""`ingest policy`."""

import os
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cli import options
from cli.existing_map import existing_map
from cli.outcome import shown
from cli.output import out, print_json
from common.errors import Refused
from common.text import printable

if TYPE_CHECKING:
    from runtime.settings import Settings

app = typer.Typer(no_args_is_help=True, help="Add, list or remove policy certificates.")


@app.command()
@options.takes(*options.OF_THE_WORK)
def add(
    settings: "Settings",
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE", help="Policy certificates, in F-PKI's JSON.")
    ],
    json: options.Json = False,
) -> None:
    """Put policy certificates into the map, each under the domain that it names."""
    from flows.policy import add_policies

    with shown("policy add", settings, json) as run:
        run.launch("add policies", add_policies, files=files)


@app.command("list")
@options.takes(*options.OF_THE_MAP)
def list_(
    settings: "Settings",
    name: Annotated[
        str | None, typer.Argument(metavar="NAME", help="Only those of this domain.")
    ] = None,
    json: options.Json = False,
) -> None:
    """List the map's policy certificates, with their ids."""
    from answers.policies import policies

    with existing_map(settings) as db:
        found = policies(db, None if name is None else os.fsencode(name))
    if json:
        print_json({"policies": found})
        return
    for each in found:
        out.print(each["domain"] or "(no domain)", style="bold")
        out.print(f"  Id:    {each['id']}")
        if each["not_after"]:
            start = "" if each["not_before"].startswith("0001") else f"from {each['not_before']} "
            out.print(f"  Valid: {start}until {each['not_after']}")
            for kind, values in each["attributes"].items():
                out.print(f"  {kind}: {dumps(values)}")
    if not found:
        out.print(printable(f"The map has no policy{f' for {name}' if name else ''}."))


@app.command()
@options.takes(*options.OF_THE_WORK)
def remove(
    settings: "Settings",
    policy: Annotated[str, typer.Argument(metavar="ID", help="As `ingest policy list` shows it.")],
    json: options.Json = False,
) -> None:
    """Take a policy certificate out of the map."""
    from ctmap.certificate_file import id_in
    from flows.policy import remove_policy

    if not (id_ := id_in(policy)):
        raise Refused(f"{printable(policy)} is no id. `ingest policy list` shows them.")
    with shown("policy remove", settings, json) as run:
        run.launch("remove a policy", remove_policy, id_=id_.hex())
