"""Reading the entries of a page or a data tile. This is the work that worker processes do."""

import json
import struct
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import takewhile
from typing import Any, NamedTuple

from pybase64 import b64decode

from ctlog.binding import why_unbound
from ctlog.chains import Chain
from ctlog.errors import BadReply, Mismatch, TooMuch
from ctlog.merkle import leaf_hash, nodes_over, root_of
from ctlog.packing import plain
from ctlog.rows import Fault, Piece, piece_of

LARGEST_PAGE, LARGEST_TILE, LARGEST_CHAIN = 32 << 20, 64 << 20, 256 << 10
_LONGEST_CHAIN, _CACHED_BYTES = 256, 16 << 20
_NO_CHAIN, _UNKNOWN_CHAIN = Chain([]), Chain([], is_whole=False)
_number = int.from_bytes
_LENGTH, _TYPE_AND_LENGTH, _INDEX_EXTENSION = (
    struct.Struct(form).unpack_from for form in (">BH", ">HBH", ">BHBI")
)


class Context(NamedTuple):
    url: str
    token: str  # of one reader, which keeps its chains apart from those of others
    has_issuers: bool = True


class _Chains(dict[bytes, Chain]):
    """By the bytes that name them in a reply."""

    size = 0

    def add(self, name: bytes, named: Sequence[bytes]) -> Chain:
        """An empty member is one that the log did not give. The chain ends before it."""
        if len(named) > _LONGEST_CHAIN or sum(map(len, named)) > LARGEST_CHAIN:
            return _UNKNOWN_CHAIN
        members = list(takewhile(bool, named))
        if self.size > _CACHED_BYTES:
            self.clear()
            self.size = 0
        chain = self[name] = Chain(members, len(members) == len(named))
        self.size += len(name) + 2 * len(chain.text) + 1000
        return chain


@lru_cache(8)
def _chains_of(context: Context) -> _Chains:
    return _Chains()


def read_page(context: Context, body: bytes, first: int, last: int) -> Piece:
    """A reply to `get-entries`, which can be short."""
    body = plain(body, LARGEST_PAGE)
    try:
        entries = json.loads(body)["entries"][: last - first + 1]
        leaves = [b64decode(each["leaf_input"], None, True) for each in entries]
        extras = [_extra_data(each) for each in entries]
    except json.JSONDecodeError:
        is_cut = body.lstrip().startswith(b"{")
        raise (TooMuch("the page is cut") if is_cut else BadReply("it is not JSON")) from None
    except (ValueError, TypeError, KeyError, RecursionError):
        raise BadReply("the reply is no page of entries") from None
    if not leaves:
        raise BadReply("the page is empty")
    known, ders, chains, faults = _chains_of(context), [], [], {}
    for index, (leaf, extra) in enumerate(zip(leaves, extras, strict=True), first):
        der, chain, fault = _read_entry(leaf, extra, known)
        if fault:
            faults[index] = fault
        ders.append(der)
        chains.append(chain)
    hashes = [leaf_hash(leaf) for leaf in leaves]
    piece = piece_of(context.url, first, ders, chains, faults)
    piece.nodes, piece.ends = list(nodes_over(first, hashes)), (hashes[0], hashes[-1])
    return piece


def _extra_data(entry: dict[str, Any]) -> bytes:
    """The log does not sign this field, so a fault in it costs only its own entry."""
    try:
        return b64decode(entry.get("extra_data") or "", None, True)
    except (ValueError, TypeError):
        return b"\xff"  # a malformed chain


def _read_entry(leaf: bytes, extra: bytes, known: _Chains) -> tuple[bytes, Chain, Fault | None]:
    kind = leaf[10:12]
    if leaf[:2] != b"\0\0" or kind not in (b"\0\0", b"\0\1"):
        what = f"type {_number(kind)}" if leaf[:2] == b"\0\0" else f"version {leaf[:2].hex()}"
        return b"", _NO_CHAIN, Fault(f"it is of the unknown {what}", False)
    start = 15 if kind == b"\0\0" else 47
    end = start + _number(leaf[start - 3 : start])
    if end + 2 > len(leaf):
        return b"", _NO_CHAIN, Fault("the log signed a truncated entry", False)
    der = logged = leaf[start:end]
    if start == 47:
        end = 3 + _number(extra[:3])
        der, extra = extra[3:end], extra[end:]
    if not (chain := known.get(extra) or _read_chain(extra, known)):
        return b"", _NO_CHAIN, Fault("its chain is malformed", True)
    if start == 47 and (fault := _binding_fault(der, logged, leaf[12:44], chain)):
        return b"", _NO_CHAIN, fault
    return der, chain, None


