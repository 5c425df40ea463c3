"""A static CT log of made-up entries, for the demo and the tests.

It shares no code with the reader, so that a mistake in one cannot hide the same in the other.
"""

from base64 import b64encode
from collections.abc import Callable, Iterator
from hashlib import sha256
from typing import NamedTuple

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa

STARTED = 1_700_000_000_000
TILE = 256

PrivateKey = ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey


def sized(width: int, content: bytes) -> bytes:
    return len(content).to_bytes(width) + content


def tile_path(level: int | str, number: int, width: int = TILE) -> str:
    digits = f"{number:0{-(-len(str(number)) // 3) * 3}}"
    groups = [digits[at : at + 3] for at in range(0, len(digits), 3)]
    name = "/".join([*(f"x{group}" for group in groups[:-1]), groups[-1]])
    return f"tile/{level}/{name}" + (f".p/{width}" if width < TILE else "")


class Entry(NamedTuple):
    timestamp: int
    logged: bytes  # the type, and what the tree covers of the certificate
    certificate: bytes  # a precertificate is whole, with its poison
    chain: tuple[bytes, ...]

    @property
    def precertificate(self) -> bytes:
        """What both protocols send beside the leaf: nothing for a certificate."""
        return sized(3, self.certificate) if self.logged[:2] == b"\0\1" else b""


def certificate_entry(timestamp: int, der: bytes, chain: tuple[bytes, ...]) -> Entry:
    return Entry(timestamp, b"\0\0" + sized(3, der), der, chain)


def precertificate_entry(
    timestamp: int, der: bytes, chain: tuple[bytes, ...], tbs: bytes, issuer_key: bytes
) -> Entry:
    return Entry(timestamp, b"\0\1" + sha256(issuer_key).digest() + sized(3, tbs), der, chain)


class Tree:
    """A Merkle tree that keeps the hash of every full subtree."""

    def __init__(self) -> None:
        self.levels: list[list[bytes]] = [[] for _ in range(64)]

    def append(self, leaf: bytes) -> None:
        node = sha256(b"\0" + leaf).digest()
        for level in self.levels:
            level.append(node)
            if len(level) % 2:
                return
            node = sha256(b"\1" + level[-2] + node).digest()

    def root(self, start: int, end: int) -> bytes:
        """Of a subtree, which ends before `end`."""
        if start == end:
            return sha256().digest()
        height = (end - start).bit_length() - 1
        left, middle = self.levels[height][start >> height], start + (1 << height)
        return left if middle == end else sha256(b"\1" + left + self.root(middle, end)).digest()


class SyntheticLog:
    """`entry` gives the entry at an index, and always the same one."""

    def __init__(self, url: str, entry: Callable[[int], Entry], key: PrivateKey) -> None:
        self.url, self.entry, self._key = url, entry, key
        self.public_key = key.public_key().public_bytes(
            serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
        )
        self.log_id = sha256(self.public_key).digest()
        self.size, self.timestamp = 0, STARTED
        self.tree = Tree()
        self.issuers: dict[str, bytes] = {}

    def grow(self, count: int) -> None:
        """Add entries, and publish a head over them."""
        start, issuers = len(self.tree.levels[0]), set[bytes]()
        for index in range(start, start + count):
            entry = self.entry(index)
            self.tree.append(b"\0\0" + self.timestamped(index, entry))
            issuers.update(entry.chain)
        self.issuers |= {sha256(der).hexdigest(): der for der in issuers}
        self.size = start + count
        self.timestamp = max(self.timestamp, STARTED + self.size) + 1

    def timestamped(self, index: int, entry: Entry) -> bytes:
        return entry.timestamp.to_bytes(8) + entry.logged + sized(2, self.extensions(index))

    def extensions(self, index: int) -> bytes:
        return b"\0" + sized(2, index.to_bytes(5))

    def signature(self, size: int, timestamp: int) -> bytes:
        signed = b"\0\1" + timestamp.to_bytes(8) + size.to_bytes(8) + self.tree.root(0, size)
        if isinstance(self._key, rsa.RSAPrivateKey):
            return b"\4\1" + sized(2, self._key.sign(signed, padding.PKCS1v15(), hashes.SHA256()))
        return b"\4\3" + sized(2, self._key.sign(signed, ec.ECDSA(hashes.SHA256())))

    def checkpoint(self) -> bytes:
        size, timestamp = self.size, self.timestamp
        origin = self.url.partition("://")[2].rstrip("/").encode()
        key_id = sha256(origin + b"\n\5" + self.log_id).digest()[:4]
        note = b64encode(key_id + timestamp.to_bytes(8) + self.signature(size, timestamp))
        root = b64encode(self.tree.root(0, size))
        return b"%b\n%d\n%b\n\n%b %b %b\n" % (origin, size, root, "—".encode(), origin, note)

    def tile(self, level: str, number: int, width: int) -> bytes | None:
        start, end = number * TILE, number * TILE + width
        nodes = self.tree.levels[0 if level == "data" else min(8 * int(level), 63)]
        if end > len(nodes):
            return None
        return b"".join(map(self._data, range(start, end)) if level == "data" else nodes[start:end])

    def tiles(self, level: str) -> Iterator[tuple[str, bytes]]:
        count = self.size >> (0 if level == "data" else 8 * int(level))
        for start in range(0, count, TILE):
            place = start // TILE, min(TILE, count - start)
            yield tile_path(level, *place), SyntheticLog.tile(self, level, *place) or b""

    def files_beside_data(self) -> Iterator[tuple[str, bytes]]:
        for level in "01234":
            yield from self.tiles(level)
        yield from ((f"issuer/{name}", der) for name, der in self.issuers.items())
        yield "checkpoint", self.checkpoint()

    def _data(self, index: int) -> bytes:
        entry = self.entry(index)
        fingerprints = b"".join(sha256(der).digest() for der in entry.chain)
        return self.timestamped(index, entry) + entry.precertificate + sized(2, fingerprints)
