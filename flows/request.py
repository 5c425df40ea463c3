"""Choosing the logs for `ingest run`, and checking that choice before anything starts."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from common.errors import Refused
from ctmap.logs import Log, choose_folders, read_log, without_repeats
from planning.request import Request, Until
from runtime.folder_checks import refuse_writing_into, source_of
from runtime.settings import Settings
from storage.source import is_remote, list_logs


def make_request(
    settings: Settings,
    folders: Sequence[Path] = (),
    servers: Sequence[str] = (),
    all_logs: bool = False,
    until: Until | None = None,
    force: bool = False,
    warn: Callable[[str], None] = lambda _: None,
) -> Request:
    """Logs in `folders` are read where they are. `servers` and `all_logs` choose from the source.

    `until` stops after that stage, and `force` reads finished bundles again.
    """
    if not (folders or servers or all_logs):
        raise Refused("Name a server folder, or give --server NAME or --all.")
    if servers and all_logs:
        raise Refused("Give --server or --all, not both.")
    logs: list[tuple[Log, Path | None]] = [
        (read_log(each, settings.loose), None) for each in folders
    ]
    sources, available = [log.location for log, _ in logs], []
    if servers or all_logs:
        source = source_of(settings)
        if is_remote(source) and not settings.store:
            raise Refused("A source on another host needs --store, to copy its bundles to.")
        available = list_logs(source, settings.loose, None if all_logs else servers, warn)
        by_size = sorted(available, key=lambda log: log.size)
        named = [log for name in servers for log in choose_folders(available, name)]
        chosen = by_size if all_logs else named
        logs += [(log, settings.store) for log in chosen]
        sources.append(source)
    if until == "copy" and not any(store for _, store in logs):
        raise Refused("--until copy needs --store, and --server or --all.")
    refuse_writing_into(sources, settings)
    distinct = {log.location: (log, store) for log, store in logs}.values()
    once = zip(without_repeats([log for log, _ in distinct]), distinct, strict=True)
    limited = [
        (replace(log, bundles=log.bundles[: settings.limit_bundles]), to) for log, (_, to) in once
    ]
    choices = settings.as_of, settings.on_duplicate, settings.limit_bundles
    return Request(limited, available or [log for log, _ in logs], until, force, choices=choices)
