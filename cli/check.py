"""`ingest check`."""

import os
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cli import options
from cli.lookup import print_lookup
from cli.output import err, out, print_json, watcher
from common.errors import Refused
from common.text import duration_text, printable

if TYPE_CHECKING:
    from runtime.settings import Settings

_OUTCOMES = {
    "found": "found",
    "missing": "MISSING",
    "expired": "expired",
    "rejected": "unreadable",
    "unaskable": "with no name that can be asked for",
    "unchecked": "not checked",
}
_VERDICTS = {
    "ok": "No fault found.",
    "faulty": "The map has failed the check.",
    "incomplete": "The check did not finish. What it saw shows no fault of the map.",
}
_MISSING_SHOWN = 20
_DataDir = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Folder that keeps the head seen last.")
]


@options.takes(data_dir=_DataDir, log_list=options.LogList, contact=options.Contact)
def check(
    settings: "Settings",
    target: Annotated[
        str, typer.Argument(metavar="URL|FILE", help="A map server, or evidence to verify.")
    ],
    key: Annotated[
        Path, typer.Option(metavar="FILE", help="The map's public key: base64, PEM or DER.")
    ],
    names: Annotated[
        list[str] | None, typer.Argument(metavar="NAME", help="Names to look up and verify.")
    ] = None,
    sample: Annotated[
        int | None,
        typer.Option(
            min=1, max=100_000, metavar="N", help="Ask for N random entries that the head claims."
        ),
    ] = None,
    max_age: Annotated[
        str, typer.Option(metavar="TIME", help="Fail if the map's head is older than this.")
    ] = "3d",
    evidence: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Where evidence goes. Default: evidence-TIME.json."),
    ] = None,
    json: options.Json = False,
) -> None:
    """Check a map server from outside: its head, its proofs, and that it leaves nothing out."""
    from answers.checking.checker import Check, SampleOrder, read_map_key
    from answers.checking.client import MapClient
    from answers.checking.evidence import verify_evidence
    from ctlog.finding import Finder
    from ctlog.web import Web

    public_key, shown = read_map_key(key), watcher()
    with Web(settings.contact, settings.fetch_connections, say=shown.say) as web:
        listed = Finder(web, settings.log_list, warn=shown.warn).listed
        if "://" not in target:
            if names or sample or evidence:
                raise Refused("Names, --sample and --evidence need a URL with http:// or https://.")
            found = {"status": "ok", "entry": verify_evidence(Path(target), public_key, listed)}
            (print_json if json else _print_evidence)(found)
            return
        url, queries, age = _url(target), [*map(_query, names or ())], _age(max_age)
        order = None
        if sample:
            file = _evidence_file(evidence)
            order = SampleOrder(sample, listed(), web, file)
        with MapClient(url, public_key) as client:
            found = Check(client, settings.data_folder, shown).run(queries, age, order)
    (print_json if json else _print_result)(found)
    if found["status"] != "ok":
        raise typer.Exit(1)


def _url(text: str) -> str:
    from ctlog.loglist import plain_url

    try:
        return plain_url(text.strip())
    except ValueError:  # its message could show a password
        raise Refused(
            "Write the map server's URL as http://HOST:PORT or https://HOST/PATH, "
            "with no login and no query."
        ) from None


def _query(name: str) -> bytes:
    from ctmap.names import as_asked
    from ctmap.query import chain_of

    chain_of(query := as_asked(os.fsencode(name)))  # it refuses what a map server refuses
    return query


def _age(text: str) -> timedelta:
    from runtime.setting_types import parse_duration

    try:
        return parse_duration(text)
    except ValueError as error:
        raise Refused(f"--max-age: {error}.") from None


def _evidence_file(path: Path | None) -> Path:
    path = (path or Path(f"evidence-{datetime.now(UTC):%Y%m%dT%H%M%SZ}.json")).absolute()
    if path.is_dir() or not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise Refused(f"Evidence could not be written to {path}. Give --evidence FILE.")
    return path


def _print_result(found: dict[str, Any]) -> None:
    for each in found["names"]:
        print_lookup(each)
        out.print()
    if head := found["head"]:
        age = duration_text(max(0, head["age_seconds"]))
        out.print(f"Head {head['number']:,} is signed, {age} old, and as of {head['as_of']}.")
        if head["follows"]:
            out.print(f"It follows from head {head['follows']:,}, which was seen last time.")
        else:
            out.print("No head was seen before. The next check will hold the map to this one.")
    elif found["status"] == "ok":
        out.print("The root is signed. This server has no heads, so the root can be of any age.")
    if found["sample"]:
        _print_sample(found["sample"])
    for problem in found["problems"]:
        err.print(printable(problem["text"]), style="bold red")
    if found["evidence"]:
        out.print(f"Evidence: {printable(found['evidence'])}")
    out.print(_VERDICTS[found["status"]], style="bold")


def _print_sample(sample: dict[str, Any]) -> None:
    for log in sample["logs"]:
        out.print(f"It claims {log['covered']:,} of the {log['size']:,} entries of {log['log']}.")
    if counts := [f"{sample[key]:,} {text}" for key, text in _OUTCOMES.items() if sample[key]]:
        out.print(f"Of {sample['drawn']:,} drawn: {', '.join(counts)}.")
    for entry in sample["missing_entries"][:_MISSING_SHOWN]:
        out.print(f"  {_missing_text(entry)}")


def _print_evidence(found: dict[str, Any]) -> None:
    out.print(f"The evidence holds. {_missing_text(found['entry'])}")


def _missing_text(entry: dict[str, Any]) -> str:
    unproved = "" if entry["proved"] else " The map took that row from a bundle, unproved."
    return (
        f"Head {entry['head']:,} claims entry {entry['index']:,} of {entry['log']}, "
        f"and {entry['name']} lacks it.{unproved}"
    )
