"""Certificates as people name them: a PEM, DER or base64 file, or an id."""

import re
from contextlib import suppress
from pathlib import Path

from common.errors import Refused
from ctmap.certificate import decode, read_expiry
from ctmap.der import SEQUENCE, Unreadable, element
from ctmap.rows import MAX_ROW

_ID = re.compile(r"[0-9a-f]{64}|[0-9a-f]{2}(:[0-9a-f]{2}){31}", re.IGNORECASE)
_BLOCK = re.compile(r"-----BEGIN ([A-Z0-9 ]{1,40})-----([^-]*)")


def id_in(text: str) -> bytes | None:
    """A SHA-256 fingerprint, also with the colons that OpenSSL and browsers show."""
    return bytes.fromhex(text.replace(":", "")) if _ID.fullmatch(text) else None


def read_certificates(path: Path) -> list[bytes]:
    """The DER of each one in the file, with any bytes after it: a log may have logged those too."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_ROW + 1)
    except OSError as error:
        raise Refused(
            f"Cannot read {path}: {error.strerror}. Name a PEM or DER file, or a certificate's "
            "SHA-256 in 64 hexadecimal digits. For a domain, use `ingest lookup`."
        ) from None
    try:
        if len(data) > MAX_ROW:
            raise Unreadable("it is larger than 16 MiB")
        return [der for joined in _decoded(data) for der in _split(joined)]
    except Unreadable as reason:
        raise Refused(
            f"Cannot read a certificate from {path}: {reason}. Give one as PEM or DER. OpenSSL "
            "takes it out of a PKCS #7 or #12 file."
        ) from None


def _decoded(data: bytes) -> list[bytes]:
    if data[:1] == bytes([SEQUENCE]) and data[1:2] >= b"\x80":  # a long length, so no text
        return [data]
    text = data.decode("utf-8-sig", "replace")
    blocks = _BLOCK.findall(text)
    bodies = [body for label, body in blocks if label.endswith("CERTIFICATE")]
    if blocks and not bodies:
        raise Unreadable(f"it holds a {blocks[0][0]}")
    try:
        return [decode("".join(body.split()).encode()) for body in bodies or [text]]
    except Unreadable:
        if bodies:
            raise
        other = "it is neither PEM nor DER. Text must be ASCII or UTF-8, not UTF-16"
        raise Unreadable(other if data else "it is empty") from None


def _split(joined: bytes) -> list[bytes]:
    """`cat` joins DER files with nothing between them."""
    read_expiry(joined)
    starts = [0]
    with suppress(Unreadable):
        while True:
            start = element(joined, starts[-1], len(joined))[1]
            read_expiry(joined[start : element(joined, start, len(joined))[1]])
            starts.append(start)
    return [joined[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True)]
