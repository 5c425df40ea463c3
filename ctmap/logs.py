"""Server folders and the bundles in them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ctmap.errors import Refused, suggestion

BUNDLE_FOLDER = "bundled"
_BUNDLE_PATH = re.compile(r"(?:bundled/(\d+)-(\d+)(?:\.csv)?\.gz|(\d+)-(\d+)\.csv)", re.ASCII)
# exFAT, NTFS and file shares cannot hold a colon, so copying tools drop it or write something else.
_SCHEME = re.compile(r"\A(https?)(?:%3[Aa]|.)?__")


@dataclass(frozen=True, order=True)
class Bundle:
    """One file of rows. Bundles sort in the order in which their rows count."""

    first: int
    last: int
    name: str  # relative to the server folder: "bundled/0-99.gz", or "100-199.csv" when loose
    size: int
    mtime_ns: int

    @property
    def loose(self) -> bool:
        return self.name.endswith(".csv")

    @property
    def entries(self) -> int:
        """How many rows the name promises."""
        return max(0, self.last - self.first + 1)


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
    return folder.rstrip("_").rpartition("_")[2] if log_url(folder) else folder


def bundle_named(name: str, size: int, mtime_ns: int) -> Bundle | None:
    """The bundle at this path inside a server folder, or None for any other file."""
    match = _BUNDLE_PATH.fullmatch(name)
    if not match:
        return None
    first, last = (int(number) for number in match.groups() if number is not None)
    return Bundle(first, last, name, size, mtime_ns)


def read_log(path: Path, loose: bool = False) -> Log:
    """List a local server folder, with its loose .csv files on request."""
    try:
        return _listed(path.absolute() if path.name not in ("", "..") else path.resolve(), loose)
    except PermissionError as error:
        raise Refused(f"Cannot read {error.filename}. Give this user read access to it.") from None


def _listed(path: Path, loose: bool) -> Log:
    if not path.is_dir():
        raise Refused(f"{path} is not a folder. Name a server folder, which holds bundled/.")
    bundled = path / BUNDLE_FOLDER
    files = [*(bundled.iterdir() if bundled.is_dir() else ()), *(path.iterdir() if loose else ())]
    found = (bundle_named(str(file.relative_to(path)), *_size_and_mtime(file)) for file in files)
    bundles = tuple(sorted(bundle for bundle in found if bundle))
    if not bundles and not bundled.is_dir():
        raise Refused(f"{path} has no bundled/ folder. {_way_to_a_server_folder(path)}")
    return Log(path.name, str(path), bundles)


def _size_and_mtime(file: Path) -> tuple[int, int]:
    try:
        status = file.stat()
    except OSError:
        return 0, 0  # a broken link is still listed, so that reading it is reported
    return status.st_size, status.st_mtime_ns


def _way_to_a_server_folder(path: Path) -> str:
    if path.name == BUNDLE_FOLDER:
        return f"Name its parent, {path.parent}."
    if any(path.glob(f"*/{BUNDLE_FOLDER}")):
        return f"It holds server folders: name one of them, or use --source {path} --all."
    if any(path.glob("*-*.csv")):
        return "Add --loose to read its .csv files."
    return "Name a server folder, which holds bundled/FIRST-LAST.gz files."


def choose_log(logs: Sequence[Log], name: str) -> Log:
    """The log with this folder name, URL or short name."""
    exact = [log for log in logs if log.folder.rstrip("_") == name.replace("/", "_").rstrip("_")]
    fitting = exact or [log for log in logs if log.name == name]
    if len(fitting) == 1:
        return fitting[0]
    if fitting:
        folders = ", ".join(log.folder for log in fitting)
        raise Refused(f"{name} fits {len(fitting)} logs: {folders}. Give the whole folder name.")
    hint = suggestion(name, (log.name for log in logs))
    raise Refused(f"The source has no log named {name}.{hint} `ingest servers` lists them.")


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
