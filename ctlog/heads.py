"""Signed tree heads, in the forms of both protocols."""

import json
from base64 import b64decode, b64encode
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa
from cryptography.hazmat.primitives.hashes import SHA256

from common.text import printable
from ctlog.errors import BadReply, Mismatch
from ctlog.keys import public_key
from ctlog.merkle import EMPTY_ROOT

_LATEST = 253_402_300_799_000  # the last millisecond that a date can show
_MOST_SIGNATURES = 100
_NOT_SIGNED = "the head's signature is not by the log's key"


@dataclass(frozen=True)
class Head:
    size: int
    timestamp: int  # milliseconds
    root: bytes
    signature: bytes

    def as_json(self) -> dict[str, Any]:
        """As `get-sth` gives it, so that other tools can check it."""
        return {
            "tree_size": self.size,
            "timestamp": self.timestamp,
            "sha256_root_hash": b64encode(self.root).decode(),
            "tree_head_signature": b64encode(self.signature).decode(),
        }

    @classmethod
    def from_json(cls, value: Any) -> Self:
        root, signature = value["sha256_root_hash"], value["tree_head_signature"]
        size, timestamp = value["tree_size"], value["timestamp"]
        return cls(size, timestamp, b64decode(root), b64decode(signature))

    def __post_init__(self) -> None:
        is_whole = type(self.size) is type(self.timestamp) is int and len(self.root) == 32
        if not (is_whole and 0 <= self.size < 2**63 and 0 <= self.timestamp <= _LATEST):
            raise ValueError("no tree head")


def verified(head: Head, key: bytes) -> Head:
    signed = b"\0\1" + head.timestamp.to_bytes(8) + head.size.to_bytes(8) + head.root
    signer, value = public_key(key), head.signature[4:]
    kind = b"\4\1" if isinstance(signer, rsa.RSAPublicKey) else b"\4\3"
    if head.signature[:2] != kind or int.from_bytes(head.signature[2:4]) != len(value):
        raise Mismatch(_NOT_SIGNED)
    try:
        if isinstance(signer, rsa.RSAPublicKey):
            signer.verify(value, signed, padding.PKCS1v15(), SHA256())
        else:
            signer.verify(value, signed, ec.ECDSA(SHA256()))
    except InvalidSignature:
        raise Mismatch(_NOT_SIGNED) from None
    if not head.size and head.root != EMPTY_ROOT:
        raise Mismatch("the head of size 0 has not the empty tree's root")
    return head


def head_in_sth(body: bytes, key: bytes) -> Head:
    try:
        head = Head.from_json(json.loads(body))
    except (ValueError, TypeError, KeyError, RecursionError):
        raise BadReply("the reply is no signed tree head") from None
    return verified(head, key)


def origin_in(checkpoint: bytes) -> str:
    return printable(checkpoint.partition(b"\n")[0][:200])


def head_in_checkpoint(body: bytes, origin: str, key: bytes) -> Head:
    text, _, signatures = body.partition(b"\n\n")
    lines, name = text.split(b"\n"), origin.encode()
    if len(lines) != 3 or not lines[1].isdigit():
        raise BadReply("the reply is no checkpoint of three lines")
    if lines[0] != name:
        raise Mismatch(f"the checkpoint is that of {origin_in(body)}, not of {origin}")
    # The signature decides which line is the log's. Its key id depends on how the key is encoded.
    start = f"— {origin} ".encode()
    for line in signatures.split(b"\n", _MOST_SIGNATURES)[:_MOST_SIGNATURES]:
        with suppress(ValueError, Mismatch):
            if line.startswith(start):
                note = b64decode(line.removeprefix(start), validate=True)
                root, timestamp = b64decode(lines[2], validate=True), int.from_bytes(note[4:12])
                return verified(Head(int(lines[1]), timestamp, root, note[12:]), key)
    raise Mismatch(_NOT_SIGNED)
