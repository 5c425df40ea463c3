"""Entries become a bundle's rows, packed as one gzip member."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from isal import isal_zlib
from pybase64 import b64encode

from ctlog.chains import Chain, Doubt
from ctlog.merkle import Node
from ctmap.certificate import read_fields
from ctmap.der import VERSION, Unreadable, element
from ctmap.not_after import UTC_TIME, read_time

_PLAIN = bytes(sorted(set(range(0x21, 0x7F)) - set(b',"\\')))
_NOT_PLAIN = re.compile(b"[^%b]" % re.escape(_PLAIN))
_USUAL_VALIDITY = b"\x30\x1e\x17\x0d"
_MOST_NAMES = 1 << 20  # bytes of them, so that a row stays within the readers' limits


class Row(NamedTuple):
    index: int  # type: ignore[assignment]
    leaf: bytes  # base64; empty if there is a fault
    chain: bytes  # base64, joined by ";"
    fault: str | None
    has_whole_chain: bool


class Fault(NamedTuple):
    """Why an entry becomes a rejected row."""

    reason: str
    may_pass: bool  # the fault lies in bytes that the log did not sign


@dataclass
class Piece:
    """The entries of one reply."""

    first: int
    last: int
    packed: bytes
    faults: dict[int, Fault]
    doubts: dict[bytes, tuple[Doubt, int]]  # by the chain's hash, with an index that has it
    cut_chains: set[int]  # the indexes whose chain the log did not give in full
    nodes: list[Node] = field(default_factory=list)  # they cover the reply's leaves
    ends: tuple[bytes, bytes] = b"", b""  # the hashes of the first and the last leaf

    def rows(self) -> Iterator[Row]:
        for index, line in enumerate(
            isal_zlib.decompress(self.packed, 31).splitlines(), self.first
        ):
            leaf, chain, fault = *line.split(b",", 5)[3:5], self.faults.get(index)
            yield Row(index, leaf, chain, fault and fault.reason, index not in self.cut_chains)


def piece_of(
    url: str, first: int, ders: Sequence[bytes], chains: Sequence[Chain], faults: dict[int, Fault]
) -> Piece:
    """An entry with a fault has an empty certificate, so that readers reject its row."""
    fields, address = read_fields(ders), url.encode()
    names: list[list[bytes]] = [[] for _ in ders]
    found = fields.names
    if len(joined := b"".join(found)) > _MOST_NAMES or joined.translate(None, _PLAIN):
        found = [_NOT_PLAIN.sub(_escaped, name[:1024]) for name in found]
    for owner, name in zip(fields.owners.tolist(), found, strict=True):
        names[owner].append(name)
    expiries = fields.expiries.tolist()
    for number in fields.faults:
        expiries[number] = 0
    for index, fault in faults.items():
        names[index - first] = re.findall(rb"\w+", fault.reason.encode())
    text: list[bytes] = []  # the long columns are copied once, when it is joined
    for index, (der, chain, own, expiry) in enumerate(
        zip(ders, chains, names, expiries, strict=True), first
    ):
        start = b"%b,%d,%b," % (address, index, chain.hash)
        end = b",%b,%d.0,%d.0\n" % (b" ".join(own)[:_MOST_NAMES], _not_before(der), expiry)
        text += start, b64encode(der), b",", chain.text, end
    doubts = {chain.hash: (chain.doubt, n) for n, chain in enumerate(chains, first) if chain.doubt}
    cut = {index for index, chain in enumerate(chains, first) if not chain.is_whole}
    packed = isal_zlib.compress(b"".join(text), 1, 31)
    return Piece(first, first + len(ders) - 1, packed, faults, doubts, cut)


def _escaped(byte: re.Match[bytes]) -> bytes:
    return b"%%%02X" % byte[0][0]


_midnights: dict[bytes, int] = {}


def _not_before(der: bytes) -> int:
    at = der.find(_USUAL_VALIDITY, 0, 600) + 4
    midnight, clock = _midnights.get(der[at : at + 6]), der[at + 6 : at + 12]
    if at > 4 and midnight is not None and clock.isdigit():
        time = int(clock)
        return midnight + time // 10000 * 3600 + time // 100 % 100 * 60 + time % 100
    with suppress(Unreadable, IndexError):
        at, end = element(der, element(der, 0, len(der))[0], len(der))
        for _ in range(3 + (der[at] == VERSION)):
            at = element(der, at, end)[1]
        at = element(der, at, end)[0]
        text = der[slice(*element(der, at, end))]
        if der[at] == UTC_TIME:
            _midnights[text[:6]] = read_time(UTC_TIME, text[:6] + b"0000")
        return read_time(der[at], text)
    return 0
