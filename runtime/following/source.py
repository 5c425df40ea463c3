"""A look at the whole source, in which one log's trouble costs no other log its turn."""

from collections.abc import Callable
from itertools import groupby

from common.errors import Refused
from ctmap.logs import Log, without_repeats
from runtime.folder_checks import source_of
from runtime.settings import Settings
from storage.source import EmptySource, list_logs


def logs_in_source(
    settings: Settings, may_be_empty: bool, warn: Callable[[str], None]
) -> list[Log]:
    """Those with files to read, smallest first."""
    try:
        found = list_logs(source_of(settings), settings.loose, (), warn)
    except Refused as refusal:  # expiry goes on while the source is away
        if not (may_be_empty and isinstance(refusal, EmptySource)):
            warn(str(refusal))
        return []
    logs = []
    for _, folders in groupby(sorted(found, key=lambda log: log.key), lambda log: log.key):
        try:
            logs += without_repeats(list(folders))
        except Refused as refusal:
            warn(str(refusal))
    return sorted((log for log in logs if log.bundles or log.foreign), key=lambda log: log.size)
