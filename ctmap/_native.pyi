"""The Rust crate in native/. Arrays go in as bytes and come out as bytearrays."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Self, TypeAlias, final

from ctmap.limits import Limits
from ctmap.sorted_runs import SortedRun
from ctmap.tree.batch import Fetch

_Written: TypeAlias = tuple[int, int, list[int], str]  # records, size, shards, checksum
_Prefixes: TypeAlias = tuple[int, int]  # low <= a key's first 16 bits < high
_Built: TypeAlias = tuple[bytearray, bytearray, list[bytes]]  # tops, hashes, values
_Updated: TypeAlias = tuple[bytearray, _Built, bytearray]  # paths, built, replaced
_Form: TypeAlias = tuple[list[tuple[str, bool]], list[tuple[list[int], int]]]  # fields, indexes
_Section: TypeAlias = tuple[list[tuple[int, int, int]], list[bytes]]  # extents, pointers

@final
class Column(Sequence[bytes]):
    """Byte strings in one buffer. It can be measured, indexed and iterated, but not sliced."""

    @staticmethod
    def of_width(data: bytes, width: int, zeros_are_empty: bool) -> Column: ...
    @staticmethod
    def of(values: Iterable[bytes], empty_is_null: bool) -> Column:
        """A NULL reads as empty. Only a table's file tells the two apart."""
    @staticmethod
    def of_nulls(count: int) -> Column: ...
    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> bytes: ...  # type: ignore[override]
    def take(self, indexes: bytes) -> Column: ...
    def tolist(self) -> list[bytes]: ...

@final
class Batch:
    """Records and their blobs in memory, in order of appearance."""

    def __new__(cls, width: int) -> Self: ...
    def __len__(self) -> int: ...
    def size(self) -> int: ...
    def add(self, records: bytes, blobs: Iterable[bytes]) -> None: ...
    def truncate(self, count: int) -> None: ...
    def write(self, path: Path, count: int, distinct: bool) -> _Written:
        """Move the first records to a run. `distinct` leaves out repeats, here and in merges."""

@final
class Slices:
    def __new__(
        cls,
        runs: Sequence[SortedRun],
        width: int,
        within: _Prefixes,
        most: tuple[int, int],  # records, and bytes of blobs
        with_blobs: bool,
        split_prefixes: bool,
    ) -> Self: ...
    def next_slice(self) -> tuple[bytearray, Column, bytes | None]:
        """Records, blobs, and the next slice's lower bound (None after the last)."""

def merge_into(
    path: Path, runs: Sequence[SortedRun], width: int, within: _Prefixes
) -> _Written: ...
def free_range(run: SortedRun, within: _Prefixes) -> None: ...

@final
class Chains:
    """The chains that have been read. Their members are not added again."""

@final
class Watchlist:
    def __new__(cls, domains: Iterable[bytes]) -> Self: ...

@final
class Reading:
    """The twin of `ctmap.reading.Reading`. It raises UnreadableBundle."""

    def __new__(
        cls, path: Path, packed: bool, as_of: int, limits: Limits, link_looked_up: bool = False
    ) -> Self: ...
    def step(
        self, certificates: Batch, issuers: Batch, links: Batch, chains: Chains, size: int
    ) -> bool:
        """Read or gather about `size` bytes. Tells whether more is to come."""
    def look_for(self, watchlist: Watchlist, log: int) -> None:
        """Gather the sightings of these domains, each marked with this number for the log."""
    def move_sightings(self, batch: Batch) -> None: ...
    def position(self) -> int: ...
    def checksum(self) -> str: ...
    def counts(self) -> dict[str, Any]: ...
    def unfindable(self) -> int: ...
    def covered(self) -> list[tuple[int, int]]: ...
    def take_findings(self) -> list[tuple[int, str | None, bool, str]]: ...

@final
class Packets:
    """Whole rows, joined: each column comes with the separator that follows its values."""

    sizes: list[int]
    def __new__(cls, columns: Sequence[tuple[Iterable[bytes], bytes]], least: int) -> Self: ...
    def packet(self, number: int) -> bytes: ...

@final
class TableWriter:
    """Fills an existing file. With a `counter` file, it writes only a section's leaves."""

    def __new__(
        cls,
        path: Path,
        template: bytes,
        form: _Form,
        spill: tuple[Path, int],  # a file to make, and the bytes of memory to use before
        first_serial: int,
        counter: Path | None,
    ) -> Self: ...
    def add(self, columns: Sequence[Column]) -> None: ...
    def finish(self) -> _Section | None: ...
    def close(self) -> None: ...

