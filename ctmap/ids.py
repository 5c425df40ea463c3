"""Ids (SHA-256 values), and arrays of them."""

from collections.abc import Iterable, Sequence
from functools import reduce
from hashlib import sha256
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctmap import _native

SHARDS = 32
ID_SIZE = 32
NO_ID = bytes(ID_SIZE)  # in arrays: no parent, or no value

# "S" compares and sorts as unsigned bytes, but drops trailing zeros from a single element.
# So ids leave an array only through `id_list` or `tobytes`.
ID = np.dtype("S32")
Ids = NDArray[np.bytes_]
Indexes = NDArray[np.intp]
Mask = NDArray[np.bool_]
# `take` and `compress` copy records several times as fast as indexing does.
Records = NDArray[Any]


def digest(data: bytes) -> bytes:
    return sha256(data).digest()


def digests(pieces: Iterable[bytes]) -> Ids:
    return np.frombuffer(_native.digests(pieces), ID)


def shard_of(id_: bytes) -> int:
    return id_[0] >> 3


def id_array(ids: Iterable[bytes]) -> Ids:
    return np.frombuffer(b"".join(ids), ID)


def id_list(ids: Ids) -> list[bytes]:
    result: list[bytes] = np.ascontiguousarray(ids).view(f"V{ids.itemsize}").tolist()
    return result


def id_bytes(ids: Ids) -> NDArray[np.uint8]:
    """One row of bytes for each id."""
    return np.ascontiguousarray(ids).view(np.uint8).reshape(-1, ids.itemsize)


def heads(ids: Ids) -> NDArray[np.uint64]:
    """Each id's first eight bytes as a number: far quicker to compare, and nearly unique."""
    return np.ascontiguousarray(ids).view(">u8")[:: ids.itemsize // 8].astype(np.uint64)


def first_of_each(ordered: NDArray[Any]) -> Mask:
    """Marks where each run of equal values starts."""
    first = np.ones(len(ordered), bool)
    if ordered.dtype.kind == "S" and not ordered.itemsize % 8:
        # Numbers compare several times as fast as strings.
        words = ordered[:, None].view(np.uint64).T
        first[1:] = reduce(np.logical_or, (word[1:] != word[:-1] for word in words))
    else:
        first[1:] = ordered[1:] != ordered[:-1]
    return first


def among(values: NDArray[Any], ordered: NDArray[Any]) -> Mask:
    """Which values occur in a sorted array."""
    if not len(ordered):
        return np.zeros(len(values), bool)
    found: Mask = ordered[np.searchsorted(ordered, values) % len(ordered)] == values
    return found


def pairs(first: Ids, second: Ids) -> Ids:
    """Two ids side by side, as one value that sorts by the first and then the second."""
    joined: Ids = np.hstack([id_bytes(first), id_bytes(second)]).view("S64").ravel()
    return joined


def pick(items: Sequence[bytes], indexes: Indexes) -> list[bytes]:
    return list(map(items.__getitem__, indexes.tolist()))


def sizes_of(pieces: Sequence[bytes]) -> Indexes:
    return np.frombuffer(_native.sizes(pieces), np.intp)
