"""Noticing new bundles in a local source, without reading the size and time of all the others."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ctmap.bundles import Bundle, sort_out
from ctmap.grown import may_outgrow
from ctmap.logs import Log, bundle_folders

_COARSEST_TIME = 3  # seconds, within which a folder can change and keep its time
_MAY_STILL_BE_WRITTEN = 3600  # seconds after a file's last change


@dataclass
class _Folder:
    """A log's bundled/, as it was at the last look."""

    settled_at: int | None = None  # its time, once no change can hide behind that
    names: set[str] = field(default_factory=set)
    young: dict[str, tuple[int, int]] = field(default_factory=dict)  # with their size and time


class Arrivals:
    def __init__(self, source: Path) -> None:
        self._source = source
        self._folders: dict[Path, _Folder] = {}
        self._waiting: dict[str, dict[str, Bundle]] = {}
        self._foreign: dict[str, tuple[tuple[str, str], ...]] = {}

    def look(self) -> list[Log]:
        """Each log with the files that have come or changed since it was last `taken`.

        A folder that cannot be read is left to the next look at the whole source, which says why.
        """
        with suppress(OSError):
            for folder in sorted(self._source.iterdir()):
                with suppress(OSError):
                    self._note(folder)
        return [
            Log(name, str(self._source / name), tuple(sorted(each.values())), self._foreign[name])
            for name, each in self._waiting.items()
        ]

    def taken(self, log: Log) -> None:
        self._waiting.pop(log.folder, None)
        self._foreign.pop(log.folder, None)

    def _note(self, folder: Path) -> None:
        files = [each for name in bundle_folders(folder) for each in self._news(folder, name)]
        bundles, foreign = sort_out(files)
        if bundles or foreign:
            self._foreign[folder.name] = (*self._foreign.get(folder.name, ()), *foreign)
            waiting = self._waiting.get(folder.name, {}) | {each.name: each for each in bundles}
            longest = {each.first: each for each in sorted(waiting.values())}
            self._waiting[folder.name] = {
                name: each
                for name, each in waiting.items()
                if not may_outgrow(longest[each.first], each) or (folder / name).exists()
            }

    def _news(self, server_folder: Path, name: str) -> Iterator[tuple[str, int, int]]:
        path, now = server_folder / name, time.time()
        folder, changed_at = self._folders.setdefault(path, _Folder()), path.stat().st_mtime_ns
        candidates = set(folder.young)
        if changed_at != folder.settled_at:
            names = set(os.listdir(path))  # noqa: PTH208
            candidates, folder.names = candidates | (names - folder.names), names
            folder.settled_at = changed_at if now - changed_at / 1e9 > _COARSEST_TIME else None
        for file in candidates:
            before = folder.young.pop(file, None)
            try:
                status = (path / file).stat()
            except OSError:
                if os.path.lexists(path / file):  # else a longer bundle has taken its place
                    yield f"{name}/{file}", 0, 0  # so that reading it is reported
                continue
            if now - status.st_mtime < _MAY_STILL_BE_WRITTEN:
                folder.young[file] = status.st_size, status.st_mtime_ns
            if before != (status.st_size, status.st_mtime_ns):
                yield f"{name}/{file}", status.st_size, status.st_mtime_ns
