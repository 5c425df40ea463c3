"""Rows as an audit compares them: an index, and a digest each of the leaf and the chain."""

import struct
from dataclasses import dataclass
from functools import lru_cache
from hashlib import sha256
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ctmap.bundle_file import UnreadableBundle
from ctmap.findings import Finding
from ctmap.limits import limits_for
from ctmap.reading import BundleRows, index_of
from ctmap.rows import SevenColumns

Digests = NDArray[np.void]
DIGESTS = np.dtype([("index", "<i8"), ("line", "<i8"), ("leaf", "S16"), ("chain", "S16")])
EMPTY = sha256().digest()[:16]
_PACKED = struct.Struct("<qq16s16s")
_HIGHEST_INDEX = 2**63 - 2
_USUAL_CHAIN = 16 << 10


def packed(index: int, line: int, leaf: bytes, chain: bytes) -> bytes:
    """One item of `Digests`, from a row's base64."""
    of_chain = _remembered(chain) if len(chain) < _USUAL_CHAIN else sha256(chain).digest()
    return _PACKED.pack(index, line, sha256(leaf).digest(), of_chain)


@lru_cache(256)
def _remembered(chain: bytes) -> bytes:
    return sha256(chain).digest()


@dataclass
class Held:
    """What one bundle holds."""

    rows: Digests  # by index, then by line
    rejected: list[Finding]
    unreadable: str | None = None


def read_held(path: Path) -> Held:
    reading, digests = BundleRows(path, limits_for(path)), bytearray()
    try:
        for row, _ in reading:
            if row.log_index:
                has_no_chain = isinstance(row, SevenColumns) and not row.chain.startswith(b"MI")
                chain = b"" if has_no_chain else row.chain
                digests += packed(min(index_of(row), _HIGHEST_INDEX), row.line, row.leaf, chain)
    except UnreadableBundle as error:
        return Held(np.empty(0, DIGESTS), [], str(error))
    rows = np.frombuffer(digests, DIGESTS)
    return Held(rows[np.argsort(rows["index"], kind="stable")], reading.findings)


def counterparts(rows: Digests, others: Digests) -> tuple[NDArray[np.bool_], Digests]:
    """Which rows have their index among the others, and for each of them the first such."""
    places = np.searchsorted(others["index"], rows["index"])
    found = places < len(others)
    found[found] = others["index"][places[found]] == rows["index"][found]
    return found, others[places[found]]
