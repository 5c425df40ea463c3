"""Server folders and the bundles in them."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from common.errors import Refused, suggestion
from common.text import printable
from ctmap.bundles import BUNDLE_FOLDER, Bundle, sort_out

# exFAT, NTFS and file shares cannot hold a colon, so copying tools drop it or write something else.
_SCHEME = re.compile(r"\A(https?)(?:%3[Aa]|.)?__")
_PERIOD = re.compile(r"20\d\d[a-z\d]*")
_NAME_IN_HOST = re.compile(rf"([a-z]+{_PERIOD.pattern})\.")  # tuscolo2027h1.sunlight.geomys.org
_FAMILY_IN_HOST = re.compile(r"(?:log\.)?([a-z]+)\.ct\.")  # wyvern.ct.digicert.com/2027h1


@dataclass(frozen=True)
class Log:
    """A server folder: one CT log's bundles, in order."""

    folder: str  # the folder's own name, which it has in the store too
    location: str  # where the folder is: a path, or host:path
    bundles: tuple[Bundle, ...]
    foreign: tuple[tuple[str, str], ...] = ()  # files with rows that we cannot read: name, reason

    @property
    def key(self) -> str:
        return log_key(self.folder)

    @property
    def url(self) -> str | None:
        return log_url(self.folder)

    @property
    def name(self) -> str:
        return short_name(self.folder)

    @property
    def size(self) -> int:
        return sum(bundle.size for bundle in self.bundles)


def log_key(folder: str) -> str:
    """What identifies a log: its folder's name, with the colon that a disk may have changed."""
    return _SCHEME.sub(r"\1:__", folder)


def log_url(folder: str) -> str | None:
    return log_key(folder).replace("_", "/") if _SCHEME.match(folder) else None


def short_name(folder: str) -> str:
    """The log's usual name. Some URLs have it in the host's name, in whole or in part."""
    if not log_url(folder):
        return folder
    *_, before, last = folder.rstrip("_").split("_")
    if whole := _NAME_IN_HOST.match(before if last == "log" else last):
        return whole[1]
    if _PERIOD.fullmatch(last) and (family := _FAMILY_IN_HOST.match(before)):
        return family[1] + last
    return last


def last_part(folder: str) -> str:
    """The end of the log's URL, which names it too."""
    return folder.rstrip("_").rpartition("_")[2] if log_url(folder) else folder


def read_log(path: Path, loose: bool = False) -> Log:
    """List a local server folder, with its loose .csv files on request."""
    path = path.absolute() if path.name not in ("", "..") else path.resolve()
    try:
        if not path.is_dir():
            raise Refused(f"{path} is not a folder. Name a server folder, which holds bundled/.")
        if log := log_in(path, loose):
            return log
        raise Refused(f"{path} has no bundled/ folder. {_way_to_a_server_folder(path)}")
    except OSError as error:
        denied = isinstance(error, PermissionError)
        advice = "Give this user read access to it." if denied else f"{error.strerror}."
        raise Refused(f"Cannot read {printable(str(error.filename))}. {advice}") from None


def log_in(path: Path, loose: bool) -> Log | None:
    """None for a folder that is no server folder. Raises OSError where that cannot be told."""
    folders = bundle_folders(path)
    files = [file for name in folders for file in _files(path / name, f"{name}/")]
    bundles, foreign = sort_out([*files, *(_files(path, "") if loose else ())])
    return Log(path.name, str(path), bundles, foreign) if folders or bundles or foreign else None


def bundle_folders(path: Path) -> list[str]:
    """The names of the server folder's bundled/, in whatever letter case it has them."""
    # Asked for by name first: a disk that ignores case then gives its bundles their usual names.
    names = [BUNDLE_FOLDER] if os.path.lexists(path / BUNDLE_FOLDER) else []
    with suppress(*[PermissionError] if names else []):
        names += sorted(n for n in os.listdir(path) if n.lower() == BUNDLE_FOLDER)  # noqa: PTH208
    distinct: dict[tuple[int, int], str] = {}
    for name in names:
        status = (path / name).stat()
        if (path / name).is_dir():
            distinct.setdefault((status.st_dev, status.st_ino), name)
    return list(distinct.values())


