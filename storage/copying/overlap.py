"""Refuse a store through which we would write to, or delete from, the source."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from common.errors import Refused
from common.text import printable
from ctmap.bundles import Bundle
from ctmap.logs import Log
from storage import rsync
from storage.copying.folder import STAGING_PREFIX, folders_of, require_store
from storage.source import is_remote
from storage.stopping import never


def folder_in_store(log: Log, bundles: Sequence[Bundle], store: Path) -> Path:
    """Where the log's copies belong, once it is clear that this is no part of a local source."""
    require_store(store)
    if log.folder in ("", ".", "..") or "/" in log.folder:
        raise Refused(f"'{printable(log.folder)}' cannot be a log's folder in the store.")
    folder, origin = store / log.folder, Path(log.location)
    if is_remote(log.location):
        return folder
    inner = {"", *folders_of(bundles)}
    ours, theirs = [folder / name for name in inner], [origin / name for name in inner]
    if (
        _is_within(store, origin.parent)
        or any(_is_within(a, b) or _is_within(b, a) for a in ours for b in theirs)
        or any(_same(f"{folder}/{bundle.name}", f"{origin}/{bundle.name}") for bundle in bundles)
    ):
        raise _overlap(log, folder)
    return folder


def refuse_remote_view(log: Log, staging: Path, stopped: Callable[[], bool] = never) -> None:
    """A host:path can be the store itself, on this machine or over NFS. Then it shows `staging`."""
    if not is_remote(log.location):
        return
    try:
        seen = rsync.list_files(log.location, [f"+ /{STAGING_PREFIX}*", "- *"], stopped)
    except Refused:
        return  # a source that is away does not keep its copies from being used or deleted
    if any(file.path == staging.name for file in seen):
        raise _overlap(log, staging.parent)


def _is_within(path: Path, folder: Path) -> bool:
    real = path.resolve()
    # Inodes, not names: a bind mount gives one folder two real paths.
    return any(_same(above, folder) for above in (real, *real.parents))


def _same(one: Path | str, other: Path | str) -> bool:
    with suppress(OSError):
        return os.path.samefile(one, other)  # noqa: PTH121
    return False


def _overlap(log: Log, folder: Path) -> Refused:
    return Refused(
        f"The store's folder {printable(str(folder))} and the source's {printable(log.location)} "
        "overlap or are linked, and the source is never changed. Choose a --store outside the "
        "source, or read the log where it is with `ingest run DIR`."
    )
