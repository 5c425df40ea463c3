"""The Rust crate in native/. Arrays go in as bytes and come out as bytearrays."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from ctmap.limits import Limits
from ctmap.runs import Run
from ctmap.tree.batch import Fetch

_Written: TypeAlias = tuple[int, int, list[int], str]  # records, size, shards, checksum
_Prefixes: TypeAlias = tuple[int, int]  # low <= a key's first 16 bits < high
_Built: TypeAlias = tuple[bytearray, bytearray, list[bytes]]  # tops, hashes, values
_Updated: TypeAlias = tuple[bytearray, _Built, bytearray]  # paths, built, replaced

class Batch:
    """Records and their blobs in memory, in order of appearance."""

    def __init__(self, width: int) -> None: ...
    def __len__(self) -> int: ...
    def size(self) -> int: ...
    def add(self, records: bytes, blobs: Iterable[bytes]) -> None: ...
    def truncate(self, count: int) -> None: ...
    def write(self, path: Path, count: int, distinct: bool) -> _Written:
        """Move the first records to a run. `distinct` leaves out repeats, here and in merges."""

class Slices:
    def __init__(
        self,
        runs: Sequence[Run],
        width: int,
        within: _Prefixes,
        most: tuple[int, int],  # records, and bytes of blobs
        with_blobs: bool,
        split_prefixes: bool,
    ) -> None: ...
    def take(self) -> tuple[bytearray, list[bytes], bytes | None]:
        """Records, blobs, and the next slice's lower bound (None after the last)."""

def merge_into(path: Path, runs: Sequence[Run], width: int, within: _Prefixes) -> _Written: ...
def free_range(run: Run, within: _Prefixes) -> None: ...

class Chains:
    """The chains that have been read. Their members are not added again."""

class Reading:
    """The twin of `ctmap.reading.Reading`. It raises UnreadableBundle."""

    def __init__(self, path: Path, packed: bool, as_of: int, limits: Limits) -> None: ...
    def step(
        self, certificates: Batch, issuers: Batch, links: Batch, chains: Chains, size: int
    ) -> bool:
        """Read or gather about `size` bytes. Tells whether more is to come."""
    def position(self) -> int: ...
    def checksum(self) -> str: ...
    def counts(self) -> dict[str, Any]: ...
    def covered(self) -> list[tuple[int, int]]: ...
    def take_findings(self) -> list[tuple[int, str | None, bool, str]]: ...

class Packets:
    """Whole rows, joined: each column comes with the separator that follows its values."""

    sizes: list[int]
    def __init__(self, columns: Sequence[tuple[Iterable[bytes], bytes]], least: int) -> None: ...
    def packet(self, number: int) -> bytes: ...

def read_fields(
    ders: Iterable[bytes], as_of: int
) -> tuple[bytearray, bytearray, list[bytes], bytearray, dict[int, str], dict[int, str]]: ...
def digests(pieces: Iterable[bytes]) -> bytearray: ...
def distinct_ids(ids: bytes) -> list[bytes]: ...
def coalesce(
    count: int,
    links: tuple[bytes, bytes, bytes],  # domains' numbers, ids, parents
    parents: Sequence[tuple[bytes, bytes]],
    held: Iterable[bytes],
) -> list[bytes]: ...
def build(items: bytes, top: int) -> _Built: ...
def expand(
    root: bytes | None, keys: bytes, removed: bytes, fetch: Fetch, floor: int
) -> tuple[bytearray, bytearray]: ...
def step_down(nodes: bytes, keys: bytes, depth: int, fetch: Fetch) -> bytearray: ...
def update_subtrees(root: bytes | None, keys: bytes, values: bytes, fetch: Fetch) -> _Updated: ...
def update_top(root: bytes | None, paths: bytes, items: bytes, fetch: Fetch) -> _Updated: ...
