"""Guessing, from the start of a few bundles, how much space a log needs."""

import io
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ctmap.certificate import decode, read_expiry, read_names
from ctmap.der import Unreadable
from ctmap.rows import read_rows

_BUNDLES, _PACKED, _UNPACKED = 3, 1 << 20, 16 << 20

# Fitted to the reference workload: pages, indexes, payloads and the tree included.
_DATABASE_PER_DER_BYTE, _DATABASE_PER_NAME = 1.55, 950
_SCRATCH_PER_CERTIFICATE, _SCRATCH_PER_NAME = 76, 170


@dataclass(frozen=True)
class Density:
    """What one byte of bundles becomes. The defaults are the reference workload's."""

    scratch: float = 1.5
    database: float = 3.7
    live_share: float = 1


@dataclass
class Sample:
    file_bytes: int = 0
    leaves: list[tuple[int, int, int]] = field(default_factory=list)  # expiry, size, names

    def density(self, as_of: int) -> Density:
        if not self.leaves:
            return Density()
        live = [(size, names) for expiry, size, names in self.leaves if expiry >= as_of]
        der, names = sum(size for size, _ in live), sum(names for _, names in live)
        scratch = der + len(live) * _SCRATCH_PER_CERTIFICATE + names * _SCRATCH_PER_NAME
        database = der * _DATABASE_PER_DER_BYTE + names * _DATABASE_PER_NAME
        size = self.file_bytes
        return Density(scratch / size, database / size, len(live) / len(self.leaves))


def sample_of(paths: Sequence[Path]) -> Sample:
    """From the first, middle and last file. One that cannot be read adds nothing."""
    sample = Sample()
    spread = {step * (len(paths) - 1) // (_BUNDLES - 1) for step in range(_BUNDLES if paths else 0)}
    for path in (paths[index] for index in spread):
        with suppress(OSError, zlib.error):
            text, used = _start_of(path)
            count = len(sample.leaves)
            for row in read_rows(io.BytesIO(text), growing=True):
                with suppress(Unreadable):
                    der = decode(row.leaf)
                    expiry, subject, end = read_expiry(der)
                    sample.leaves.append((expiry, len(der), len(read_names(der, subject, end)[0])))
            sample.file_bytes += used if len(sample.leaves) > count else 0
    return sample


def _start_of(path: Path) -> tuple[bytes, int]:
    with path.open("rb") as file:
        data = file.read(_PACKED)
    if path.suffix.lower() != ".gz":
        return data, len(data)
    unpacker = zlib.decompressobj(31)
    text = unpacker.decompress(data, _UNPACKED)
    return text, len(data) - len(unpacker.unconsumed_tail) - len(unpacker.unused_data)
