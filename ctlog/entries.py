"""Reading the entries of a page or a data tile."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile

from isal import isal_zlib

from ctlog.binding import why_unbound
from ctlog.chains import Chain
from ctlog.errors import BadReply
from ctlog.merkle import nodes_over, root_of
from ctlog.packing import plain
from ctlog.rows import Fault, Piece
from ctmap import _native
from ctmap._native import Entries

LARGEST_PAGE, LARGEST_TILE, LARGEST_CHAIN = 32 << 20, 64 << 20, 256 << 10
_LONGEST_CHAIN, _CACHED_BYTES = 256, 64 << 20
_UNKNOWN_CHAIN = Chain([], is_whole=False)
_number = int.from_bytes


@dataclass(eq=False)
class Context:
    """What a reader knows of its log."""

    url: str
    has_issuers: bool = True


class _Chains(dict[tuple[Context, bytes], Chain]):
    """By the reader, and the bytes that name them in a reply. All readers share one limit."""

    size = 0

    def add(self, key: tuple[Context, bytes], named: Sequence[bytes]) -> Chain:
        """An empty member is one that the log did not give. The chain ends before it."""
        if len(named) > _LONGEST_CHAIN or sum(map(len, named)) > LARGEST_CHAIN:
            return _UNKNOWN_CHAIN
        members = list(takewhile(bool, named))
        if self.size > _CACHED_BYTES:
            self.clear()
            self.size = 0
        chain = self[key] = Chain(members, len(members) == len(named))
        self.size += len(key[1]) + 2 * len(chain.text) + 1000
        return chain


_known = _Chains()


def read_page(context: Context, body: bytes, first: int, last: int) -> Piece:
    """A reply to `get-entries`, which can be short."""
    entries = Entries.of_page(plain(body, LARGEST_PAGE), last - first + 1)
    if not (hashes := entries.leaf_hashes()):
        raise BadReply("the page is empty")
    chains = [_known.get((context, n)) or _read_chain(context, n) for n in entries.chain_names()]
    piece = _piece(context, entries, first, range(len(hashes)), chains)
    piece.nodes, piece.ends = list(nodes_over(first, hashes)), (hashes[0], hashes[-1])
    return piece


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
    entries = Entries.of_tile(plain(body, LARGEST_TILE), *place)
    numbers = range(wanted[0] - place[0], min(wanted[1] + 1, place[1]) - place[0])
    names = entries.chain_names()
    named = {names[at] for at in entries.chain_numbers()[numbers.start : numbers.stop]}
    found = {n: _known.get((context, n)) if context.has_issuers else _UNKNOWN_CHAIN for n in named}
    if issuers is None and not all(found.values()):
        return {each for name in named for each in _fingerprints(name)}
    by_name = {
        name: chain
        or _known.add((context, name), [(issuers or {})[f] for f in _fingerprints(name)])
        for name, chain in found.items()
    }
    piece = _piece(context, entries, place[0], numbers, [by_name.get(name) for name in names])
    piece.nodes = [(place, root_of(entries.leaf_hashes()))]
    return piece


def leaf_in_tile(body: bytes, first: int, index: int) -> bytes:
    """`first` is the index at which the tile begins."""
    return _native.leaf_in_tile(plain(body, LARGEST_TILE), first, index)


def _piece(
    context: Context, entries: Entries, first: int, numbers: range, chains: Sequence[Chain | None]
) -> Piece:
    """The entries with these numbers, where 0 has the index `first`. A malformed chain is None."""
    listed = entries.chain_numbers()
    own = {at: chains[listed[at]] for at in numbers}
    faults = {at: Fault("its chain is malformed", True) for at in numbers if not own[at]}
    faults |= {at: Fault(reason, False) for at, reason in entries.faults().items()}
    keys = [chain.usual_key_hash if chain else None for chain in chains]
    for at, *signed in entries.not_plainly_bound(keys):
        if (chain := own.get(at)) and (fault := _binding_fault(chain, *signed)):
            faults[at] = fault
    texts = [part for each in chains for part in ((each.hash, each.text) if each else (b"",) * 2)]
    words = {at: " ".join(re.findall(r"\w+", each.reason)) for at, each in faults.items()}
    text = entries.rows(context.url, first, (numbers.start, numbers.stop), texts, words)
    kept = {first + at: chain for at, chain in own.items() if chain and at not in faults}
    return Piece(
        first + numbers[0],
        first + numbers[-1],
        isal_zlib.compress(text, 1, 31),
        {first + at: fault for at, fault in sorted(faults.items())},
        {chain.hash: (chain.doubt, index) for index, chain in kept.items() if chain.doubt},
        {index for index, chain in kept.items() if not chain.is_whole},
    )


def _read_chain(context: Context, extra: bytes) -> Chain | None:
    members, at = list[bytes](), 3
    while at < len(extra) and len(members) <= _LONGEST_CHAIN:
        start, at = at + 3, at + 3 + _number(extra[at : at + 3])
        members.append(extra[start:at])
    if len(members) > _LONGEST_CHAIN:
        return _UNKNOWN_CHAIN
    is_whole = at == len(extra) == 3 + _number(extra[:3]) and all(members)
    return _known.add((context, extra), members) if is_whole or not extra else None


def _binding_fault(chain: Chain, der: bytes, logged: bytes, key_hash: bytes) -> Fault | None:
    if chain.is_whole and not chain.issuer:
        return Fault("its chain lacks the precertificate's issuer", True)
    reason = why_unbound(der, logged, key_hash, chain.issuer)
    return Fault(reason, True) if reason else None


def _fingerprints(name: bytes) -> list[bytes]:
    return [name[at : at + 32] for at in range(0, len(name), 32)]
