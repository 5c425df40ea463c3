"""What a file's name says: a bundle, rows that we cannot read, or nothing of ours."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from common.text import printable

BUNDLE_FOLDER = "bundled"
_ANY_CASE = re.ASCII | re.IGNORECASE | re.DOTALL
_BUNDLE_PATH = re.compile(r"bundled/(\d+)-(\d+)(?:\.csv)?\.gz|(\d+)-(\d+)\.csv", _ANY_CASE)
_OTHER_PACKING = re.compile(
    r"bundled/(\d+)-(\d+)(.*)\.(csv|gz|gzip|tgz|tar|zst|zstd|xz|lzma|lz4|bz2|zip|7z|rar)", _ANY_CASE
)
_CHECKSUM_OR_PARTIAL = re.compile(r"sha\d|md5|sum|part|te?mp", _ANY_CASE)
# What the map's tables can hold.
_LONGEST_NAME, _HIGHEST_INDEX = 255, 2**63 - 2
_YEAR_2223 = 8 * 10**18


@dataclass(frozen=True)
class Beginning:
    """A bundle in the map, with whose bytes a longer one seems to begin."""

    name: str
    size: int
    checksum: str
    entries: int
    is_finished: bool  # its rows need not be read again


@dataclass(frozen=True, order=True)
class Bundle:
    """One file of rows. Bundles sort in the order in which their rows count."""

    first: int
    last: int
    name: str  # relative to the server folder: "bundled/0-99.gz", or "100-199.csv" when loose
    size: int
    mtime_ns: int
    grown_from: Beginning | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "mtime_ns", storable_time(self.mtime_ns))

    @property
    def loose(self) -> bool:
        return self.name.lower().endswith(".csv")

    @property
    def entries(self) -> int:
        """How many rows the name promises."""
        return max(0, self.last - self.first + 1)

    @property
    def new_entries(self) -> int:
        """How many of them follow a beginning that is not read again."""
        old = self.grown_from
        return self.entries - (old.entries if old and old.is_finished else 0)

    @property
    def new_size(self) -> int:
        old = self.grown_from
        return self.size - (old.size if old and old.is_finished else 0)


def storable_time(mtime_ns: int) -> int:
    """A time within 64 bits. Others are folded, not cut off, so that a change still shows."""
    return mtime_ns if -(2**63) <= mtime_ns < 2**63 else _YEAR_2223 + mtime_ns % 10**18


def bundle_named(name: str, size: int, mtime_ns: int) -> Bundle | None:
    """The bundle at this path inside a server folder, or None for any other file."""
    match = _BUNDLE_PATH.fullmatch(name)
    if not match:
        return None
    first, last = (int(number) for number in match.groups() if number is not None)
    return Bundle(first, last, name, size, mtime_ns)


def sort_out(
    files: Iterable[tuple[str, int, int]],
) -> tuple[tuple[Bundle, ...], tuple[tuple[str, str], ...]]:
    """From each file's name, size and time: the bundles, and the foreign files with the reason."""
    bundles, others = [], []
    for name, size, mtime_ns in files:
        if bundle := bundle_named(name, size, mtime_ns):
            if reason := _past_a_limit(bundle):
                others.append((bundle.first, bundle.last, name, reason))
            else:
                bundles.append(bundle)
        elif (other := _OTHER_PACKING.fullmatch(name)) and not _CHECKSUM_OR_PARTIAL.search(name):
            first, last = int(other[1]), int(other[2])
            others.append((first, last, name, _other_packing(other, f"{first}-{last}.gz")))
    ranges = {(bundle.first, bundle.last) for bundle in bundles}
    foreign = (
        (_shortened(printable(name)), reason)
        for first, last, name, reason in sorted(others)
        if (first, last) not in ranges
    )
    return tuple(sorted(bundles)), tuple(foreign)


def _past_a_limit(bundle: Bundle) -> str | None:
    way_out = "rename it after the indexes of its first and last row"
    if max(bundle.first, bundle.last) > _HIGHEST_INDEX:
        return f"its name has an index above {_HIGHEST_INDEX}: {way_out}"
    if len(bundle.name) > _LONGEST_NAME:
        return f"its name is longer than {_LONGEST_NAME} bytes: {way_out}"
    return None


def _other_packing(name: re.Match[str], wanted: str) -> str:
    middle, ending = name[3].lower(), name[4].lower()
    if ending == "csv":
        return f"it is not packed: pack it with gzip, as {wanted}"
    if ending in ("gz", "gzip") and not middle.endswith(".tar"):
        return f"its name is not a bundle's: if it holds rows, rename it to {wanted}"
    packing = f"tar.{ending}" if middle.endswith(".tar") else ending
    return f".{packing} files are not read: unpack it, and pack its rows with gzip, as {wanted}"


def _shortened(name: str) -> str:
    raw = name.encode()
    if len(raw) <= _LONGEST_NAME:
        return name
    return (raw[:124] + b"..." + raw[-124:]).decode(errors="ignore")
