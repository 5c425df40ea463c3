"""`ingest proof`."""

import os
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cli import options
from cli.existing_map import existing_map
from cli.output import err, out, print_json
from ctmap.text import count_text

if TYPE_CHECKING:
    from runtime.settings import Settings

_MEMBERS_SHOWN = 50


@options.takes(*options.OF_THE_MAP)
def proof(
    settings: "Settings",
    name: Annotated[
        str,
        typer.Argument(metavar="NAME", help="A domain name, byte for byte as in a certificate."),
    ],
    json: options.Json = False,
) -> None:
    """Print a domain's certificates and its proof, checked against the root."""
    with existing_map(settings) as database:
        from runtime.proof import proof

        found = proof(database, os.fsencode(name))
    (print_json if json else print_proof)(found)
    if not found["present"] and (name != name.lower().rstrip(".") or "/" in name):
        err.print("Names match byte for byte. Most are lower case, with no scheme or final dot.")
    if not found["valid"]:
        raise typer.Exit(1)


def print_proof(found: dict[str, Any]) -> None:
    out.print(f"{found['name']} is {'present' if found['present'] else 'absent'}.", style="bold")
    out.print(f"Domain id: {found['domain_id']}")
    for title in ("certificates", "policies"):
        if members := found[title]:
            out.print(f"{title.capitalize()}, with their issuers: {len(members):,}")
            for member in members[:_MEMBERS_SHOWN]:
                out.print(f"  {member['id']}  expires {member['expires']}")
            if len(members) > _MEMBERS_SHOWN:
                out.print(f"  and {len(members) - _MEMBERS_SHOWN:,} more, which --json lists")
    out.print(f"Proof, from the bottom up: {count_text(len(found['proof']), 'sibling')}")
    for sibling in found["proof"]:
        out.print(f"  {sibling}")
    if found["proof_key"]:
        out.print(f"The path ends at the leaf of {found['proof_key']}")
    out.print(f"Root: {found['root'] or 'none'}")
    if found["valid"]:
        out.print("The proof is valid: it leads to the root.", style="bold green")
    else:
        advice = "If no run is under way, see `ingest status` and `ingest verify`."
        out.print(f"The proof does not match the payload and the root. {advice}", style="bold red")
