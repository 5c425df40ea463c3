"""What `ingest run` was asked to do, checked before anything starts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path
from typing import Literal

from common.errors import Refused
from ctmap.logs import Log, choose_folders, read_log, without_repeats
from runtime.folder_checks import refuse_writing_into
from runtime.settings import Settings
from storage.source import is_remote, list_logs

Until = Literal["copy", "load", "coalesce"]


@dataclass(frozen=True)
class Request:
    logs: Sequence[tuple[Log, Path | None]]  # in order, each with the store that it is copied to
    others: Sequence[Log] = ()  # the whole source, for the projection of what remains
    until: Until | None = None
    force: bool = False
    leaves_pruned: bool = False  # a schedule must not undo the daily prune each day

    @property
    def folders(self) -> list[Path]:
        """Where workers read bundles."""
        return list({store or Path(log.location) for log, store in self.logs})

    @property
    def title(self) -> str:
        names = [log.name for log, _ in self.logs]
        return ", ".join(names) if len(names) <= 3 else f"{len(names)} logs"

    def signature(self, settings: Settings) -> str:
        """The same for the same command, so that it goes on where it stopped."""
        logs = sorted(log.folder for log, _ in self.logs)
        choices = settings.as_of, settings.on_duplicate, settings.limit_bundles, self.force
        return sha256(ascii((logs, *map(str, choices))).encode()).hexdigest()


def make_request(
    settings: Settings,
    folders: Sequence[Path] = (),
    servers: Sequence[str] = (),
    all_logs: bool = False,
    until: Until | None = None,
    force: bool = False,
    warn: Callable[[str], None] = lambda _: None,
) -> Request:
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
    return Request(limited, available or [log for log, _ in logs], until, force)


def source_of(settings: Settings) -> str:
    if not settings.source:
        raise Refused("No source is set. Give --source DIR, or put source in ingest.toml.")
    return settings.source
