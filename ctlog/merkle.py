"""A log's Merkle tree. A node goes by its leaves: from `start`, up to but not including `end`."""

from collections.abc import Callable, Iterator, Sequence
from hashlib import sha256

from ctmap import _native

Place = tuple[int, int]
Node = tuple[Place, bytes]

EMPTY_ROOT = sha256().digest()


def leaf_hash(leaf: bytes) -> bytes:
    return sha256(b"\0" + leaf).digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    return sha256(b"\1" + left + right).digest()


def root_of(hashes: Sequence[bytes]) -> bytes:
    return _native.log_root(b"".join(hashes))


def root_from(size: int, known: Callable[[Place], bytes | None]) -> bytes:
    """The root of the first `size` leaves, from known nodes that cover them all."""
    return node_from((0, size), known) if size else EMPTY_ROOT


def node_from(place: Place, known: Callable[[Place], bytes | None]) -> bytes:
    if found := known(place):
        return found
    start, middle, end = place[0], _middle(*place), place[1]
    return node_hash(node_from((start, middle), known), node_from((middle, end), known))


def is_included(leaf: bytes, index: int, path: Sequence[bytes], size: int, root: bytes) -> bool:
    """Whether the audit path leads from the leaf at this index to the root."""
    places = audit_places(index, size)
    if not 0 <= index < size or [len(each) for each in path] != [32] * len(places):
        return False
    known = dict(zip(places, path, strict=True)) | {(index, index + 1): leaf_hash(leaf)}
    return root_from(size, known.get) == root


def nodes_over(first: int, hashes: Sequence[bytes]) -> Iterator[Node]:
    """The fewest full nodes that cover these leaves, which begin at the index `first`."""
    start, end = first, first + len(hashes)
    while start < end:
        width = 1 << (end - start).bit_length() - 1
        width = min(width, start & -start or width)
        yield (start, start + width), root_of(hashes[start - first : start - first + width])
        start += width


def audit_places(index: int, size: int) -> list[Place]:
    """The nodes of a leaf's audit path, from the bottom up."""
    places, start, end = [], 0, size
    while end - start > 1:
        middle = _middle(start, end)
        places.append((middle, end) if index < middle else (start, middle))
        start, end = (start, middle) if index < middle else (middle, end)
    return places[::-1]


def consistency_places(old: int, new: int) -> list[Place]:
    """The nodes of a consistency proof, in its order. It leaves out the old root itself."""
    places, start, end = [], 0, new
    while end > old:
        middle = _middle(start, end)
        places.append((middle, end) if old <= middle else (start, middle))
        start, end = (start, middle) if old <= middle else (middle, end)
    return [*([(start, end)] if start else []), *places[::-1]]


def _middle(start: int, end: int) -> int:
    return start + (1 << (end - start - 1).bit_length() - 1)
