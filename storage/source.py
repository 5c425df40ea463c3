"""The logs in a source: a local folder of server folders, or host:path."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from common.errors import Refused
from common.text import printable
from ctmap.bundles import BUNDLE_FOLDER, sort_out
from ctmap.logs import Log, folders_named, log_in, log_url
from storage import rsync

_PLUG_IN = "Is the disk plugged in and mounted? If so, correct --source."
# Folders that a disk, a desktop or a NAS keeps for itself, and that only their owner may read.
_HOUSEKEEPING = re.compile(
    r"lost\+found|System Volume Information|\$RECYCLE\.BIN|RECYCLER|FOUND\.\d+|Config\.Msi"
    r"|\.(Trash|Spotlight-|DocumentRevisions-).*|\.(fseventsd|TemporaryItems|snapshots?|zfs)"
    r"|[#@](recycle|snapshot|eaDir)",
    re.IGNORECASE,
)


class EmptySource(Refused):
    """It holds no log yet, or is not mounted."""


@dataclass
class _Listing:
    place: str
    names: list[str] = field(default_factory=list)  # of all that lies directly in the source
    logs: list[Log] = field(default_factory=list)
    only_loose: list[str] = field(default_factory=list)  # logs, if loose files were asked for
    unreadable: dict[str, str] = field(default_factory=dict)  # what may be a log -> why


def is_remote(location: str) -> bool:
    """A colon before the first slash, as for rsync. A server folder's own colon does not count."""
    return bool(re.match(r"[^/]+:", location)) and not log_url(location)


def list_logs(
    source: str,
    loose: bool = False,
    needed: Sequence[str] | None = None,
    warn: Callable[[str], None] = lambda text: None,
) -> list[Log]:
    """Every server folder in the source, by folder name, also those with an empty bundled/.

    A folder that cannot be read may be a log, and is refused. If only some logs are `needed`,
    by any of their names, the other such folders give a warning.
    """
    if not source:
        raise Refused("--source is empty. Name a folder of server folders, or host:path.")
    found = _list_remote(source, loose) if is_remote(source) else _list_local(source, loose)
    readable = [log.folder for log in found.logs]
    folders = [*readable, *found.unreadable]
    meant = {folder for name in needed or () for folder in folders_named(folders, name)}
    for folder, problem in found.unreadable.items():
        if needed is None:
            raise Refused(f"{problem} It may hold a log: to go without it, use --server NAME.")
        if folder in meant or not readable:
            raise Refused(problem)
        warn(problem)
    if not readable:
        raise _no_logs(found)
    for name in needed or ():
        if not folders_named(readable, name) and folders_named(found.only_loose, name):
            raise Refused(f"{name} has no bundled/ folder. Add --loose to read its .csv files.")
    return found.logs


def _list_local(source: str, loose: bool) -> _Listing:
    root = Path(source).expanduser().absolute()
    try:
        found = _Listing(str(root), sorted(child.name for child in root.iterdir()))
    except FileNotFoundError:
        raise Refused(f"The source {printable(str(root))} does not exist. {_PLUG_IN}") from None
    except OSError as error:
        raise Refused(_cannot_read(str(root), error)) from None
    for folder in (root / name for name in found.names if not _HOUSEKEEPING.fullmatch(name)):
        try:
            # A broken link with a log's name leads to a disk that is not there.
            if not (folder.is_dir() or (folder.is_symlink() and log_url(folder.name))):
                continue
            if log := log_in(folder, loose):
                found.logs.append(log)
            elif not loose and log_in(folder, loose=True):
                found.only_loose.append(folder.name)
        except OSError as error:
            found.unreadable[folder.name] = _cannot_read(str(error.filename or folder), error)
    return found


def _cannot_read(place: str, error: OSError) -> str:
    advice = {
        PermissionError: "Give this user read access to it.",
        NotADirectoryError: "Name the folder that holds the server folders.",
    }.get(type(error), _PLUG_IN)
    return f"Cannot read the source at {printable(place)}: {error.strerror}. {advice}"


def _list_remote(source: str, loose: bool) -> _Listing:
    bundled = rsync.any_case(BUNDLE_FOLDER)
    rules = ["+ /*", f"+ /*/{bundled}", f"+ /*/{bundled}/[0-9]*", f"+ /*/*.{rsync.any_case('csv')}"]
    files, failures = rsync.list_readable(source, [*rules, "- *"])
    inside: dict[str, list[tuple[str, int, int]]] = {}
    servers = set()
    for file in files:
        folder, _, name = file.path.partition("/")
        inside.setdefault(folder, []).append((name, file.size, file.mtime_ns))
        if file.is_folder and name.lower() == BUNDLE_FOLDER:
            servers.add(folder)
    found = _Listing(source, sorted(inside))
    for path, error in failures:
        folder, name = _in_source(path, found.names)
        if isinstance(error, FileNotFoundError) and name.lower() != BUNDLE_FOLDER:
            if name:  # as in a local source, a broken link is listed, so that it is reported
                inside.setdefault(folder, []).append((name, 0, 0))
            if name or not log_url(folder):
                continue
        if not _HOUSEKEEPING.fullmatch(folder):
            found.unreadable.setdefault(folder, _cannot_read(rsync.split(source)[0] + path, error))
    for folder in found.names:
        if folder in found.unreadable or _HOUSEKEEPING.fullmatch(folder):
            continue
        bundles, foreign = sort_out(each for each in inside[folder] if loose or "/" in each[0])
        if folder in servers or bundles or foreign:
            found.logs.append(Log(folder, rsync.inside(source, folder), bundles, foreign))
        elif any(sort_out(inside[folder])):
            found.only_loose.append(folder)
    return found


def _in_source(path: str, folders: Sequence[str]) -> tuple[str, str]:
    """The folder and the name inside it, for a whole path on the other machine."""
    *_, third, second, last = ["", "", *path.split("/")]
    if second.lower() == BUNDLE_FOLDER and third in folders:
        return third, f"{second}/{last}"
    return (second, last) if second in folders and last not in folders else (last, "")


def _no_logs(found: _Listing) -> Refused:
    source = printable(found.place)
    if all(map(_HOUSEKEEPING.fullmatch, found.names)):
        return EmptySource(f"The source {source} is empty. {_PLUG_IN}")
    if BUNDLE_FOLDER in map(str.lower, found.names):
        return Refused(f"{source} is itself a server folder. Give its parent as --source.")
    if found.only_loose:
        return Refused(
            f"The source {source} has no bundles, but {printable(found.only_loose[0])} holds "
            ".csv files. Add --loose to read them."
        )
    return EmptySource(
        f"The source {source} holds no server folder. --source names the folder above "
        f"SERVER/{BUNDLE_FOLDER}/FIRST-LAST.gz."
    )