def _read_chain(extra: bytes, known: _Chains) -> Chain | None:
    members, at = list[bytes](), 3
    while at < len(extra) and len(members) <= _LONGEST_CHAIN:
        start, at = at + 3, at + 3 + _number(extra[at : at + 3])
        members.append(extra[start:at])
    if len(members) > _LONGEST_CHAIN:
        return _UNKNOWN_CHAIN
    is_whole = at == len(extra) == 3 + _number(extra[:3]) and all(members)
    return known.add(extra, members) if is_whole or not extra else None


def _binding_fault(der: bytes, logged: bytes, key_hash: bytes, chain: Chain) -> Fault | None:
    if chain.is_whole and not chain.issuer:
        return Fault("its chain lacks the precertificate's issuer", True)
    reason = why_unbound(der, logged, key_hash, chain.issuer)
    return Fault(reason, True) if reason else None


def read_tile(
    context: Context,
    body: bytes,
    place: tuple[int, int],
    wanted: tuple[int, int],
    issuers: Mapping[bytes, bytes] | None = None,
) -> Piece | set[bytes]:
    """Rows for the `wanted` indexes, and the one node over the whole `place`.

    If it has not seen a chain yet, it gives the fingerprints of the `issuers` that it needs.
    """
    leaves, entries = _split_tile(plain(body, LARGEST_TILE), *place)
    entries = entries[wanted[0] - place[0] : wanted[1] - place[0] + 1]
    known, named = _chains_of(context), {entry[3] for entry in entries}
    found = {name: known.get(name) if context.has_issuers else _UNKNOWN_CHAIN for name in named}
    if issuers is None and not all(found.values()):
        return {each for name in named for each in _fingerprints(name)}
    by_name = {
        name: chain or known.add(name, [(issuers or {})[each] for each in _fingerprints(name)])
        for name, chain in found.items()
    }
    ders, chains, faults = [], [], {}
    for index, (der, logged, key_hash, name) in enumerate(entries, wanted[0]):
        chain = by_name[name]
        if key_hash and (fault := _binding_fault(der, logged, key_hash, chain)):
            der, chain, faults[index] = b"", _NO_CHAIN, fault
        ders.append(der)
        chains.append(chain)
    piece = piece_of(context.url, wanted[0], ders, chains, faults)
    piece.nodes = [(place, root_of([*map(leaf_hash, leaves)]))]
    return piece


def leaf_in_tile(body: bytes, first: int, index: int) -> bytes:
    """`first` is the index at which the tile begins."""
    return _split_tile(plain(body, LARGEST_TILE), first, index + 1)[0][-1]


def _split_tile(
    tile: bytes, first: int, end: int
) -> tuple[list[bytes], list[tuple[bytes, bytes, bytes, bytes]]]:
    """The leaves, and for each: its DER, its TBS, its issuer's key hash, its chain."""
    leaves, entries, at = [], [], 0
    try:
        for index in range(first, end):
            start, key_hash = at, b""
            kind, high, low = _TYPE_AND_LENGTH(tile, at + 8)
            if kind == 1:
                key_hash, at = tile[at + 10 : at + 42], at + 32
                high, low = _LENGTH(tile, at + 10)
            elif kind:
                raise BadReply(f"entry {index} has the unknown type {kind}, and no length")
            stop = at + 13 + (high << 16) + low
            der = logged = tile[at + 13 : stop]
            at = stop + 2 + (tile[stop] << 8) + tile[stop + 1]
            if at != stop + 10 or _INDEX_EXTENSION(tile, stop + 2) != (0, 5, 0, index):
                _check_index(tile[stop + 2 : at], index)
            leaves.append(b"\0\0" + tile[start:at])
            if kind:
                high, low = _LENGTH(tile, at)
                stop = at + 3 + (high << 16) + low
                der, at = tile[at + 3 : stop], stop
            size = (tile[at] << 8) + tile[at + 1]
            at += 2 + size
            if at > len(tile) or size % 32:
                raise IndexError
            entries.append((der, logged, key_hash, tile[at - size : at]))
    except (IndexError, struct.error):
        raise BadReply(f"the tile is cut or malformed at entry {first + len(entries)}") from None
    return leaves, entries


def _check_index(extensions: bytes, index: int) -> None:
    """A log that was converted from RFC 6962 has no such extension."""
    at = 0
    while at + 3 <= len(extensions):
        start, end = at + 3, at + 3 + _number(extensions[at + 1 : at + 3])
        if not extensions[at] and (said := _number(extensions[start:end][:8])) != index:
            raise Mismatch(f"entry {index} says that its index is {said}")
        at = end


def _fingerprints(name: bytes) -> list[bytes]:
    return [name[at : at + 32] for at in range(0, len(name), 32)]