def _files(folder: Path, prefix: str) -> Iterator[tuple[str, int, int]]:
    with os.scandir(folder) as entries:
        for entry in entries:
            try:
                status = entry.stat()
            except OSError:
                yield prefix + entry.name, 0, 0  # a broken link, so that reading it is reported
            else:
                yield prefix + entry.name, status.st_size, status.st_mtime_ns


def _way_to_a_server_folder(path: Path) -> str:
    if path.name.lower() == BUNDLE_FOLDER:
        return f"Name its parent, {path.parent}."
    if _holds_a_log(path, loose=True):
        return "Add --loose to read its .csv files."
    for loose, flags in ((False, "--all"), (True, "--all --loose")):
        if any(_holds_a_log(child, loose) for child in path.iterdir()):
            return f"It holds server folders: name one of them, or use --source {path} {flags}."
    return "Name a server folder, which holds bundled/FIRST-LAST.gz files."


def _holds_a_log(path: Path, loose: bool) -> bool:
    with suppress(OSError):
        return log_in(path, loose) is not None
    return False


def folders_named(folders: Iterable[str], name: str) -> list[str]:
    """The folders with this folder name or URL, or else those with this short name."""
    wanted, folders = log_key(name.replace("/", "_")).rstrip("_"), list(folders)
    exact = [folder for folder in folders if log_key(folder).rstrip("_") == wanted]
    return (
        exact
        or [folder for folder in folders if last_part(folder) == name]
        or [folder for folder in folders if short_name(folder).casefold() == name.casefold()]
    )


def choose_folders(logs: Sequence[Log], name: str) -> list[Log]:
    """The log with this folder name, URL or short name: all its folders, however they spell it."""
    named = folders_named((log.folder for log in logs), name)
    fitting = [log for log in logs if log.folder in named]
    if len({log.key for log in fitting}) == 1:
        return fitting
    if fitting:
        folders = ", ".join(log.folder for log in fitting)
        raise Refused(f"{name} fits {len(fitting)} logs: {folders}. Give the whole folder name.")
    hint = suggestion(name, (log.name for log in logs))
    raise Refused(f"The source has no log named {name}.{hint} `ingest servers` lists them.")


def without_repeats(logs: Sequence[Log]) -> list[Log]:
    """The same folders, where those of one log share its bundles: each stays in the first.

    The ledger knows a bundle by its name and its log's key, so it cannot tell two such apart.
    """
    seen: dict[tuple[str, str], tuple[Log, Bundle]] = {}
    kept = []
    for log in logs:
        key, own = log.key, []
        for bundle in log.bundles:
            first, twin = seen.setdefault((key, bundle.name), (log, bundle))
            if first is log:
                own.append(bundle)
            elif first.folder == log.folder or twin.size != bundle.size:
                raise Refused(
                    f"{first.location} and {log.location} have the same name, and both hold "
                    f"{bundle.name}. Name only one of them, or rename one if they are different "
                    "logs."
                )
        kept.append(replace(log, bundles=tuple(own)))
    return kept


@dataclass(frozen=True)
class Coverage:
    """Which log indexes a set of bundles covers. Ranges are inclusive."""

    size: int  # entries from index 0 without a gap
    gaps: list[tuple[int, int]]
    overlaps: list[tuple[int, int]]


def coverage(bundles: Iterable[Bundle]) -> Coverage:
    gaps, overlaps, end = [], [], 0
    for bundle in sorted(bundle for bundle in bundles if bundle.entries):
        if bundle.first > end:
            gaps.append((end, bundle.first - 1))
        elif bundle.first < end:
            overlaps.append((bundle.first, min(end - 1, bundle.last)))
        end = max(end, bundle.last + 1)
    return Coverage(gaps[0][0] if gaps else end, gaps, overlaps)


def ranges_text(ranges: Sequence[tuple[int, int]], most: int = 5) -> str:
    shown = ", ".join(f"{first}-{last}" for first, last in ranges[:most])
    return shown + (f" and {len(ranges) - most} more" if len(ranges) > most else "")
