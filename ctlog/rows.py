"""The rows that one reply gives, packed as one gzip member."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from isal import isal_zlib

from ctlog.chains import Doubt
from ctlog.merkle import Node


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
