"""Bundles that grow: 0-599.gz gives way to 0-799.gz, which begins with the same bytes.

So the map reads only what follows those bytes, and finds the old bundle inside the new one.
"""

import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from xxhash import xxh3_128

from ctmap.bundle_file import checksum_of
from ctmap.bundles import BUNDLE_FOLDER, Bundle, bundle_named
from ctmap.parse import ParsedBundles

_BLOCK = 1 << 20


def may_outgrow(new: Bundle, old: Bundle) -> bool:
    """Going by their names."""
    return new.first == old.first and new.last > old.last and not (new.loose or old.loose)


def begins_with(path: Path, size: int, checksum: str) -> bool:
    """Of the bundle at `path`, or of a longer one that has taken its place."""
    with suppress(OSError), _open_holder(path, size) as file:
        return _sum(xxh3_128(), _blocks(file, size)).hexdigest() == checksum
    return False


def is_as_read(path: Path, bundle: Bundle, checksum: str) -> bool:
    """Whether the bundle is at `path`, or inside one that has taken its place."""
    with suppress(OSError):
        return checksum_of(path) == checksum
    return begins_with(path, bundle.size, checksum)


def outgrown_copies(
    source: Sequence[Bundle], copies: Sequence[Bundle], folder: Path
) -> Iterator[Bundle]:
    """The copies in `folder` that the source has replaced, and that another copy begins with."""
    names = {bundle.name for bundle in source}
    longest = {copy.first: copy for copy in sorted(copies) if copy.name in names}
    for copy in copies:
        if copy.name not in names and (new := longest.get(copy.first)) and may_outgrow(new, copy):
            with suppress(OSError):
                if begins_with(folder / new.name, copy.size, checksum_of(folder / copy.name)):
                    yield copy


def parse_new_parts(
    files: Sequence[tuple[Path, Bundle]], stem: Path, parse: Callable[[list[Path]], ParsedBundles]
) -> ParsedBundles:
    """Have `parse` read each bundle, but not a beginning that the map has. Checksums are whole."""
    folder = stem.with_name(f"{stem.name}.parts")
    while True:
        try:
            parts = [_new_part(*each, folder / str(number)) for number, each in enumerate(files)]
            found = parse([path for path, _ in parts])
        finally:
            shutil.rmtree(folder, ignore_errors=True)
        # A fetch can put a longer bundle in the place of one that was about to be read.
        if not any(
            parsed.unreadable and part == path and _was_outgrown(path, bundle)
            for parsed, (part, _), (path, bundle) in zip(found.bundles, parts, files, strict=True)
        ):
            break
    for parsed, (_, checksum) in zip(found.bundles, parts, strict=True):
        if checksum and not parsed.unreadable:
            parsed.checksum = checksum
    return found


def _new_part(path: Path, bundle: Bundle, folder: Path) -> tuple[Path, str | None]:
    """The file to read. If that is a part, also the checksum of the whole bundle."""
    try:
        file = _open_holder(path, bundle.size)
    except OSError:
        return path, None  # its reader says why
    with file:
        old, checksum = bundle.grown_from, xxh3_128()
        skipped = old.size if old and old.is_finished else 0
        if old and skipped and _sum(checksum, _blocks(file, skipped)).hexdigest() != old.checksum:
            skipped, checksum = file.seek(0), xxh3_128()
        if not skipped and Path(file.name) == path:
            return path, None
        folder.mkdir(parents=True, exist_ok=True)
        with (part := folder / path.name).open("wb") as rest:
            for block in _blocks(file, bundle.size - skipped):
                checksum.update(block)
                rest.write(block)
    return part, checksum.hexdigest()


def _was_outgrown(path: Path, bundle: Bundle) -> bool:
    with suppress(OSError), _open_holder(path, bundle.size) as file:
        return Path(file.name) != path
    return False


def _open_holder(path: Path, size: int) -> IO[bytes]:
    """The open file keeps its bytes, also when the bundle grows again."""
    holder = path
    while True:
        try:
            return holder.open("rb")
        except FileNotFoundError:
            tried, holder = holder, _longer_than(path, size) or holder
            if holder == tried:
                raise


def _longer_than(path: Path, size: int) -> Path | None:
    """A bundle beside it that may begin with these bytes."""
    if bundle := bundle_named(f"{BUNDLE_FOLDER}/{path.name}", size, 0):
        for other in sorted(path.parent.glob(f"{bundle.first}-*")):
            named = bundle_named(f"{BUNDLE_FOLDER}/{other.name}", 0, 0)
            if named and may_outgrow(named, bundle):
                try:
                    if other.stat().st_size > size:
                        return other
                except FileNotFoundError:
                    return other  # it has just grown too, so the caller looks again
    return None


def _blocks(file: IO[bytes], size: int) -> Iterator[bytes]:
    while size > 0 and (block := file.read(min(size, _BLOCK))):
        size -= len(block)
        yield block


def _sum(checksum: xxh3_128, blocks: Iterable[bytes]) -> xxh3_128:
    for block in blocks:
        checksum.update(block)
    return checksum
