"""`ingest lookup` and `ingest cert`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cli import options
from cli.existing_map import existing_map
from cli.output import err, out, print_json, watcher
from cli.proof import NOT_VALID, WAY_TO_BE_FOUND
from common.errors import Refused
from common.text import count_text, printable

if TYPE_CHECKING:
    from runtime.settings import Settings


@options.takes(*options.OF_THE_MAP)
def lookup(
    settings: "Settings",
    name: Annotated[str, typer.Argument(metavar="NAME", help="A name that a client asks for.")],
    subdomains: Annotated[
        bool, typer.Option("--subdomains", help="Also the names below it. Scans all names.")
    ] = False,
    pem: Annotated[bool, typer.Option("--pem", help="Print the certificates as PEM.")] = False,
    since: Annotated[
        str | None,
        typer.Option(
            metavar="TIME",
            help="List what was seen for a watched domain since this time, or for so long (7d). "
            "The name * stands for all.",
        ),
    ] = None,
    json: options.Json = False,
) -> None:
    """Show what a client gets for a name: its chain of names, each with its certificates."""
    if since is not None:
        _list_sightings(settings, name, since, pem, json)
        return
    from answers.lookup import lookup

    with existing_map(settings) as db:
        found = lookup(db, os.fsencode(name), watcher(), subdomains, pem)
    domains = [*found["domains"], *found.get("subdomains", ())]
    if json:
        print_json(found)
    elif pem:
        listed = (c for kind in ("certificates", "issuers") for d in domains for c in d[kind])
        print("".join(dict.fromkeys(each["pem"] for each in listed)), end="")
    else:
        print_lookup(found)
    for each in found["not_in_answer"]:
        count = count_text(len(each["certificates"]), "certificate")
        watcher().warn(f"A client does not get {count} of {each['name']}. {WAY_TO_BE_FOUND}")
    if not found["valid"]:
        err.print(NOT_VALID, style="bold red")
        raise typer.Exit(1)


def _list_sightings(settings: "Settings", name: str, since: str, pem: bool, json: bool) -> None:
    from answers.sightings import sightings
    from runtime.setting_types import parse_time_or_age

    try:
        start = parse_time_or_age(since)
    except ValueError as error:
        raise Refused(f"--since: {error}.") from None
    with existing_map(settings) as db:
        found = sightings(db, name, start, settings.watch, pem)
    if json:
        print_json(found)
    elif pem:
        print("".join(each["pem"] for each in found["sightings"]), end="")
    else:
        count = count_text(len(found["sightings"]), "certificate")
        out.print(f"Seen for {found['name']} since {found['since']}: {count}", style="bold")
        for each in found["sightings"]:
            seen = f"Seen:    {each['seen']} in {each['log']}, index {each['log_index']}"
            print("  " + "\n    ".join([*_lines(each), seen]))
    if not found["watched"]:
        watcher().warn(f"The setting watch does not cover {found['name']}, so some may be missing.")


def print_lookup(found: dict[str, Any]) -> None:
    names = ", ".join(each["name"] for each in found["domains"])
    out.print(f"A client that asks for {found['name']} gets: {names}")
    for domain in found["domains"]:
        _print_domain(domain)
    if "subdomains" in found:
        count = count_text(len(found["subdomains"]), "name")
        out.print(f"\nBelow it, and no part of that answer: {count}")
        for domain in found["subdomains"]:
            _print_domain(domain)
    out.print(f"\nRoot: {found['root'] or 'none'}")


def _print_domain(domain: dict[str, Any]) -> None:
    state = "present" if domain["present"] else "absent"
    proved = " That is proved." if domain["valid"] else ""
    out.print(f"\n{domain['name']} is {state}.{proved}", style="bold")
    if not domain["valid"]:
        out.print("  Its proof is not valid, or a certificate is missing.", style="bold red")
    # Not through rich, which takes a millisecond for a line: a name can have very many.
    for title in ("certificates", "issuers", "policies"):
        if members := domain[title]:
            print(f"  {title.capitalize()}: {len(members):,}")
        for each in members:
            lines = [each] if title == "policies" else _lines(each, title == "certificates")
            print("    " + "\n      ".join(lines))


def _lines(cert: dict[str, Any], with_names: bool = True) -> list[str]:
    if not cert["not_after"]:
        return [f"{cert['id']} ({'unreadable' if cert.get('present', True) else 'not stored'})"]
    return [
        cert["id"] + (" (precertificate)" if cert["precertificate"] else ""),
        f"Subject: {cert['subject'] or 'none'}",
        f"Issuer:  {cert['issuer'] or 'none'}",
        *([f"Names:   {', '.join(cert['names']) or 'none'}"] if with_names else []),
        f"Valid:   {cert['not_before'] or 'unknown'} to {cert['not_after']}",
    ]


@options.takes(*options.OF_THE_MAP, "source", "workers")
def cert(
    settings: "Settings",
    certificate: Annotated[
        str, typer.Argument(metavar="FILE|ID", help="A PEM or DER file, or its SHA-256.")
    ],
    folders: Annotated[
        list[Path] | None,
        typer.Argument(metavar="DIR", help="For --locate: search only these server folders."),
    ] = None,
    locate: Annotated[
        bool, typer.Option("--locate", help="Find its log, bundle and index. Scans the bundles.")
    ] = False,
    json: options.Json = False,
) -> None:
    """Say whether a certificate is in the map, with its chain and names, or why not."""
    import answers.certificate
    from ctmap.certificate_file import id_in, read_certificates
    from ctmap.ids import digest
    from db.lookup_queries import stored_ders

    id_ = id_in(certificate)
    ders = [] if id_ else read_certificates(Path(certificate))
    with existing_map(settings) as db:
        ders = [answers.certificate.as_stored(db, each) for each in ders]
        id_, der = id_ or digest(ders[0]), next(iter(ders), None)
        found = answers.certificate.certificate(db, id_, der)
        others = [digest(each) for each in ders[1:]]
        stored = stored_ders(db, sorted({id_, *others}))
        found["others_in_file"] = [{"id": i.hex(), "present": i in stored} for i in others]
        if locate or folders:
            from answers.locating import locate as search

            found |= search(db, id_, der or stored.get(id_), settings, folders or (), watcher())
    (print_json if json else _print_certificate)(found)


def _print_certificate(found: dict[str, Any]) -> None:
    out.print(f"The certificate is {'' if found['present'] else 'not '}in the map.", style="bold")
    if not found["present"]:
        out.print(found["explanation"])
    out.print("\n  ".join(_lines(found)) if "not_after" in found else found["id"])
    if found["present"]:
        _print_reach(found)
        out.print(f"Chain: {count_text(len(found['chain']), 'issuer')}")
        for each in found["chain"]:
            out.print("  " + "\n    ".join(_lines(each, with_names=False)))
    for each in found["others_in_file"]:
        out.print(
            f"Also in the file, and {'' if each['present'] else 'not '}in the map: {each['id']}"
        )
    for each in found.get("places", ()):
        where = f"{each['server']} {each['bundle']} line {each['line']}, index {each['log_index']}"
        role = "Logged in" if each["is_leaf"] else "In the chain of"
        pending = "" if each["ingested"] else " (that bundle is not ingested)"
        out.print(printable(f"{role} {where}{pending}"))
    if found.get("places") == []:
        out.print("No bundle that was searched holds it.")
    if count := found.get("unsearched_bundles"):
        out.print(f"Not found or unreadable, so not searched: {count_text(count, 'bundle')}")


def _print_reach(found: dict[str, Any]) -> None:
    if not found["linked_to"]:
        out.print("No name links to it: a client gets it only as the issuer of another.")
        return
    out.print(f"Linked to: {', '.join(found['linked_to'])}")
    if found["found_by"]:
        out.print(f"A client finds it with: {', '.join(found['found_by'])}")
    else:
        out.print(f"No query for its names finds it. {WAY_TO_BE_FOUND}", style="bold yellow")
    if not found["in_root"]:
        out.print("The root does not cover it yet: see `ingest status`.", style="bold yellow")
