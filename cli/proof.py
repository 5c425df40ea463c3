"""`ingest proof`."""

import os
import re
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cli import options
from cli.existing_map import existing_map
from cli.output import err, out, print_json, watcher
from common.text import count_text

if TYPE_CHECKING:
    from runtime.settings import Settings

_MEMBERS_SHOWN = 50
_CERTIFICATE_FILE = re.compile(r".*\.(pem|crt|cer|der|cert)|[0-9a-f]{64}", re.IGNORECASE)
NOT_VALID = (
    "The proof does not match the payload and the root. If no run is under way, see "
    "`ingest status` and `ingest verify`."
)
WAY_TO_BE_FOUND = (
    "`ingest db convert --link-looked-up` links each certificate to the name that is looked up."
)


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
        from answers.proof import proof

        found = proof(database, os.fsencode(name))
    (print_json if json else print_proof)(found)
    if found["present"]:
        _warn_of_reach(found)
    elif _CERTIFICATE_FILE.fullmatch(name) or os.path.isfile(name):  # noqa: PTH113 (never raises)
        err.print("That was taken as a domain name. For a certificate, use `ingest cert`.")
    else:
        _warn_of_spelling(name)
    if not found["valid"]:
        raise typer.Exit(1)


def _warn_of_spelling(name: str) -> None:
    if name != name.lower().rstrip(".") or "/" in name:
        err.print("Names match byte for byte. Most are lower case, with no scheme or final dot.")


def _warn_of_reach(found: dict[str, Any]) -> None:
    name, chain = found["name"], found["looked_up"]
    if not chain:
        watcher().warn(f"No client gets this proof: the map server refuses a query for {name}.")
    elif count := found["not_in_answer"]:
        watcher().warn(
            f"A client that asks for {name} gets the proof for {chain[-1]}, without "
            f"{count_text(count, 'certificate')} of this name. {WAY_TO_BE_FOUND}"
        )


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
        out.print(NOT_VALID, style="bold red")
