"""`ingest audit`."""

import json as jsons
import shutil
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from threading import Semaphore
from typing import IO, TYPE_CHECKING, Annotated, Any

import typer

from cli import options
from cli.output import out, watcher
from common.errors import Refused
from common.text import count_text, printable
from ctmap.logs import Log, choose_folders, read_log

if TYPE_CHECKING:
    from ctlog.audit.defects import Defect
    from runtime.settings import Settings

_LogList = Annotated[
    str | None,
    typer.Option(metavar="LIST", help="File or URL of the list of logs. Alone, it means --whole."),
]


@options.takes("source", "loose", "workers", "data_dir", log_list=_LogList, contact=options.Contact)
def audit(
    settings: "Settings",
    flags: dict[str, object],
    folders: Annotated[
        list[Path] | None, typer.Argument(metavar="DIR", help="Server folders.")
    ] = None,
    server: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A log in --source. Can be given several times."),
    ] = None,
    sample: Annotated[
        int | None,
        typer.Option(min=1, max=1_000_000, metavar="N", help="Compare N random rows with the log."),
    ] = None,
    whole: Annotated[bool, typer.Option("--whole", help="Compare every row with the log.")] = False,
    key: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The log's public key, in place of a log list."),
    ] = None,
    log: Annotated[
        str | None,
        typer.Option(
            metavar="NAME|URL|ARCHIVE", help="The log to compare with. Default: the folder's."
        ),
    ] = None,
    json: options.Json = False,
) -> None:
    """Check bundles for gaps, repeats and conflicts, and on request against their log."""
    from ctlog.audit.auditor import Auditor
    from ctlog.finding import Finder, open_log
    from ctlog.reader import LogReader
    from ctlog.web import Web
    from runtime.pool import LocalPool

    if sample and whole:
        raise Refused("Give --sample or --whole, not both.")
    logs, shown = _chosen(settings, folders or (), server or ()), watcher()
    with ExitStack() as stack:
        pool = stack.enter_context(LocalPool(settings.parse_processes))
        auditor = Auditor(
            pool, settings.parse_processes, shown.progress, shown.warn, settings.loose
        )
        readers: Sequence[Callable[[], LogReader] | None] = [None] * len(logs)
        if sample or whole or flags["log_list"] or key or log:
            web = stack.enter_context(
                Web(settings.contact, settings.fetch_connections, say=shown.say)
            )
            finder = Finder(web, settings.log_list, key, shown.warn)
            names = [log or each.url or each.name for each in logs]
            finder.refuse_unless_any(names)

            def opened(name: str) -> LogReader:
                return open_log(finder.named(name), web, Semaphore(settings.parse_processes))

            readers = [partial(opened, name) for name in names]
        spool, results = stack.enter_context(TemporaryFile("w+")), []
        for each, reader in zip(logs, readers, strict=True):
            report = partial(_spool, spool, each) if json else partial(_print_defect, each)
            results.append(auditor.audit(each, report, reader, sample))
            if not json:
                _print_result(results[-1])
        ok = all(result["ok"] for result in results)
        if json:
            _print_json({"ok": ok, "servers": results}, spool)
    if not ok:
        raise typer.Exit(1)


def _chosen(settings: "Settings", folders: Sequence[Path], names: Sequence[str]) -> list[Log]:
    from runtime.folder_checks import source_of
    from storage.source import is_remote, list_logs

    if not (folders or names):
        raise Refused("Name a server folder, or give --server NAME.")
    logs = [read_log(folder, settings.loose) for folder in folders]
    if names:
        source = source_of(settings)
        if is_remote(source):
            raise Refused("The source is on another host. Audit there, or name the store's copy.")
        available = list_logs(source, settings.loose, names, watcher().warn)
        logs += [log for name in names for log in choose_folders(available, name)]
    for log in logs:
        if not (log.bundles or log.foreign):
            raise Refused(f"{log.location} has no bundle to audit. `ingest fetch` brings them.")
    return list({log.location: log for log in logs}.values())


def _spool(spool: IO[str], log: Log, defect: "Defect") -> None:
    comma = "," if spool.tell() else ""
    spool.write(f"{comma}\n    {jsons.dumps({'server': log.name, **defect._asdict()})}")


def _print_json(summary: dict[str, Any], spool: IO[str]) -> None:
    """The defects come from a file, as they can outgrow memory."""
    start, end = jsons.dumps(summary | {"findings": []}, indent=2).rsplit("[]", 1)
    sys.stdout.write(f"{start}[")
    spool.seek(0)
    shutil.copyfileobj(spool, sys.stdout)
    print(f"\n  ]{end}")


def _print_defect(log: Log, defect: "Defect") -> None:
    from ctlog.audit.defects import KINDS

    kind, bundle, first, last, line, detail = defect
    rows = first is not None and (f"row {first}" if first == last else f"rows {first}-{last}")
    place = (log.name, bundle, line and f"line {line}", rows)
    what = KINDS[kind].text + (f" ({detail})" if detail else "")
    print(printable(f"{', '.join(str(part) for part in place if part)}: {what}"))


def _print_result(result: dict[str, Any]) -> None:
    from ctlog.audit.defects import KINDS

    found = {kind: count for kind, count in result["counts"].items() if count}
    lines = [
        f"{result['name']}: {count_text(result['rows'], 'row')} in "
        f"{count_text(result['bundles'], 'bundle')}"
        + (f", named {result['first']} to {result['last']}." if result["bundles"] else ".")
    ]
    if head := result["head"]:
        which = "randomly drawn" if result["mode"] == "sample" else "compared"
        lines.append(
            f"{result['same']:,} of {result['compared']:,} {which} rows are the log's own, by its "
            f"signed head of {head['size']:,} entries with the root {head['root']}."
        )
    elif result["mode"] == "offline":
        lines.append("The log was not asked. --sample N or --whole compares rows with it.")
    if result["chains_unchecked"]:
        lines.append(
            f"The log gave no whole chain for {count_text(result['chains_unchecked'], 'row')}."
        )
    if found:
        lines.append(f"Found: {'; '.join(f'{n:,} {KINDS[k].text}' for k, n in found.items())}.")
    lines += dict.fromkeys(filter(None, (KINDS[kind].advice for kind in found)))
    if result["error"]:
        lines.append(f"The audit did not finish: {result['error']}")
    elif result["ok"]:
        lines.append("No fault found.")
    out.print("\n  ".join(map(printable, lines)))
