"""Static logs and their archives: tiles of entries, each proved by the tiles of hashes above."""

import random
import threading
from collections.abc import Callable
from functools import lru_cache, partial
from hashlib import sha256
from typing import TypeVar

from ctlog.archive import Archive
from ctlog.entries import LARGEST_CHAIN, LARGEST_TILE, leaf_in_tile, read_tile
from ctlog.errors import BadReply, LogError, Mismatch, Missing, TooMuch, Withheld
from ctlog.heads import Head, head_in_checkpoint
from ctlog.loglist import LogInfo
from ctlog.merkle import Place, audit_places, node_from, root_from, root_of
from ctlog.reader import SMALL_REPLY, LogReader, Span
from ctlog.rows import Piece
from ctlog.web import Web

T = TypeVar("T")

TILE = 256
_ISSUER_BYTES = 32 << 20  # in the cache, and for one tile


def tile_path(level: int | str, number: int, width: int = TILE) -> str:
    *higher, last = f"{number:03,}".split(",")
    name = "/".join([*(f"x{group:0>3}" for group in higher), last])
    return f"tile/{level}/{name}" + (f".p/{width}" if width < TILE else "")


class StaticReader(LogReader):
    def __init__(self, log: LogInfo, web: Web, cores: threading.Semaphore | None = None) -> None:
        super().__init__(log, web, cores)
        self._archive = Archive(log.archive) if log.archive else None
        if archive := self._archive:
            self._context.has_issuers = self._patiently("issuer/", lambda: archive.has_issuers)
        self._edge = lru_cache(2)(self._get_edge)
        self._full_tile = lru_cache(64)(self._get_full_tile)
        self._issuers: dict[bytes, bytes] = {}
        # Many threads want the same tile of hashes, or the same issuer, at the same moment.
        self._tree_lock, self._issuer_locks = (
            threading.Lock(),
            [threading.Lock() for _ in range(256)],
        )

    def head(self) -> Head:
        def attempt() -> Head:
            body = self._get("checkpoint", SMALL_REPLY)
            return head_in_checkpoint(body, self.log.origin, self.log.key)

        return self._patiently("checkpoint", attempt)

    def _root_at(self, older: Head, newer: Head) -> bytes:
        with self._tree_lock:
            return root_from(older.size, partial(_node, partial(self._hashes, newer)))

    def _stretch_end(self, first: int) -> int:
        return first | TILE - 1

    def _piece(self, head: Head, first: int, last: int) -> Piece:
        number = first // TILE
        place = number * TILE, min(head.size, (number + 1) * TILE)
        width = place[1] - place[0]

        def attempt() -> Piece:
            arguments = self._tile("data", number, width), place, (first, last)
            piece = self._work(read_tile, *arguments)
            if isinstance(piece, set):
                piece = self._work(read_tile, *arguments, self._issuers_of(piece))
            assert isinstance(piece, Piece)
            with self._tree_lock:
                if width == TILE:
                    root = self._hashes(head, 1, number // TILE)[number % TILE]
                else:
                    root = root_of(self._hashes(head, 0, number))
            if piece.nodes != [(place, root)]:
                raise Mismatch("its entries do not lead to the signed root")
            return piece

        return self._patiently(tile_path("data", number, width), attempt)

    def _prove(self, head: Head, span: Span) -> None:
        """Each piece was proved when it came."""

    def _leaf(self, head: Head, index: int) -> bytes:
        first = index - index % TILE
        return leaf_in_tile(
            self._tile("data", index // TILE, min(TILE, head.size - first)), first, index
        )

    def _audit_path(self, head: Head, index: int, leaf: bytes) -> list[bytes]:
        known = partial(_node, partial(self._hashes, head))
        with self._tree_lock:
            return [node_from(at, known) for at in audit_places(index, head.size)]

    def _hashes(self, head: Head, level: int, number: int) -> list[bytes]:
        """A tile of hashes that leads to the head's root."""
        if number == head.size >> 8 * (level + 1):
            return self._edge(head)[level]
        root = self._hashes(head, level + 1, number // TILE)[number % TILE]
        return self._full_tile(level, number, root)

    def _get_edge(self, head: Head) -> list[list[bytes]]:
        """Each level's partial tile. Together they make the root."""

        def attempt() -> list[list[bytes]]:
            counts = (head.size >> shift for shift in range(0, head.size.bit_length(), 8))
            edge = [self._hash_tile(n, *divmod(count, TILE)) for n, count in enumerate(counts)]
            if root_from(head.size, partial(_node, lambda level, _: edge[level])) != head.root:
                raise Mismatch("the last tiles of hashes do not make the signed root")
            return edge

        return self._patiently("tile/", attempt)

    def _get_full_tile(self, level: int, number: int, root: bytes) -> list[bytes]:
        def attempt() -> list[bytes]:
            if root_of(hashes := self._hash_tile(level, number, TILE)) != root:
                raise Mismatch("its hashes do not lead to the signed root")
            return hashes

        return self._patiently(tile_path(level, number), attempt)

    def _hash_tile(self, level: int, number: int, width: int) -> list[bytes]:
        tile = self._tile(level, number, width) if width else b""
        if len(tile) not in (32 * width, 32 * TILE):
            raise BadReply(f"{tile_path(level, number, width)} has {len(tile):,} bytes")
        return [tile[at : at + 32] for at in range(0, 32 * width, 32)]

    def _tile(self, level: int | str, number: int, width: int) -> bytes:
        """It may be wider than asked: a partial tile can vanish once the full one exists."""
        is_data = isinstance(level, str)
        index = number * TILE << (0 if isinstance(level, str) else 8 * level)
        limit = LARGEST_TILE if is_data else SMALL_REPLY
        try:
            return self._get(tile_path(level, number, width), limit, index, not is_data)
        except (Missing, TooMuch):  # a storage bucket says 403 for what it lacks
            if width == TILE:
                raise
        return self._get(tile_path(level, number), limit, index, not is_data)

    def _issuers_of(self, fingerprints: set[bytes]) -> dict[bytes, bytes]:
        found, size = {}, 0
        # In another order for each thread, so that they do not wait for the same one.
        for fingerprint in random.sample(list(fingerprints), len(fingerprints)):
            with self._issuer_locks[fingerprint[0]]:
                known = self._issuers.get(fingerprint)
                found[fingerprint] = self._issuer(fingerprint) if known is None else known
            if (size := size + len(found[fingerprint]) + 1000) > _ISSUER_BYTES:
                raise BadReply("its entries name too many issuers")
        return found

    def _issuer(self, fingerprint: bytes) -> bytes:
        """Empty if the log lacks it. No issuer is signed, so the entries go on without it."""
        name = f"issuer/{fingerprint.hex()}"

        def attempt() -> bytes:
            if sha256(der := self._get(name, LARGEST_CHAIN)).digest() != fingerprint:
                raise Mismatch("it is another certificate")
            return der

        try:
            der = self._patiently(name, attempt)
        except LogError as error:
            if not isinstance(error.__cause__, Missing | Withheld | Mismatch):
                raise
            self.head()  # a log that refuses every request has an outage, and fails here
            der = b""
        if sum(map(len, list(self._issuers.values()))) > _ISSUER_BYTES:
            self._issuers.clear()
        self._issuers[fingerprint] = der
        return der

    def _get(self, name: str, limit: int, index: int | None = None, unpack: bool = True) -> bytes:
        if self._archive:
            self._web.sleep(0)  # it raises after a stop
            return self._archive.get(name, limit, index)
        return self._web.get(f"{self.log.monitoring_url}/{name}", limit, unpack)

    def _patiently(self, name: str, attempt: Callable[[], T]) -> T:
        place = self.log.archive or self.log.monitoring_url
        return self._web.patiently(f"{place}/{name}", attempt, 1 if self._archive else None)


def _node(tile: Callable[[int, int], list[bytes]], place: Place) -> bytes | None:
    """A full node's hash, from the highest tile that lies below it."""
    start, width = place[0], place[1] - place[0]
    if width.bit_count() != 1:
        return None
    level = (width.bit_length() - 1) // 8
    number, offset = divmod(start >> 8 * level, TILE)
    return root_of(tile(level, number)[offset : offset + (width >> 8 * level)])
