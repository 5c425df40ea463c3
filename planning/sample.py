"""Guessing, from the start of a few bundles, how much space a log needs."""

import io
import zlib
from bisect import bisect_left
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from ctmap.certificate import decode, read_expiry, read_names
from ctmap.der import Unreadable
from ctmap.rows import read_rows

_BUNDLES, _PACKED, _UNPACKED = 16, 4 << 20, 64 << 20  # for the whole sample

# Fitted to the reference workload: pages, indexes, payloads and the tree included.
_DATABASE_PER_DER_BYTE, _DATABASE_PER_NAME = 1.3, 690
_SCRATCH_PER_CERTIFICATE, _SCRATCH_PER_NAME = 72, 155


@dataclass(frozen=True)
class Density:
    """What one byte of bundles becomes. The defaults are a cautious guess."""

    scratch: float = 1.5
    database: float = 3.7
    live_share: float = 1


@dataclass
class Sample:
    file_bytes: int = 0
    leaves: list[tuple[int, int, int]] = field(default_factory=list)  # expiry, size, names
    parts: dict[int, "Sample"] = field(default_factory=dict)  # by their bundles' first indexes

    def density(self, as_of: int) -> Density:
        if not self.leaves:
            return Density()
        live = [(size, names) for expiry, size, names in self.leaves if expiry >= as_of]
        der, names = sum(size for size, _ in live), sum(names for _, names in live)
        scratch = der + len(live) * _SCRATCH_PER_CERTIFICATE + names * _SCRATCH_PER_NAME
        database = der * _DATABASE_PER_DER_BYTE + names * _DATABASE_PER_NAME
        size = self.file_bytes
        return Density(scratch / size, database / size, len(live) / len(self.leaves))

    def along_the_log(self, as_of: int) -> Callable[[int], Density]:
        """The density at a log index, by the nearest part: a log's early rows expire first."""
        parts = sorted(self.parts.items()) or [(0, self)]
        densities = [part.density(as_of) for _, part in parts]
        borders = [(one + other) // 2 for (one, _), (other, _) in pairwise(parts)]
        return lambda index: densities[bisect_left(borders, index)]


def sample_of(paths: Sequence[Path]) -> Sample:
    """From files spread evenly over these. One that cannot be read adds nothing."""
    sample, count = Sample(), min(_BUNDLES, len(paths))
    for number in range(count):
        stretch = paths[number * len(paths) // count : (number + 1) * len(paths) // count]
        middle = len(stretch) // 2
        with suppress(OSError, zlib.error):
            # Of a source on another machine, only some may have been copied yet.
            path = next(filter(Path.is_file, (*stretch[middle:], *stretch[:middle])), None)
            if path and (part := _sample_from(path, count)).leaves:
                sample.file_bytes += part.file_bytes
                sample.leaves += part.leaves
                if (first := path.name.partition("-")[0]).isdecimal():
                    sample.parts[int(first)] = part
    return sample


def _sample_from(path: Path, among: int) -> Sample:
    with path.open("rb") as file:
        text = file.read(_PACKED // among)
    sample = Sample(len(text))
    if path.suffix.lower() == ".gz":
        unpacker = zlib.decompressobj(31)
        text = unpacker.decompress(text, _UNPACKED // among)
        sample.file_bytes -= len(unpacker.unconsumed_tail) + len(unpacker.unused_data)
    for row in read_rows(io.BytesIO(text), growing=True):
        with suppress(Unreadable):
            der = decode(row.leaf)
            expiry, subject, end = read_expiry(der)
            sample.leaves.append((expiry, len(der), len(read_names(der, subject, end)[0])))
    return sample