@final
class Stitcher:
    def __new__(cls, path: Path, template: bytes, form: _Form, claimed: int) -> Self: ...
    def add(self, section: _Section) -> None: ...
    def finish(self) -> None: ...

@final
class ResultSet:
    """The rows of a query, from the bytes that follow the description of its columns."""

    def __new__(cls, columns: int) -> Self: ...
    def feed(self, data: bytes, /) -> bytes | None:
        """Gives the packet that ends the rows, once it has come."""
    def size(self) -> int: ...
    def take(self) -> list[Column]: ...

def digest_of_rows(form: _Form, columns: Sequence[Column]) -> int: ...
def validate_table(path: Path, form: _Form, shard: int | None) -> tuple[int, int, int]:
    """The rows, their digest and the last AUTO_INCREMENT value. A fault is a ValueError."""

def merge_rows(
    sides: tuple[Sequence[Column], Sequence[Column]],  # stored and new
    start: tuple[int, int],
    keys: int,
    replace: bool,
    delete: bytes,
    stored_end: bool,
) -> tuple[list[Column], tuple[int, int], int, int]:
    """The merged rows, where both sides go on, and how many rows were added and deleted."""

def read_fields(
    ders: Iterable[bytes], as_of: int, link_looked_up: bool = False
) -> tuple[bytearray, bytearray, list[bytes], bytearray, dict[int, str], dict[int, str]]: ...
def digests(pieces: Iterable[bytes]) -> bytearray: ...
def sizes(pieces: Iterable[bytes]) -> bytearray: ...
def are_labels(names: Iterable[bytes], longest: int) -> bool: ...
def distinct_ids(ids: bytes) -> list[bytes]: ...
def coalesced(
    count: int,
    links: tuple[bytes, bytes, bytes],  # domains' numbers, ids, parents
    parents: Sequence[tuple[bytes, bytes]],
    held: Iterable[bytes],
) -> Column: ...
def step_down(nodes: bytes, keys: bytes, depth: int, fetch: Fetch) -> bytearray: ...
def update_subtrees(root: bytes | None, keys: bytes, values: bytes, fetch: Fetch) -> _Updated: ...
def update_top(root: bytes | None, paths: bytes, items: bytes, fetch: Fetch) -> _Updated: ...

class Prover:
    """Replies to `/getproof`, from a cache of tree rows and payloads."""

    def __new__(cls, cache_size: int) -> Self: ...
    def add(self, result: ResultSet) -> None:
        """Takes rows of four columns: `t`, a node, its batch and NULL; `p`, a domain, its
        certificates' ids and its policies' ids; or `l` and a domain whose payload is too large."""
    def reply(
        self, root: bytes | None, signature: bytes, names: Sequence[bytes], looks_ahead: bool
    ) -> tuple[bytes, tuple[tuple[int, bytes, bytes], ...]] | tuple[None, tuple[bytes, ...]]:
        """The checked reply, with the offset, domain and value of each large payload that it
        leaves out. Or None, with what the cache lacks: `t` and a node, or `p` and a domain.
        `looks_ahead` also names the payloads that may be needed once the rows are there."""

def payload_fields(result: ResultSet, value: bytes) -> bytes | None:
    """What `Prover.reply` leaves out, from the row whose payload has this value, if any has."""

class Entries:
    """Of one reply of a log. They go by their numbers in it, and their chains by theirs."""

    @staticmethod
    def of_page(body: bytes, most: int) -> Entries: ...
    @staticmethod
    def of_tile(tile: bytes, first: int, end: int) -> Entries: ...
    def leaf_hashes(self) -> list[bytes]: ...
    def chain_names(self) -> list[bytes]: ...
    def chain_numbers(self) -> list[int]: ...
    def faults(self) -> dict[int, str]:
        """Why a signed leaf holds no certificate."""
    def not_plainly_bound(
        self, key_hashes: Sequence[bytes | None]
    ) -> list[tuple[int, bytes, bytes, bytes]]:
        """Takes each chain's issuer. Gives a precertificate's number, DER, TBS and key hash."""
    def rows(
        self,
        url: str,
        first: int,  # the first entry's index
        numbers: tuple[int, int],  # from the one up to the other
        chains: Iterable[bytes],  # each one's hash, and then its text
        faults: dict[int, str],
    ) -> bytes: ...

def leaf_in_tile(tile: bytes, first: int, index: int) -> bytes: ...
def log_root(hashes: bytes) -> bytes: ...
