"""A command's first step: are its folders where they should be?"""

import os
from collections.abc import Sequence
from pathlib import Path

from common.errors import Refused
from common.text import printable
from report.progress import Watcher
from runtime.settings import Settings
from storage.source import is_remote


def check_storage(settings: Settings, watcher: Watcher, token: str | None = None) -> None:
    """Without the token of a plan, no disk is ever prepared."""
    if settings.storage:
        from storage.prepare.ensure import ensure_layout, mount_point

        protected = protected_folders(settings)
        ensure_layout(settings.storage, token=token, protected=protected, say=watcher.say)
        if (
            token
            and settings.store
            and settings.store.is_relative_to(mount_point(settings.storage))
        ):
            settings.store.mkdir(parents=True, exist_ok=True)
    elif token:
        raise Refused("--storage-token needs a [storage] table in ingest.toml.")
    check_store(settings)


def protected_folders(settings: Settings) -> list[Path]:
    """The source, unless it is on another machine: no disk below it is ever written."""
    # A flag adds to the configured source, so that it cannot lift that one's protection.
    sources = filter(None, dict.fromkeys([settings.configured_source, settings.source]))
    return [Path(each).expanduser().absolute() for each in sources if not is_remote(each)]


def source_of(settings: Settings) -> str:
    if not settings.source:
        raise Refused("No source is set. Give --source DIR, or put source in ingest.toml.")
    return settings.source


def check_store(settings: Settings) -> None:
    if settings.store and not settings.store.is_dir():
        raise Refused(
            f"The store {printable(str(settings.store))} does not exist. If its disk is mounted, "
            "create the folder: a run never does, so that it cannot fill the wrong disk."
        )


def may_keep_records(settings: Settings, has_begun: bool) -> bool:
    """Before its checks a run makes no data folder: that could be on the wrong disk."""
    folder, source = settings.data_folder, settings.source
    is_local = source and not is_remote(source)
    in_source = is_local and folder.resolve().is_relative_to(Path(str(source)).resolve())
    return has_begun or (os.path.isdir(folder) and not in_source)  # noqa: PTH112


def refuse_writing_into(sources: Sequence[str], settings: Settings) -> None:
    ours = {"--scratch": settings.scratch, "--data-dir": settings.data_folder}
    for source in (Path(each).resolve() for each in sources if not is_remote(each)):
        for flag, folder in ours.items():
            if folder and folder.resolve().is_relative_to(source):
                raise Refused(
                    f"{printable(str(folder))} lies in the source {printable(str(source))}, "
                    f"which is never written to. Choose another {flag}."
                )
